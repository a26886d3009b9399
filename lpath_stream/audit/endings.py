"""Says how an incident ended, since one that was accepted or forgotten was not repaired."""

from typing import Any, Literal, TypeAlias

Ending: TypeAlias = Literal["recovered", "accepted", "not repaired"]


def ending_of(closing: dict[str, Any]) -> Ending:
    """Goes by the closing message's reasons, which every release has written."""
    reasons = closing["reasons"] or ()
    if any(reason["statistic"] == "accepted" for reason in reasons):
        return "accepted"
    return (
        "not repaired" if any((reason["text"] or "").startswith("not repaired") for reason in reasons) else "recovered"
    )

"""The one rule for which pictures show a source as it normally is. The report and the review page both use it."""

from collections.abc import Iterable
from itertools import islice
from typing import Any, NamedTuple, TypeAlias

Sample: TypeAlias = dict[str, Any]  # a picture of the role "sample", with its "time" in ms and its "offset"
KINDS_WITHOUT_A_VISIBLE_FAULT = ("silent", "dead_letters", "unwatched", "mixed_bundles", "accepted")


class IncidentSpan(NamedTuple):
    """Says when an incident was open, from its onset if it has one. An end that the log doesn't hold is None."""

    kind: str
    opened: int | None
    closed: int | None

    def may_show_at(self, time: int) -> bool:
        """Tells whether a picture of this time may show the fault, as even an image that was not flagged can."""
        if self.kind in KINDS_WITHOUT_A_VISIBLE_FAULT:
            return False
        has_opened = time > (-1 if self.opened is None else self.opened)
        return has_opened and (self.closed is None or time < self.closed)


def is_normal(sample: Sample, incidents: Iterable[IncidentSpan]) -> bool:
    """Tells whether a sample lies outside all the incidents of its source."""
    return not any(incident.may_show_at(sample["time"]) for incident in incidents)


def moment_of(record: dict[str, Any]) -> tuple[int, int]:
    """Orders one source's records by time, and by offset where they share a timestamp."""
    return record["time"], record["offset"]


def samples_before(
    opening: tuple[int, int], newest_first: Iterable[Sample], incidents: list[IncidentSpan], count: int
) -> list[Sample]:
    """Returns a source's last normal samples up to the moment of an incident's opening, oldest first.

    There are several, since a fault begins before it is noticed.
    """
    normal = (sample for sample in newest_first if moment_of(sample) <= opening and is_normal(sample, incidents))
    return list(islice(normal, count))[::-1]

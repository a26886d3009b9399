"""The column `incident_tests`: all that replay needs to step a partition's stream as the worker did."""

from typing import NamedTuple, Self

from lpath_stream.stream.rules import RULES_VERSION, IncidentRules

CLOCK = " at="  # comes last, since it alone changes from batch to batch


class StreamContext(NamedTuple):
    since: int  # the offset at which the stream's state began
    rules: IncidentRules
    rules_version: int = RULES_VERSION

    def text(self, observed_at: int) -> str:
        rules = self.rules
        return (
            f"since={self.since} between={float(rules.images_between_false_incidents)!r} frozen={rules.frozen_after} "
            f"silent={float(rules.silent_after)!r} sources={rules.max_sources} rules={self.rules_version}"
            f"{CLOCK}{observed_at}"
        )

    @classmethod
    def parse(cls, text: str) -> Self | None:
        """Returns None for a text that no worker writes."""
        try:
            fields = dict(word.split("=") for word in text.split())
            rules = IncidentRules(
                float(fields["between"]), int(fields["frozen"]), float(fields["silent"]), int(fields["sources"])
            )
            context = cls(int(fields["since"]), rules, int(fields.get("rules", 1)))
        except (KeyError, ValueError):
            return None
        return context if 1 < rules.images_between_false_incidents < 1e300 and rules.max_sources >= 0 else None

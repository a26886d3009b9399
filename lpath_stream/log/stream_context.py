"""The column `incident_tests`: all that replay needs to step a stream as the worker did."""

from typing import NamedTuple, Self

from lpath_stream.stream.rules import RULES_VERSION, IncidentRules

CLOCK = " at="  # comes last, since it alone changes from batch to batch


class StreamContext(NamedTuple):
    since: int  # the offset at which the stream's state began
    rules: IncidentRules
    rules_version: int = RULES_VERSION
    is_merged: bool = False  # then the merged stream follows these records, and the order log has its context
    predecessor: str | None = None  # as in `Stream`
    resumed: int | None = None  # the offset at which a worker took the stream over, if that is in this batch

    def text(self, observed_at: int) -> str:
        rules = self.rules
        optional = {
            "names": 1 if rules.expects_names else None,
            "merged": 1 if self.is_merged else None,
            "after": self.predecessor,
            "resumed": self.resumed,
        }
        return (
            f"since={self.since} between={float(rules.images_between_false_incidents)!r} frozen={rules.frozen_after} "
            f"silent={float(rules.silent_after)!r} sources={rules.max_sources} rules={self.rules_version}"
            + "".join(f" {name}={value}" for name, value in optional.items() if value is not None)
            + f"{CLOCK}{observed_at}"
        )

    @classmethod
    def parse(cls, text: str) -> Self | None:
        """Returns None for a text that no worker writes."""
        try:
            fields = dict(word.split("=") for word in text.split())
            limits = (float(fields["between"]), int(fields["frozen"]), float(fields["silent"]), int(fields["sources"]))
            rules = IncidentRules(*limits, expects_names="names" in fields)
            resumed = int(fields["resumed"]) if "resumed" in fields else None
            version = int(fields.get("rules", 1))
            context = cls(int(fields["since"]), rules, version, "merged" in fields, fields.get("after"), resumed)
        except (KeyError, ValueError):
            return None
        return context if 1 < rules.images_between_false_incidents < 1e300 and rules.max_sources >= 0 else None

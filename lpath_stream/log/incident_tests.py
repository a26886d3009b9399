"""The field `incident_tests`: all that replay needs to run a partition's tests as the worker did."""

from lpath_stream.stream.rules import IncidentRules


def stream_name(topic: str, topic_id: str | None, partition: int) -> str:
    return f"{topic}/{topic_id}/{partition}"


def describe_tests(since: int, rules: IncidentRules, observed_at: int | None = None) -> str:
    return (
        f"since={since} between={float(rules.images_between_false_incidents)!r} frozen={rules.frozen_after} "
        f"silent={float(rules.silent_after)!r} sources={rules.max_sources}"
    ) + ("" if observed_at is None else f" at={observed_at}")


def parse_tests(text: str | None) -> tuple[int, IncidentRules, int] | None:
    """Where the tests began, their rules, and the worker's clock."""
    try:
        fields = dict(word.split("=") for word in (text or "").split())
        rules = IncidentRules(
            float(fields["between"]), int(fields["frozen"]), float(fields["silent"]), int(fields["sources"])
        )
        parsed = (int(fields["since"]), rules, int(fields.get("at", 0)))
        return parsed if 1 < rules.images_between_false_incidents < 1e300 else None
    except (KeyError, ValueError):
        return None

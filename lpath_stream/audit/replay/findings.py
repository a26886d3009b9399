"""The result of a replay, and its wording."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

from lpath_stream.common.stored import stored_as
from lpath_stream.common.wording import count, percent, plain

MAX_EXAMPLES = 10


@stored_as("other rows not_compared both only examples labelled incidents other_incidents")
@dataclass
class Comparison:
    """Holds what `--compare` found. Its counts are of the `log`, and of the `other` bundle or log."""

    other: str
    rows: int = 0
    not_compared: int = 0  # rows for which the other has no verdict
    both: int = 0  # flag them
    only: Counter[str] = field(default_factory=lambda: Counter(log=0, other=0))
    examples: dict[str, list[str]] = field(default_factory=dict)  # the ids of some of those
    labelled: dict[str, Counter[str]] = field(default_factory=dict)  # by label: its `images`, and how many each flags
    incidents: list[dict[str, Any]] = field(default_factory=list)  # each opening of `drift`
    other_incidents: list[dict[str, Any]] = field(default_factory=list)

    def sentences(self) -> Iterator[str]:
        rest = f" It has no verdict for {self.not_compared:,} more." if self.not_compared else ""
        yield f"Compared with {self.other}, on {count(self.rows, 'image')}.{rest}"
        for side, name, incidents in (
            ("log", "This log", self.incidents),
            ("other", "The other", self.other_incidents),
        ):
            flagged = self.both + self.only[side]
            examples = f", such as {self.examples[side][0]}" if self.examples.get(side) else ""
            share = percent(flagged / max(self.rows, 1))
            yield f"{name} flags {flagged:,} ({share}), of which {self.only[side]:,} alone{examples}."
            for label, counts in sorted(self.labelled.items()):
                yield f"  It flags {counts[side]:,} of the {counts['images']:,} that are marked {label}."
            yield f"  It opens {count(len(incidents), 'drift incident')}{':' if incidents else '.'}"
            for one in incidents[:MAX_EXAMPLES]:
                source = "" if one["source"] is None else f" of {one['source']}"
                yield f"    {one['cause'] or 'drift'}{source}, at {one['id']}"


@stored_as(
    "rows dead_letters mismatches alerts logged_alerts false_alarm_rate missing doubled incidents "
    "incident_mismatches unchecked_incidents unchecked_verdicts is_extract models unknown_models damaged "
    "mismatch_examples missing_examples doubled_examples incident_examples late_starts has_keys signed unsigned "
    "unchecked_keys tampered tampered_examples signed_reach chain_restarts out_of_order lacks_checkpoint "
    "earlier_rule_incidents earlier_rule_sealed unordered lacks_order unproven_verdicts is_proof gaps acknowledged "
    "erased erased_at expired expired_before reach_signed_at lacks_signed_reach in_topic not_archived "
    "not_archived_examples reach_signed_since unfollowed earlier_rule_verdicts",
    optional="comparison",
)
@dataclass
class Findings:
    """Holds what replay found. `verified` is the overall result, and `str` describes it in sentences."""

    rows: int = 0
    dead_letters: int = 0
    mismatches: int = 0
    alerts: int = 0  # at `false_alarm_rate`, or else at each row's own rate
    logged_alerts: int = 0
    false_alarm_rate: float | None = None
    missing: int = 0  # offsets
    doubled: int = 0
    incidents: int = 0  # messages: an opening and its closing are two
    incident_mismatches: int = 0
    unchecked_incidents: int = 0
    unchecked_verdicts: int = 0  # a camera's, where the log lacks its earlier rows
    earlier_rule_incidents: int = 0  # messages that an earlier release's rules raised, and today's don't
    earlier_rule_sealed: int = 0  # those of them that have a seal
    earlier_rule_verdicts: int = 0  # a camera's, by an earlier release's checks
    unordered: int = 0  # records for the merged stream that the order log does not list
    lacks_order: bool = False  # some of those are not among the log's newest
    is_extract: bool = False
    models: Counter[str] = field(default_factory=Counter)
    unknown_models: Counter[str] = field(default_factory=Counter)
    damaged: list[dict[str, str]] = field(default_factory=list)
    mismatch_examples: list[dict[str, Any]] = field(default_factory=list)
    missing_examples: list[dict[str, Any]] = field(default_factory=list)
    doubled_examples: list[str] = field(default_factory=list)
    incident_examples: list[dict[str, Any]] = field(default_factory=list)
    late_starts: list[str] = field(default_factory=list)  # a partition's first row, where records came before it
    # These count rows, dead letters and incident messages alike.
    has_keys: bool = False
    signed: int = 0  # by one of the keys that were given
    unsigned: int = 0
    unchecked_keys: Counter[str] = field(default_factory=Counter)  # signed, by the id of a key that was not given
    tampered: int = 0  # places in the log, not records
    tampered_examples: list[dict[str, str]] = field(default_factory=list)
    signed_reach: list[dict[str, str | None]] = field(default_factory=list)  # of each partition
    chain_restarts: list[str] = field(default_factory=list)
    out_of_order: int = 0
    lacks_checkpoint: bool = False
    unproven_verdicts: int = 0  # those of the unchecked ones that no checked signature covers
    unfollowed: int = 0  # records at which the stream's state is unknown, so that an incident may be missing unseen
    is_proof: bool = False
    gaps: list[str] = field(default_factory=list)  # that nobody has acknowledged
    acknowledged: list[dict[str, Any]] = field(default_factory=list)
    erased: int = 0  # records of the whole archive, whatever was selected
    erased_at: str | None = None  # the latest time
    expired: int = 0
    expired_before: str | None = None  # a day
    reach_signed_at: str | None = None
    reach_signed_since: str | None = None  # by that key, without a break
    lacks_signed_reach: bool = False
    in_topic: int | None = None  # selected records, if the archive was compared with the topics
    not_archived: int = 0
    not_archived_examples: list[str] = field(default_factory=list)
    comparison: Comparison | None = None

    @property
    def verified(self) -> bool:
        faults = (self.mismatches, self.missing, self.doubled, self.incident_mismatches, self.tampered)
        is_lacking = self.damaged or self.gaps or self.not_archived or self.unproven_verdicts
        is_unproven = self.has_keys and (self.unchecked_keys or self.lacks_checkpoint or self.lacks_order)
        return not (any(faults) or is_unproven or is_lacking or self.unknown_models)

    def __str__(self) -> str:
        return "\n".join(map(plain, [*_sentences(self), *(self.comparison.sentences() if self.comparison else ())]))


def keep_example(examples: list[Any], example: Any) -> None:
    if len(examples) < MAX_EXAMPLES:
        examples.append(example)


def _sentences(found: Findings) -> list[str]:
    lines = [
        f"Replayed {count(found.models.total(), 'row')}: {count(found.mismatches, 'mismatch', 'mismatches')}. "
        f"The log holds {count(found.logged_alerts, 'alert')} and {count(found.dead_letters, 'dead letter')}."
    ]
    if found.is_proof:
        lines.append("This is a proof: it shows that these records were logged, and not that there are no others.")
    elif found.is_extract:
        lines.append(
            f"{found.doubled:,} doubled. Give the whole archive to check for missing records, and its incidents."
        )
    else:
        unchecked = f"; {found.unchecked_incidents:,} could not be checked" if found.unchecked_incidents else ""
        lines.append(
            f"{found.missing:,} missing, {found.doubled:,} doubled. {count(found.incidents, 'incident message')}: "
            f"{count(found.incident_mismatches, 'mismatch', 'mismatches')}{unchecked}."
        )
    if found.unchecked_verdicts:
        cover = "Their signatures hold."
        if found.unproven_verdicts:
            cover = f"No checked signature covers {found.unproven_verdicts:,}: give --public-key, or a later --since."
        lines.append(
            f"{'NOT VERIFIED: ' if found.unproven_verdicts else ''}{count(found.unchecked_verdicts, 'verdict')} of "
            f"cameras could not be checked: they depend on earlier rows that this log lacks. {cover}"
        )
    if found.unordered:
        verdict = "NOT VERIFIED: " if found.has_keys and found.lacks_order else ""
        why = "Archive T.order too, or restore it." if found.lacks_order else "They may not have been merged yet."
        lines.append(
            f"{verdict}The order log does not list {count(found.unordered, 'record')}, so it is not known which "
            f"incidents they should have opened. {why}"
        )
    if found.earlier_rule_verdicts:
        lines.append(
            f"{count(found.earlier_rule_verdicts, 'verdict')} of cameras came from an earlier release's checks, and "
            "could not be recomputed. Only their seals vouch for them; that release's `replay` recomputes them."
        )
    if found.earlier_rule_incidents:
        lines.append(
            f"{count(found.earlier_rule_incidents, 'incident message')} came from an earlier release's rules, "
            "and could not be recomputed. Checked by their seals instead: "
            f"{found.earlier_rule_sealed:,}."
        )
    if found.false_alarm_rate is not None:
        lines.append(f"A false-alarm rate of {percent(found.false_alarm_rate)} would have raised {found.alerts:,}.")
    lines += [f"Mismatch at {e['id']}: logged {e['logged']}, replayed {e['replayed']}" for e in found.mismatch_examples]
    lines += [f"Missing: {' to '.join(dict.fromkeys(gap.values()))}" for gap in found.missing_examples]
    lines += [f"Doubled: {name}" for name in found.doubled_examples]
    lines += [
        f"At {e['id']}, the incident message '{e['kind']} {e['state']}' {e['fault']}." for e in found.incident_examples
    ]
    lines += [
        f"The log of this partition starts at {name}. Earlier records are not in it." for name in found.late_starts
    ]
    lines += [
        f"NOT VERIFIED: {count(rows, 'row')} of model {model_id}. Give that bundle, or a folder that holds it."
        for model_id, rows in found.unknown_models.items()
    ]
    lines += [f"NOT VERIFIED: {damage['where']}: {damage['cause']}" for damage in found.damaged]
    return [*lines, *_absence_sentences(found), *_seal_sentences(found)]


def _absence_sentences(found: Findings) -> Iterator[str]:
    if found.unfollowed:
        cover = "" if found.has_keys else " Only signatures can show that none is missing."
        yield (
            f"The incidents of {count(found.unfollowed, 'record')} depend on others that the log lacks, "
            f"and were not recomputed.{cover}"
        )
    for gap in found.gaps[:MAX_EXAMPLES]:
        yield f"NOT VERIFIED: {gap}. `archive --acknowledge` accepts that, if replay is given its key."
    for note in found.acknowledged:
        yield f"The loss of records in {count(note['gaps'], 'gap')} was acknowledged at {note['at']}: {note['reason']}"
    if found.erased:
        yield f"Erased: {count(found.erased, 'record')}, the last at {found.erased_at}."
    if found.expired_before:
        yield f"Expired: {count(found.expired, 'record')}, of the days before {found.expired_before}."
    if found.not_archived:
        yield (
            f"NOT VERIFIED: Kafka has {count(found.not_archived, 'record')} that the archive lacks, such as "
            f"{found.not_archived_examples[0]}. If they are only newer, run `archive`, or give --until."
        )
    elif found.in_topic is not None:
        yield f"The archive has all of the {count(found.in_topic, 'record')} that Kafka still has."


def _seal_sentences(found: Findings) -> Iterator[str]:
    verdict = "NOT VERIFIED: " if found.has_keys else ""
    yield from (f"TAMPERED: {example['id']} {example['fault']}." for example in found.tampered_examples)
    if more := found.tampered - len(found.tampered_examples):
        yield f"TAMPERED: {count(more, 'more place')}."
    for key_id, records in found.unchecked_keys.items():
        yield f"{verdict}{count(records, 'record')} signed with the key {key_id}. Give its --public-key to check that."
    if found.signed:
        yield f"Signed: {count(found.signed, 'record')}."
    for reach in sorted(found.signed_reach, key=lambda reach: reach["time"] or "")[:MAX_EXAMPLES]:
        yield f"The signed log runs from {reach['first']} to {reach['last']}, of {reach['time'] or 'no known time'}."
    if (more := len(found.signed_reach) - MAX_EXAMPLES) > 0:
        yield f"In {count(more, 'more partition')} it ends no earlier. --json lists them."
    if found.reach_signed_at and not found.damaged:
        yield (
            f"The archive has been signed since {found.reach_signed_since}, "
            f"and holds all that it did at {found.reach_signed_at}."
        )
    elif found.lacks_signed_reach and found.in_topic is None:
        yield "Nobody has signed where the archive ends. Give `archive` --signing-key, or give replay --topic too."
    if found.unsigned:
        yield f"Unsigned: {count(found.unsigned, 'record')}. Whoever can write the log could have changed them."
    for name in found.chain_restarts:
        yield f"A new chain begins at {name}, as it does when the group's offsets are reset."
    if found.out_of_order:
        yield f"The files hold {count(found.out_of_order, 'row')} out of order. Replay goes by their offsets."
    if found.lacks_checkpoint:
        yield f"{verdict}The archive has no _checkpoint.json, so its last days may be gone. Restore that file."

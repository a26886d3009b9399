"""Steps one partition's stream again, and compares its incidents and its verdicts with the logged ones."""

from collections import Counter, deque
from dataclasses import dataclass, field, replace
from itertools import pairwise
from typing import NamedTuple

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from lpath_stream.audit.replay.absences import Absences
from lpath_stream.audit.replay.earlier_rules import EarlierRules
from lpath_stream.audit.replay.findings import Findings, keep_example
from lpath_stream.audit.replay.records import batch_of, numbers
from lpath_stream.audit.replay.verdict_check import agrees, count_mismatches
from lpath_stream.log.messages import MERGED, StreamId
from lpath_stream.log.schema import SNAPSHOT
from lpath_stream.log.stream_context import StreamContext
from lpath_stream.stream.batch import Batch, Columns, ControlEvent, object_column
from lpath_stream.stream.detectors.protocol import Detector
from lpath_stream.stream.incidents import IncidentChange
from lpath_stream.stream.rules import RULES_VERSION
from lpath_stream.stream.step import PASSES_ON, Step, Stream

RECORDS_AT_A_TIME = 8192


class IncidentKey(NamedTuple):
    offset: int
    incident_id: str
    state: str
    kind: str
    source: str | None

    @classmethod
    def of(cls, offset: int, change: IncidentChange) -> "IncidentKey":
        return cls(offset, change.incident_id, change.state, change.kind, change.source)


@dataclass
class LoggedIncidents:
    """The incident messages of one partition."""

    keys: Counter[IncidentKey] = field(default_factory=Counter)
    sealed: set[IncidentKey] = field(default_factory=set)
    claims: dict[IncidentKey, tuple[str, float | None]] = field(default_factory=dict)  # their cause and share
    events: set[ControlEvent] = field(default_factory=set)  # no record set these off, so only their messages tell


class _Span(NamedTuple):
    """Offsets at which the stream's state is known."""

    offsets: range
    earlier_rules: EarlierRules


class IncidentCheck:
    """After a hole in the log the stream's state is unknown, so what then differs is only unchecked."""

    def __init__(
        self,
        name: StreamId,
        logged: LoggedIncidents,
        detectors: dict[str, Detector],
        found: Findings,
        ended: dict[str, Stream],
        absences: Absences,
        signed_from: float,
    ) -> None:
        """`ended` holds the known last state of an earlier topic of the same name."""
        self._ended, self._absences, self._signed_from = ended, absences, signed_from
        self._name, self._logged, self._detectors, self._found = name, logged, detectors, found
        self._events = deque(sorted(logged.events, key=lambda event: (*event[:3], event.source or "")))
        self._stream: Stream | None = None
        self._earlier_rules = EarlierRules()
        self._is_exact = False
        self._exact_spans: list[_Span] = []
        self._unlogged: list[tuple[IncidentKey, EarlierRules]] = []
        self._starts: set[int] = set()  # at which an earlier state, perhaps unknown, closed its incidents

    def follow(self, records: pa.Table, is_linked: NDArray[np.bool_]) -> None:
        starts = ~is_linked
        starts[::RECORDS_AT_A_TIME] = True
        for name in ("model_id", "context"):
            starts[1:] |= np.diff(records[name].combine_chunks().indices.to_numpy()) != 0
        for start, end in pairwise([*np.flatnonzero(starts).tolist(), len(records)]):
            self._is_exact &= bool(is_linked[start])
            self._step(records.slice(start, end - start))

    def finish(self) -> Stream | None:
        """Returns the stream's last state, if that is known."""
        for key, earlier_rules in self._unlogged:
            if not earlier_rules.may_explain(key.kind, key.source):
                self._mismatch(key, "replays, but is not logged", 1)
        for key, count in (+self._logged.keys).items():
            span = next((span for span in self._exact_spans if key.offset in span.offsets), None)
            is_inherited = key.state == "closed" and key.offset in self._starts and key.kind != "accepted"
            if span is None or is_inherited:
                self._found.unchecked_incidents += count
            elif span.earlier_rules.may_explain(key.kind, key.source):
                self._found.earlier_rule_incidents += count
                self._found.earlier_rule_sealed += count if key in self._logged.sealed else 0
            else:
                self._mismatch(key, "is logged, but does not replay", count)
        return self._stream if self._is_exact else None

    def _step(self, records: pa.Table) -> None:
        """Takes records that follow one another, and share a model and a context."""
        context = StreamContext.parse(records["context"][0].as_py())
        detector = self._detectors.get(records["model_id"][0].as_py())
        if context is None or detector is None:
            self._is_exact = False
            return
        first, end = records["offset"][0].as_py(), records["offset"][-1].as_py() + 1
        stream = self._stream_for(context, PASSES_ON if context.is_merged else detector.name, first)
        if context.is_merged:
            self._exact_spans.append(_Span(range(first, end), EarlierRules()))  # it has no incidents of its own
            return
        if context.resumed == first:
            stream.sources.clock.resume()
        batch = batch_of(records, detector.scorer)
        events = []
        while self._events and self._events[0].before_offset <= end:
            events.append(self._events.popleft())
        scores: Columns = {name: numbers(records, name) for name in detector.score_columns}
        self._is_exact &= not self._absences.may_be_lost(self._name, first, end)  # so may its messages be
        is_known = self._is_exact and not self._earlier_rules.has_diverged
        if not is_known and SNAPSHOT in records.column_names:
            scores[SNAPSHOT] = object_column(records[SNAPSHOT].to_pylist())
        rules = replace(context.rules, is_merged=self._name.partition == MERGED)
        step = stream.follow(batch, scores, detector, rules, events)
        if context.rules_version != RULES_VERSION:
            self._earlier_rules.follow(batch, step)
        if self._is_exact:
            self._exact_spans.append(_Span(range(first, end), self._earlier_rules))
        else:
            self._found.unfollowed += int(records["is_selected"].to_numpy().sum())
        if detector.is_adaptive and context.rules_version != RULES_VERSION:
            judged = int((batch.is_scored & records["is_selected"].to_numpy()).sum())
            self._found.earlier_rule_verdicts += judged
            self._found.unchecked_verdicts -= judged
            self._found.unproven_verdicts -= judged
        elif detector.is_adaptive:
            self._compare_verdicts(records, batch, step, detector)
        self._compare_incidents(records, batch, step)

    def _stream_for(self, context: StreamContext, detector_name: str, offset: int) -> Stream:
        stream = self._stream
        if stream and (stream.since, stream.detector_name) == (context.since, detector_name):
            return stream
        if stream and stream.detector_name != detector_name:
            self._logged.keys.subtract(IncidentKey.of(offset, closing) for closing in stream.start_again("", offset))
        self._stream, self._earlier_rules = Stream(self._name.name, detector_name, context.since), EarlierRules()
        self._is_exact = offset == context.since and (context.predecessor is None or context.predecessor in self._ended)
        if context.predecessor and self._is_exact:
            self._stream = self._ended.pop(context.predecessor)
            self._stream.move_to(self._name.name, context.since)
        self._starts.add(context.since)
        return self._stream

    def _compare_verdicts(self, records: pa.Table, batch: Batch, step: Step, detector: Detector) -> None:
        """Checks the columns that depend on earlier rows, which the first pass had to leave unchecked.

        Where the state is not known, a verdict that comes out the same is still recomputed, as after a snapshot.
        """
        chosen = is_checked = batch.is_scored & records["is_selected"].to_numpy()
        if not chosen.any():
            return
        replayed = {name: step.verdicts[name] for name in detector.history_columns}
        if self._is_exact and not self._earlier_rules.has_diverged:
            own = {name: column[chosen] for name, column in replayed.items()}
            count_mismatches(records.filter(chosen), own, self._found, self._place)
        else:
            is_checked = chosen & agrees(records, replayed)
        self._found.unchecked_verdicts -= int(is_checked.sum())
        self._found.unproven_verdicts -= int((is_checked | (chosen & (batch.offsets >= self._signed_from))).sum())

    def _compare_incidents(self, records: pa.Table, batch: Batch, step: Step) -> None:
        for change in step.incidents:
            key = IncidentKey.of(
                change.event.before_offset - 1 if change.event else int(batch.offsets[change.at]), change
            )
            if self._logged.keys[key] > 0:
                self._logged.keys[key] -= 1
                claim = self._logged.claims.get(key)
                is_comparable = claim and self._is_exact and not self._earlier_rules.may_explain(key.kind, key.source)
                if is_comparable and claim != (change.cause, change.extent and change.extent.share):
                    self._mismatch(key, "replays with another cause or share", 1)
            elif self._is_exact and (change.event or records["is_selected"][change.at].as_py()):
                self._unlogged.append((key, self._earlier_rules))

    @property
    def _place(self) -> str:
        return f"{self._name.topic}/{'merged' if self._name.partition == MERGED else self._name.partition}"

    def _mismatch(self, key: IncidentKey, fault: str, count: int) -> None:
        self._found.incident_mismatches += count
        example = {"id": f"{self._place}/{key.offset}", "kind": key.kind, "state": key.state, "fault": fault}
        keep_example(self._found.incident_examples, example)

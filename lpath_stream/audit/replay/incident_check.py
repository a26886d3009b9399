"""Runs one partition's incident tests again, and holds their incidents against the logged ones."""

from collections import Counter
from itertools import pairwise
from typing import NamedTuple, cast

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from lpath_stream.audit.replay.findings import Findings, keep_example
from lpath_stream.audit.replay.verdict_check import count_mismatches
from lpath_stream.inputs.descriptors import DESCRIPTOR_BYTES
from lpath_stream.log.columns import floats, integers, sources_of
from lpath_stream.log.incident_tests import parse_tests
from lpath_stream.log.messages import StreamId
from lpath_stream.scoring.scorer import Scorer
from lpath_stream.stream.fleet import CameraFleet, Frames, Tests, tests_for, verdicts_of
from lpath_stream.stream.partition import IncidentChange, Interruption, PartitionIncidents
from lpath_stream.stream.rules import IncidentRules
from lpath_stream.stream.source_tests import Records

RECORDS_AT_A_TIME = 8192


class IncidentKey(NamedTuple):
    offset: int
    incident_id: str
    state: str
    kind: str
    source: str | None


class IncidentCheck:
    """After a hole in the log the tests' state is unknown, so what then differs is only unchecked."""

    def __init__(
        self,
        stream: StreamId,
        logged: Counter[IncidentKey],
        interruptions: set[Interruption],
        scorers: dict[str, Scorer],
        found: Findings,
    ) -> None:
        self._stream, self._logged, self._scorers, self._found = stream, logged, scorers, found
        self._waiting = sorted(interruptions, key=lambda event: (*event[:3], event.source or ""))
        self._tests: Tests | None = None
        self._is_exact = False
        self._exact_spans: list[range] = []
        self._starts: set[int] = set()  # at which earlier tests, perhaps unknown, closed their incidents

    def follow(self, records: pa.Table, is_linked: NDArray[np.bool_]) -> None:
        starts = ~is_linked
        starts[::RECORDS_AT_A_TIME] = True
        for name in ("model_id", "incident_tests"):
            starts[1:] |= np.diff(records[name].combine_chunks().indices.to_numpy()) != 0
        for start, end in pairwise([*np.flatnonzero(starts).tolist(), len(records)]):
            self._is_exact &= bool(is_linked[start])
            self._run(records.slice(start, end - start))

    def finish(self) -> None:
        for key, count in (+self._logged).items():
            is_inherited = key.state == "closed" and key.offset in self._starts and key.kind != "accepted"
            if any(key.offset in span for span in self._exact_spans) and not is_inherited:
                self._mismatch(key, "is logged, but does not replay", count)
            else:
                self._found.unchecked_incidents += count

    def _run(self, rows: pa.Table) -> None:
        model_id, tests = rows["model_id"][0].as_py(), parse_tests(rows["incident_tests"][0].as_py())
        if tests is None or (scorer := self._scorers.get(model_id)) is None:
            self._is_exact = False
            return
        (since, rules, observed_at), records = tests, _records(rows, len(scorer.statistics))
        first, is_new = int(records.offsets[0]), self._tests is None or self._tests.since != since
        if is_new or isinstance(self._tests, CameraFleet) != bool(scorer.known_cameras):
            for change in tests_for(scorer, self._tests, "", since)[1]:
                self._logged[IncidentKey(first, *change[1:5])] -= 1
            self._tests, self._is_exact = tests_for(scorer, None, self._stream.name, since)[0], first == since
            self._starts.add(since)
        if isinstance(self._tests, CameraFleet):
            changes = self._follow_cameras(self._tests, rows, records, scorer, rules, observed_at)
        else:
            changes = cast(PartitionIncidents, self._tests).observe(records, scorer, model_id, rules)
        if self._is_exact:
            self._exact_spans.append(range(first, records.offsets[-1] + 1))
        for change in changes:
            offset = change.interruption.before_offset - 1 if change.interruption else int(records.offsets[change.at])
            if self._logged[key := IncidentKey(offset, *change[1:5])] > 0:
                self._logged[key] -= 1
            elif self._is_exact and (change.interruption or rows["is_selected"][change.at].as_py()):
                self._mismatch(key, "replays, but is not logged", 1)

    def _follow_cameras(
        self, fleet: CameraFleet, rows: pa.Table, records: Records, scorer: Scorer, rules: IncidentRules, at: int
    ) -> list[IncidentChange]:
        assert scorer.known_cameras
        images, descriptors, rate = rows.filter(records.is_scored), {}, 0.0
        if len(images):
            contents = (
                bytes(look or b"").ljust(DESCRIPTOR_BYTES)[:DESCRIPTOR_BYTES] for look in images["look"].to_pylist()
            )
            places = np.flatnonzero(records.is_scored).tolist()
            descriptors = {place: np.frombuffer(look, np.uint8) for place, look in zip(places, contents, strict=True)}
            records, rate = records._replace(scores=floats(rows, "bundle_score")), floats(images, "false_alarm_rate")[0]
        seen, changes = fleet.observe(
            records, Frames(descriptors, float(rate), at), scorer.known_cameras, rules, self._waiting
        )
        if self._is_exact and len(images):
            replayed = dict(zip(("score", "p_value", "is_ood"), verdicts_of(seen), strict=True))
            replayed["is_learning"] = np.array([frame.is_learning for frame in seen])
            chosen, place = images["is_selected"].to_numpy(), f"{self._stream.topic}/{self._stream.partition}"
            count_mismatches(images.filter(chosen), {k: v[chosen] for k, v in replayed.items()}, self._found, place)
            self._found.unchecked_verdicts -= int(chosen.sum())
        return changes

    def _mismatch(self, key: IncidentKey, fault: str, count: int) -> None:
        self._found.incident_mismatches += count
        name = f"{self._stream.topic}/{self._stream.partition}/{key.offset}"
        keep_example(self._found.incident_examples, {"id": name, "kind": key.kind, "state": key.state, "fault": fault})


def _records(rows: pa.Table, width: int) -> Records:
    is_scored, statistics = rows["row"].is_valid().to_numpy(), np.zeros((len(rows), width), np.float32)
    statistics[is_scored] = rows["row"].combine_chunks().flatten().to_numpy().reshape(-1, width)
    offsets, times = integers(rows, "offset"), integers(rows, "timestamp")
    return Records(
        offsets, times, sources_of(rows), is_scored, statistics, floats(rows, "score"), floats(rows, "p_value")
    )

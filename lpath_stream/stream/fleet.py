"""One partition's fixed cameras: their verdicts and their incidents, the same in batches of any size."""

import math
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray

from lpath_stream.scoring.reasons import Reason
from lpath_stream.scoring.scorer import Scorer, Verdicts
from lpath_stream.stream import causes
from lpath_stream.stream.cusum import Cusum
from lpath_stream.stream.detectors.camera.camera import Camera
from lpath_stream.stream.detectors.camera.findings import Finding, Observation
from lpath_stream.stream.detectors.camera.known import KnownCameras
from lpath_stream.stream.partition import IncidentChange, Interruption, PartitionIncidents, incident_id_of
from lpath_stream.stream.rules import IncidentRules
from lpath_stream.stream.silence import FORGOTTEN_AFTER_MS, REGULAR_FROM, Arrivals, PartitionClock
from lpath_stream.stream.source_tests import KINDS, Kind, Records, dead_letter_changes

MOST_CAMERAS = 20_000  # in a partition; one more replaces the one that has been away for longest
SILENCE_CHECKS_A_RECORD = 16
LEARNING = Observation(0.0, 1.0, False, (), True, ())


class Frames(NamedTuple):
    """What cameras need besides `Records`, whose scores are the bundle's."""

    descriptors: Mapping[int, NDArray[np.uint8]]  # by the index of each scored record
    rate: float
    observed_at: int  # the worker's clock when it read them, in ms


@dataclass
class WatchedCamera:
    last_request: tuple[int, int]  # of those to accept its look
    arrivals: Arrivals = field(default_factory=Arrivals)
    dead_letters: Cusum = field(default_factory=lambda: Cusum(np.zeros(1, np.int64)))
    camera: Camera | None = None  # from its second record on: a key that never comes again must cost little
    is_learning: bool = True


@dataclass
class CameraFleet:
    stream: str
    since: int
    next_offset: int = 0
    clock: PartitionClock = field(default_factory=PartitionClock)
    cameras: dict[str | None, WatchedCamera] = field(default_factory=dict)  # the one seen last comes last
    open: dict[tuple[Kind, str | None], IncidentChange] = field(default_factory=dict)
    changed: set[str | None] = field(default_factory=set)  # or forgotten, since the state was last stored
    had_memory: set[str | None] = field(default_factory=set)  # those of the forgotten that leave pieces to delete
    untracked: int = 0  # cameras that had to make room, since this was last set to 0

    def observe(
        self, records: Records, frames: Frames, known: KnownCameras, rules: IncidentRules, waiting: list[Interruption]
    ) -> tuple[list[Observation], list[IncidentChange]]:
        """An observation for each scored record. Each of `waiting`, which is sorted, is taken off it in its turn."""
        observations, changes = [], []
        sources = records.sources or [None] * len(records.offsets)
        for at, (source, offset) in enumerate(zip(sources, records.offsets.tolist(), strict=True)):
            changes += self.interrupt(waiting, offset, rules)
            self.next_offset = offset + 1
            self.clock.take_turn(frames.observed_at)
            found = self._arrive(source, int(records.timestamps[at]))
            watched = self.cameras[source]
            for change in dead_letter_changes(watched.dead_letters, records, [at], rules):
                found += self._apply(source, change.kind, change.opens, change.reasons)
            if records.is_scored[at]:
                seen = LEARNING
                if watched.camera:
                    descriptor, score = frames.descriptors[at], float(records.scores[at])
                    seen = watched.camera.observe(descriptor, score, known, frames.rate, rules.frozen_after)
                for fault in seen.changes:
                    found += self._apply(source, fault.kind, fault.opens, reasons_of(fault.reasons))
                watched.is_learning = seen.is_learning
                observations.append(seen)
            if self.clock.turn % max(1, len(self.cameras) // SILENCE_CHECKS_A_RECORD) == 0:
                found += self._check_silence(self.clock.now, self.clock.turn, rules)
            changes += (change._replace(at=at) for change in found)
        return observations, changes + self.interrupt(waiting, self.next_offset, rules)

    def interrupt(self, waiting: list[Interruption], offset: int, rules: IncidentRules) -> list[IncidentChange]:
        """Takes those of `waiting` that come before the record at `offset`."""
        changes: list[IncidentChange] = []
        while waiting and waiting[0].before_offset <= offset:
            event = waiting.pop(0)._replace(before_offset=self.next_offset)
            is_idle = event.trigger == "idle"
            found = (
                self._check_silence(self.clock.at(event.observed_at), None, rules) if is_idle else self._accept(event)
            )
            changes += (change._replace(interruption=event) for change in found)
        return changes

    def has_overdue(self, wall: int, rules: IncidentRules) -> bool:
        """Whether an idle moment would change anything."""
        return any(True for _ in self._overdue(self.clock.at(wall), None, rules))

    def _arrive(self, source: str | None, stamp: int) -> list[IncidentChange]:
        if watched := self.cameras.pop(source, None):
            watched.camera = watched.camera or Camera()
        self.cameras[source] = watched = watched or WatchedCamera(last_request=(self.next_offset, 0))
        self.changed.add(source)
        watched.arrivals.arrive(self.clock, stamp)
        self.untracked += (is_full := len(self.cameras) > MOST_CAMERAS)
        evicted = self._forget(next(iter(self.cameras)), causes.DISPLACED) if is_full else []
        return evicted + self._apply(source, "silent", False, (causes.SENDS_AGAIN,))

    def _accept(self, event: Interruption) -> list[IncidentChange]:
        source, reasons = event.source, (causes.ACCEPTED,)
        if (watched := self.cameras.get(source)) is None or (event.request and event.request <= watched.last_request):
            return []
        self.changed.add(source)
        watched.last_request = event.request or watched.last_request
        kinds = [fault.kind for fault in watched.camera.accept()] if watched.camera else []
        if ("silent", source) in self.open:  # it is not missed again before it has come back
            watched.arrivals.records = 1
        closings = [change for kind in kinds for change in self._apply(source, kind, False, reasons)]
        closings += self._apply(source, "silent", False, (causes.EXCUSED,))
        name = incident_id_of(self.stream, event.observed_at, "accepted", source)
        return closings or [IncidentChange(0, name, "closed", "accepted", source, reasons)]

    def _overdue(self, now: int, turn: int | None, rules: IncidentRules) -> Iterator[tuple[str | None, int]]:
        least = min(1000 * rules.silent_after or math.inf, FORGOTTEN_AFTER_MS)
        for source, watched in self.cameras.items():
            if now - watched.arrivals.seen_at < least:  # and so for all that follow
                return
            is_missed = watched.arrivals.records >= REGULAR_FROM and ("silent", source) not in self.open
            if (silence := watched.arrivals.overdue_for(now, turn)) >= FORGOTTEN_AFTER_MS or (silence and is_missed):
                yield source, silence

    def _check_silence(self, now: int, turn: int | None, rules: IncidentRules) -> list[IncidentChange]:
        changes = []
        for source, silence in list(self._overdue(now, turn, rules)):
            if silence >= FORGOTTEN_AFTER_MS:
                changes += self._forget(source, causes.GIVEN_UP)
            else:
                usual_gap = self.cameras[source].arrivals.usual_gap
                changes += self._apply(source, "silent", True, (causes.overdue(silence, usual_gap),))
        return changes

    def _forget(self, source: str | None, why: Reason) -> list[IncidentChange]:
        if self.cameras.pop(source).camera:
            self.had_memory.add(source)
        self.changed.add(source)
        return [change for kind in KINDS for change in self._apply(source, kind, False, (why,))]

    def _apply(self, source: str | None, kind: Kind, opens: bool, reasons: tuple[Reason, ...]) -> list[IncidentChange]:
        if opens:
            name = incident_id_of(self.stream, self.next_offset - 1, kind, source)
            self.open[kind, source] = change = IncidentChange(0, name, "open", kind, source, reasons)
        elif opened := self.open.pop((kind, source), None):
            change = opened._replace(state="closed", reasons=reasons)
        else:
            return []
        self.changed.add(source)
        return [change]


Tests: TypeAlias = PartitionIncidents | CameraFleet


def tests_for(scorer: Scorer, earlier: Tests | None, stream: str, offset: int) -> tuple[Tests, list[IncidentChange]]:
    """`earlier`, unless the bundle needs the other kind. Then new tests begin, and its open incidents close."""
    kind = CameraFleet if scorer.known_cameras else PartitionIncidents
    if earlier is not None and type(earlier) is kind:
        return earlier, []
    left_open = earlier.open.values() if earlier else ()
    return kind(stream, offset), [i._replace(at=0, state="closed", reasons=(causes.RESTARTED,)) for i in left_open]


def reasons_of(findings: Iterable[Finding]) -> tuple[Reason, ...]:
    return tuple(Reason("camera", finding.statistic, "high", finding.words) for finding in findings)


def verdicts_of(seen: Sequence[Observation]) -> Verdicts:
    scores, p_values, is_ood = np.array([(o.score, o.p_value, o.is_ood) for o in seen], np.float64).reshape(-1, 3).T
    return Verdicts(scores.copy(), p_values.copy(), is_ood > 0)

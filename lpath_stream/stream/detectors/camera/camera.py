"""Judges each frame of one fixed camera against that camera's own earlier frames."""

from collections.abc import Mapping
from typing import Self

import numpy as np

from lpath_stream.stream.detectors.camera.checks.frame import examine
from lpath_stream.stream.detectors.camera.checks.light import is_light_new
from lpath_stream.stream.detectors.camera.fault_counters import HEALTHY, FaultCounters
from lpath_stream.stream.detectors.camera.findings import (
    Change,
    Finding,
    Observation,
    Reading,
)
from lpath_stream.stream.detectors.camera.known import KnownCameras
from lpath_stream.stream.detectors.camera.memory import Memory
from lpath_stream.stream.detectors.camera.motion import Motion
from lpath_stream.stream.detectors.camera.pieces import pack, unpack_into
from lpath_stream.stream.detectors.camera.rolling_calibration import RollingCalibration
from lpath_stream.stream.detectors.camera.summaries import REGIONS, Array, Summaries, checksums_of, joined, summary_of
from lpath_stream.stream.rules import SETTLING_FRAMES, IncidentRules

LEARNING_FRAMES = 96
_PROBATION = 64  # frames
_RECOGNISED_WITHIN = 24  # frames
_BLANK_PEAK, _BLANK_RANGE, _DUSK = 10, 3, 60  # luma
_HAS_PICTURE = Reading(0, Finding("brightest_level", 0, "it has a picture"))
_MAX_REASONS = 3
_INHERITED_A_FRAME = 2
_COUNTS = np.dtype(
    [
        ("frame", "<i8"),
        ("learning_until", "<i8"),
        ("accepted_at", "<i8"),
        ("known_key", "<u4"),
        ("to_inherit", "<i4"),  # known summaries not yet copied into memory
        ("is_light_new", bool),
        ("beside_cover", bool, (REGIONS,)),  # the clear regions when `obstructed` last opened
    ]
)


class Camera:
    def __init__(self) -> None:
        self._counts = np.array((0, LEARNING_FRAMES, -2 * _PROBATION, 0, 0, False, False), _COUNTS)
        self._memory = Memory()
        self._motion = Motion()
        self._calibration = RollingCalibration()
        self._faults = FaultCounters()

    @property
    def open_kinds(self) -> tuple[str, ...]:
        return self._faults.open_kinds

    def observe(
        self,
        descriptor: Array,
        bundle_score: float,
        known: KnownCameras,
        rate: float,
        frozen_after: int = IncidentRules.frozen_after,
    ) -> Observation:
        frame = int(self._counts["frame"]) + 1
        summary = summary_of(descriptor, frame)
        if blank := self._unlearnable(summary):
            changes = self._faults.count({"exposure": blank}, is_video=False)
            return Observation(blank.level, rate / 2, True, (blank.finding,), is_learning=True, changes=changes)
        self._counts["frame"] = frame
        inheritance = self._inherit(known, summary)
        is_learning = bool(frame <= self._counts["learning_until"])
        is_normal = not self._faults.suspects_fault
        self._motion.follow(summary, checksums_of(descriptor), is_normal=is_normal, is_learning=is_learning)
        if is_learning:
            self._memory.trust_until(frame)
            self._memory.offer(summary, is_eager=True)
            changes = self._faults.count({"exposure": _HAS_PICTURE}, is_video=False)
            return Observation(score=0.0, p_value=1.0, is_ood=False, reasons=(), is_learning=True, changes=changes)

        trusted = joined(self._memory.trusted(), inheritance)
        was_light_new = bool(self._counts["is_light_new"]) and not self.open_kinds
        summary["is_in_new_light"] = is_light_new(summary, trusted, was_light_new)
        self._counts["is_light_new"] = summary["is_in_new_light"]
        beside_cover = self._counts["beside_cover"] if "obstructed" in self.open_kinds else np.zeros(REGIONS, bool)
        recent, is_stuck = self._memory.in_new_light(), self._motion.is_stuck
        readings, novelty, is_clear = examine(summary, trusted, recent, is_stuck, beside_cover)
        readings["frozen"] = self._motion.freezing(frozen_after)
        changes = self._faults.count(readings, self._motion.is_video)
        if any(change.opens and change.kind == "obstructed" for change in changes):
            self._counts["beside_cover"] = is_clear
        if openings := [change.frames for change in changes if change.opens]:
            self._memory.drop_probation()
            self._calibration.forget(max(openings))
        self._learn(summary, frame)

        score, p_value, reasons = self._judge(readings, novelty, bundle_score, rate)
        is_ood = p_value <= rate
        return Observation(score, p_value, is_ood, reasons if is_ood else (), is_learning=False, changes=changes)

    def accept(self) -> tuple[Change, ...]:
        """Accepts the current view as normal, and returns the incidents that this closes."""
        frame, kinds = int(self._counts["frame"]), set(self.open_kinds)
        self._memory.trust_until(frame)
        if "frozen" in kinds:
            self._motion.accept_still_picture()
        # A black picture can join the remembered frames. Any other change, even one not yet seen, invalidates them.
        if not kinds or kinds - {"frozen", "exposure"}:
            self._memory.clear()
            self._counts["accepted_at"], self._counts["to_inherit"] = frame, 0
        if kinds != {"frozen"}:
            self._counts["learning_until"] = frame + SETTLING_FRAMES
        return self._faults.close_all(Finding("accepted", 1, "the present view was accepted as normal"))

    def changed_pieces(self) -> dict[int, bytes]:
        """Returns the header as piece 0, and each summary that has changed since the last call, from 1 to SLOTS."""
        slots, self._memory.changed_slots = self._memory.changed_slots, set()
        return self._pieces(sorted(slots))

    def all_pieces(self) -> dict[int, bytes]:
        return self._pieces(np.flatnonzero(self._memory.is_used).tolist())

    @classmethod
    def from_pieces(cls, pieces: Mapping[int, bytes]) -> Self:
        """Restores a camera from the newest piece of each number.

        It raises ValueError if one is missing, damaged or out of date.
        """
        camera = cls()
        memory = camera._memory
        checksum = memory.checksum()
        unpack_into([*camera._header(), checksum], pieces, 0)
        for slot in np.flatnonzero(memory.is_used).tolist():
            unpack_into([memory.summaries[slot : slot + 1]], pieces, slot + 1)
        if checksum != memory.checksum():
            raise ValueError("the camera's pieces do not belong together")
        return camera

    def _pieces(self, slots: list[int]) -> dict[int, bytes]:
        summaries = {slot + 1: pack([self._memory.summaries[slot : slot + 1]]) for slot in slots}
        return summaries | {0: pack([*self._header(), self._memory.checksum()])}

    def _header(self) -> list[Array]:
        states = [part.state for part in (self._motion, self._calibration, self._faults)]
        return [self._counts, self._memory.trusted_until, self._memory.is_used, *states]

    def _unlearnable(self, summary: Summaries) -> Reading | None:
        """Refuses a blank frame during a new camera's learning, unless dusk has led up to it or it was accepted."""
        counts, peak = self._counts, int(summary["peak"])
        is_new = counts["frame"] < counts["learning_until"] == LEARNING_FRAMES
        if not is_new or (peak > _BLANK_PEAK and peak - int(summary["trough"]) > _BLANK_RANGE):
            return None
        if peak <= _DUSK and (self._memory.trusted()["peak"] <= _DUSK).any():
            return None
        words = "black" if peak <= _DUSK else "blank"
        return Reading(2, Finding("brightest_level", peak, f"the picture is {words}, so its view can't be learned"))

    def _inherit(self, known: KnownCameras, summary: Summaries) -> Summaries:
        """Copies the bundle's summaries of this camera into memory, and returns those that are still to copy.

        It copies a few at a time, so that no frame writes much state.
        """
        counts, frame = self._counts, int(self._counts["frame"])
        is_new = frame <= _RECOGNISED_WITHIN and counts["learning_until"] == LEARNING_FRAMES
        if is_new and (found := known.recognise(summary)):
            key, self._motion.state[...] = found
            counts["known_key"] = key
            counts["to_inherit"] = len(known.by_key[key])
            counts["learning_until"] = 0
        if not counts["to_inherit"]:
            return known.summaries[:0]
        summaries = known.by_key.get(int(counts["known_key"]), known.summaries[:0])[: int(counts["to_inherit"])]
        if not len(summaries) and not self.open_kinds:  # the bundle was replaced meanwhile
            counts["learning_until"] = frame + LEARNING_FRAMES
        for inherited in summaries[-_INHERITED_A_FRAME:]:
            self._memory.keep(inherited)
        counts["to_inherit"] = len(summaries[:-_INHERITED_A_FRAME])
        return summaries[:-_INHERITED_A_FRAME]

    def _learn(self, summary: Summaries, frame: int) -> None:
        """Remembers the frame unless an incident is open, and trusts older frames unless a fault may be starting."""
        probation = min(_PROBATION, (frame - int(self._counts["accepted_at"])) // 2)
        if not self.open_kinds:
            self._memory.offer(summary, is_eager=probation < _PROBATION or bool(summary["is_in_new_light"]))
        if not self._faults.suspects_fault:
            self._memory.trust_until(frame - probation)

    def _judge(
        self, readings: Mapping[str, Reading], novelty: Finding, bundle_score: float, rate: float
    ) -> tuple[float, float, tuple[Finding, ...]]:
        excess = min(1.0, self._calibration.bundle_excess(bundle_score))
        evidence = [
            *(reading for reading in readings.values() if reading.level >= HEALTHY),
            Reading(min(1.0, novelty.value), novelty),
            Reading(
                excess, Finding("bundle_score", bundle_score, "its textures and shapes are unusual for this camera")
            ),
        ]
        evidence.sort(key=lambda reading: -reading.level)
        score = min(100.0, evidence[0].level) + max(0.0, min(2.0, novelty.value))
        p_value = self._calibration.p_value(score, self._faults.suspects_fault)
        if not self.open_kinds:
            self._calibration.adapt(p_value <= rate, rate)
            if not self._faults.suspects_fault:
                self._calibration.remember(score, bundle_score)
        elif any(kind not in readings or readings[kind].level >= HEALTHY for kind in self.open_kinds):
            p_value = min(p_value, rate / 2)
        strong = [reading for reading in evidence if reading.level >= min(1.0, evidence[0].level)]
        return score, p_value, tuple(reading.finding for reading in strong[:_MAX_REASONS])

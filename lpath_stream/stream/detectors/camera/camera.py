"""One fixed camera: judges each frame against what the camera has itself looked like."""

from collections.abc import Mapping
from typing import Self

import numpy as np

from lpath_stream.stream.detectors.camera.calibration import Calibration
from lpath_stream.stream.detectors.camera.checks.frame import examine
from lpath_stream.stream.detectors.camera.checks.light import is_light_new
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
from lpath_stream.stream.detectors.camera.sketches import REGIONS, Array, Sketches, checksums_of, joined, sketch_of
from lpath_stream.stream.detectors.camera.tallies import HEALTHY, Tallies
from lpath_stream.stream.rules import SETTLING_FRAMES, IncidentRules

LEARNING_FRAMES = 96
_PROBATION = 64  # frames
_RECOGNISED_WITHIN = 24  # frames
_MAX_REASONS = 3
_INHERITED_A_FRAME = 2
_COUNTS = np.dtype(
    [
        ("frame", "<i8"),
        ("learning_until", "<i8"),
        ("accepted_at", "<i8"),
        ("known_key", "<u4"),
        ("to_inherit", "<i4"),  # known sketches not yet copied into memory
        ("is_light_new", bool),
        ("beside_cover", bool, (REGIONS,)),  # the clear regions when `obstructed` last opened
    ]
)


class Camera:
    def __init__(self) -> None:
        self._counts = np.array((0, LEARNING_FRAMES, -2 * _PROBATION, 0, 0, False, False), _COUNTS)
        self._memory = Memory()
        self._motion = Motion()
        self._calibration = Calibration()
        self._tallies = Tallies()

    @property
    def open_kinds(self) -> tuple[str, ...]:
        return self._tallies.open_kinds

    def observe(
        self,
        descriptor: Array,
        bundle_score: float,
        known: KnownCameras,
        rate: float,
        frozen_after: int = IncidentRules.frozen_after,
    ) -> Observation:
        self._counts["frame"] += 1
        frame = int(self._counts["frame"])
        sketch = sketch_of(descriptor, frame)
        inheritance = self._inherit(known, sketch)
        is_learning = bool(frame <= self._counts["learning_until"])
        is_normal = not self._tallies.is_doubtful
        self._motion.follow(sketch, checksums_of(descriptor), is_normal=is_normal, is_learning=is_learning)
        if is_learning:
            self._memory.trust_until(frame)
            self._memory.offer(sketch, is_eager=True)
            return Observation(0.0, 1.0, False, (), True, ())

        trusted = joined(self._memory.trusted(), inheritance)
        was_light_new = bool(self._counts["is_light_new"]) and not self.open_kinds
        self._counts["is_light_new"] = sketch["is_in_new_light"] = is_light_new(sketch, trusted, was_light_new)
        beside_cover = self._counts["beside_cover"] & ("obstructed" in self.open_kinds)
        recent, is_stuck = self._memory.in_new_light(), self._motion.is_stuck
        readings, novelty, is_clear = examine(sketch, trusted, recent, is_stuck, beside_cover)
        readings["frozen"] = self._motion.freezing(frozen_after)
        changes = self._tallies.count(readings, self._motion.is_video)
        if any(change.opens and change.kind == "obstructed" for change in changes):
            self._counts["beside_cover"] = is_clear
        if openings := [change.frames for change in changes if change.opens]:
            self._memory.drop_probation()
            self._calibration.forget(max(openings))
        probation = min(_PROBATION, (frame - int(self._counts["accepted_at"])) // 2)
        if not self.open_kinds:
            self._memory.offer(sketch, is_eager=probation < _PROBATION or bool(sketch["is_in_new_light"]))
        if not self._tallies.is_doubtful:
            self._memory.trust_until(frame - probation)
        score, p_value, reasons = self._judge(readings, novelty, bundle_score, rate)
        return Observation(score, p_value, p_value <= rate, reasons if p_value <= rate else (), False, changes)

    def accept(self) -> tuple[Change, ...]:
        """Makes the present look normal, and returns the closings."""
        frame, kinds = int(self._counts["frame"]), set(self.open_kinds)
        self._memory.trust_until(frame)
        if "frozen" in kinds:
            self._motion.excuse()
        # Black may be one more look among the old ones. Any other change, even one not yet seen, makes them wrong.
        if not kinds or kinds - {"frozen", "exposure"}:
            self._memory.clear()
            self._counts["accepted_at"], self._counts["to_inherit"] = frame, 0
        if kinds != {"frozen"}:
            self._counts["learning_until"] = frame + SETTLING_FRAMES
        return self._tallies.close_all(Finding("accepted", 1, "the present look was accepted as normal"))

    def changed_pieces(self) -> dict[int, bytes]:
        """Returns the header as piece 0, and each sketch that has changed since the last call, from 1 to SLOTS."""
        slots, self._memory.changed_slots = self._memory.changed_slots, set()
        return self._pieces(sorted(slots))

    def all_pieces(self) -> dict[int, bytes]:
        return self._pieces(np.flatnonzero(self._memory.is_used).tolist())

    @classmethod
    def from_pieces(cls, pieces: Mapping[int, bytes]) -> Self:
        """From the newest piece of each number. Raises ValueError if one is missing, damaged or out of date."""
        camera = cls()
        memory = camera._memory
        checksum = memory.checksum()
        unpack_into([*camera._header(), checksum], pieces, 0)
        for slot in np.flatnonzero(memory.is_used).tolist():
            unpack_into([memory.sketches[slot : slot + 1]], pieces, slot + 1)
        if checksum != memory.checksum():
            raise ValueError("the camera's pieces do not belong together")
        return camera

    def _pieces(self, slots: list[int]) -> dict[int, bytes]:
        sketches = {slot + 1: pack([self._memory.sketches[slot : slot + 1]]) for slot in slots}
        return sketches | {0: pack([*self._header(), self._memory.checksum()])}

    def _header(self) -> list[Array]:
        states = [part.state for part in (self._motion, self._calibration, self._tallies)]
        return [self._counts, self._memory.trusted_until, self._memory.is_used, *states]

    def _inherit(self, known: KnownCameras, sketch: Sketches) -> Sketches:
        """Copies known sketches a few at a time, so that no frame writes much state. Returns those still to copy."""
        counts, frame = self._counts, int(self._counts["frame"])
        is_new = frame <= _RECOGNISED_WITHIN and counts["learning_until"] == LEARNING_FRAMES
        if is_new and (found := known.recognise(sketch)):
            key, self._motion.state[...] = found
            counts["known_key"], counts["to_inherit"], counts["learning_until"] = key, len(known.by_key[key]), 0
        if not counts["to_inherit"]:
            return known.sketches[:0]
        sketches = known.by_key.get(int(counts["known_key"]), known.sketches[:0])[: int(counts["to_inherit"])]
        if not len(sketches) and not self.open_kinds:  # the bundle was replaced meanwhile
            counts["learning_until"] = frame + LEARNING_FRAMES
        for inherited in sketches[-_INHERITED_A_FRAME:]:
            self._memory.keep(inherited)
        counts["to_inherit"] = len(sketches[:-_INHERITED_A_FRAME])
        return sketches[:-_INHERITED_A_FRAME]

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
        p_value = self._calibration.p_value(score, self._tallies.is_doubtful)
        if not self.open_kinds:
            self._calibration.steer(p_value <= rate, rate)
            if not self._tallies.is_doubtful:
                self._calibration.remember(score, bundle_score)
        elif any(kind not in readings or readings[kind].level >= HEALTHY for kind in self.open_kinds):
            p_value = min(p_value, rate / 2)
        strong = [reading for reading in evidence if reading.level >= min(1.0, evidence[0].level)]
        return score, p_value, tuple(reading.finding for reading in strong[:_MAX_REASONS])

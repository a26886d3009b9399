"""Judges each frame of one fixed camera against that camera's own earlier frames."""

from collections.abc import Iterable, Mapping
from typing import Self

import numpy as np

from lpath_stream.stream.detectors.camera.checks.frame import examine
from lpath_stream.stream.detectors.camera.checks.lens import MARKED, SOFTENED
from lpath_stream.stream.detectors.camera.checks.light import has_seen_a_night, is_light_new
from lpath_stream.stream.detectors.camera.checks.past import Past
from lpath_stream.stream.detectors.camera.fault_counters import FaultCounters
from lpath_stream.stream.detectors.camera.findings import (
    HEALTHY,
    Change,
    Finding,
    Observation,
    Reading,
)
from lpath_stream.stream.detectors.camera.known import KnownCameras
from lpath_stream.stream.detectors.camera.loops import BLOCKS, Loops
from lpath_stream.stream.detectors.camera.marks import Marks
from lpath_stream.stream.detectors.camera.memory import SLOTS, Memory
from lpath_stream.stream.detectors.camera.motion import Motion
from lpath_stream.stream.detectors.camera.pieces import pack, unpack_into
from lpath_stream.stream.detectors.camera.rolling_calibration import RollingCalibration
from lpath_stream.stream.detectors.camera.summaries import (
    REGIONS,
    Array,
    Summaries,
    checksums_of,
    joined,
    luma_of,
    summary_of,
)
from lpath_stream.stream.rules import SETTLING_FRAMES, IncidentRules

LEARNING_FRAMES = 96
MOST_PIECES = 1 + SLOTS + BLOCKS
_PROBATION = 64  # frames
_RECOGNISED_WITHIN = 24  # frames
_BLANK_PEAK, _BLANK_RANGE, _DUSK = 10, 3, 60  # luma
_NO_DAWN = Reading(2, Finding("brightest_level", 0, "the picture has been black for over a day"))
_HAS_PICTURE = Reading(0, Finding("brightest_level", 0, "it has a picture"))
_FIRST_DAY = 2000  # frames at most; with more a day, a sunset is slow enough to be learned
_SLOW_MS, _DAY_MS = 30_000, 86_400_000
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
        ("has_drops", bool),  # they opened it, and it is still open
        ("time", "<i8"),  # of the last frame, in ms
        ("lit_at", "<i8"),  # the same of the last that was not black
    ]
)


class Camera:
    def __init__(self) -> None:
        self._counts = np.array((0, LEARNING_FRAMES, -2 * _PROBATION, 0, 0, False, False, False, 0, 0), _COUNTS)
        self._memory = Memory()
        self._motion = Motion()
        self._calibration = RollingCalibration()
        self._faults = FaultCounters()
        self._marks = Marks()
        self._loops = Loops()

    @property
    def open_kinds(self) -> tuple[str, ...]:
        return self._faults.open_kinds

    def observe(
        self,
        descriptor: Array,
        known: KnownCameras,
        rate: float,
        frozen_after: int = IncidentRules.frozen_after,
        time: int = 0,
    ) -> Observation:
        """`time` is the frame's own, in ms, if it has one."""
        frame = int(self._counts["frame"]) + 1
        summary = summary_of(descriptor, frame)
        if blank := self._unlearnable(summary):
            changes = self._faults.count({"exposure": blank}, is_video=False)
            return Observation(blank.level, rate / 2, True, (blank.finding,), is_learning=True, changes=changes)
        is_slow = self._advance(frame, summary, time)
        inheritance = self._inherit(known, summary)
        is_learning = bool(frame <= self._counts["learning_until"])
        is_normal = not self._faults.suspects_fault
        self._motion.follow(summary, checksums_of(descriptor), is_normal=is_normal, is_learning=is_learning)
        self._loops.follow(luma_of(descriptor), time)
        if is_learning:
            self._memory.trust_until(frame)
            self._memory.offer(summary, is_eager=True)
            changes = self._faults.count({"exposure": _HAS_PICTURE}, is_video=False)
            return Observation(score=0.0, p_value=1.0, is_ood=False, reasons=(), is_learning=True, changes=changes)

        past = self._past(summary, joined(self._memory.trusted(), inheritance), is_slow)
        readings, novelty, is_clear = examine(summary, luma_of(descriptor), past)
        if time - int(self._counts["lit_at"]) > _DAY_MS and not has_seen_a_night(past.trusted):
            readings["exposure"] = _NO_DAWN
        readings["frozen"] = self._freezing(frozen_after, time)
        changes = self._faults.count(readings, self._motion.is_video)
        for change in changes:
            if change.kind == "obstructed":
                self._note_obstruction(change, is_clear)
        if openings := [change.frames for change in changes if change.opens]:
            self._memory.drop_probation()
            self._calibration.forget(max(openings))
        self._learn(summary, frame)

        score, p_value, reasons = self._judge(readings, novelty, rate)
        is_ood = p_value <= rate
        return Observation(score, p_value, is_ood, reasons if is_ood else (), is_learning=False, changes=changes)

    def accept(self) -> tuple[Change, ...]:
        """Accepts the current view as normal, and returns the incidents that this closes."""
        frame, kinds = int(self._counts["frame"]), set(self.open_kinds)
        self._memory.trust_until(frame)
        if "frozen" in kinds:
            self._motion.accept_still_picture()
            self._loops.accept()
        self._marks.clear()
        self._counts["has_drops"] = self._counts["lit_at"] = 0
        # A black picture can join the remembered frames. Any other change, even one not yet seen, invalidates them.
        if not kinds or kinds - {"frozen", "exposure"}:
            self._memory.clear()
            self._counts["accepted_at"], self._counts["to_inherit"] = frame, 0
        if kinds != {"frozen"}:
            self._counts["learning_until"] = frame + SETTLING_FRAMES
        return self._faults.close_all(Finding("accepted", 1, "the present view was accepted as normal"))

    def changed_pieces(self) -> dict[int, bytes]:
        """Returns the header as piece 0, and each summary and block of fingerprints that has changed since."""
        slots, self._memory.changed_slots = self._memory.changed_slots, set()
        blocks, self._loops.changed_blocks = self._loops.changed_blocks, set()
        return self._pieces(sorted(slots), sorted(blocks))

    def all_pieces(self) -> dict[int, bytes]:
        return self._pieces(np.flatnonzero(self._memory.is_used).tolist(), self._loops.used_blocks)

    @classmethod
    def from_pieces(cls, pieces: Mapping[int, bytes]) -> Self:
        """Restores a camera from the newest piece of each number.

        It raises ValueError if one is missing, damaged or out of date.
        """
        camera = cls()
        memory = camera._memory
        checksum = memory.checksum()
        unpack_into(camera._header(checksum), pieces, 0)
        for slot in np.flatnonzero(memory.is_used).tolist():
            unpack_into([memory.summaries[slot : slot + 1]], pieces, slot + 1)
        for block in camera._loops.used_blocks:
            unpack_into([camera._loops.blocks[block]], pieces, 1 + SLOTS + block)
        if checksum != memory.checksum():
            raise ValueError("the camera's pieces do not belong together")
        return camera

    def _pieces(self, slots: list[int], blocks: Iterable[int]) -> dict[int, bytes]:
        pieces = {slot + 1: pack([self._memory.summaries[slot : slot + 1]]) for slot in slots}
        pieces |= {1 + SLOTS + block: pack([self._loops.blocks[block]]) for block in blocks}
        return pieces | {0: pack(self._header(self._memory.checksum()))}

    def _header(self, checksum: Array) -> list[Array]:
        states = [part.state for part in (self._motion, self._calibration, self._faults)]
        later = [self._faults.flickers, self._marks.state, self._loops.state]
        return [self._counts, self._memory.trusted_until, self._memory.is_used, *states, checksum, *later]

    def _advance(self, frame: int, summary: Summaries, time: int) -> bool:
        """Returns whether the frames come slowly by their clock."""
        counts, last_time = self._counts, int(self._counts["time"])
        counts["frame"], counts["time"] = frame, time
        if summary["peak"] > _BLANK_PEAK or not counts["lit_at"]:
            counts["lit_at"] = time
        return 0 < last_time < time - _SLOW_MS

    def _past(self, summary: Summaries, trusted: Summaries, is_slow: bool) -> Past:
        """Gathers what the checks need, and marks the summary if it is in new light."""
        counts, open_kinds, recent = self._counts, self.open_kinds, self._memory.in_new_light()
        was_light_new = bool(counts["is_light_new"]) and not open_kinds
        counts["is_light_new"] = summary["is_in_new_light"] = is_light_new(summary, trusted, was_light_new)
        return Past(
            trusted=trusted,
            recent=recent,
            is_stuck=self._motion.is_stuck,
            beside_cover=counts["beside_cover"] & ("obstructed" in open_kinds),
            marks=self._marks,
            has_drops=bool(counts["has_drops"]),
            is_quick=self._motion.may_be_video and not is_slow,
            may_be_frozen="frozen" in open_kinds or (self._motion.is_repeating and not self._motion.is_video),
            is_first_day=bool(counts["frame"] < _FIRST_DAY) and not has_seen_a_night(joined(trusted, recent)),
        )

    def _freezing(self, frozen_after: int, time: int) -> Reading:
        is_open = "frozen" in self.open_kinds
        if (freezing := self._motion.freezing(frozen_after, is_open)).level:
            return freezing
        return self._loops.reading(frozen_after, self._motion.is_video, is_open, time) or freezing

    def _note_obstruction(self, change: Change, is_clear: Array) -> None:
        self._counts["beside_cover"] = is_clear & (not is_clear.all())
        cause = change.reasons[0].statistic if change.opens else None
        self._counts["has_drops"] = cause == SOFTENED
        if cause in (SOFTENED, MARKED):  # rain pauses, and a web shows only in some lights
            self._faults.expect_returns("obstructed")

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
        self, readings: Mapping[str, Reading], novelty: Finding, rate: float
    ) -> tuple[float, float, tuple[Finding, ...]]:
        evidence = [reading for reading in readings.values() if reading.level >= HEALTHY]
        evidence.append(Reading(min(1.0, novelty.value), novelty))
        evidence.sort(key=lambda reading: -reading.level)
        score = min(100.0, evidence[0].level) + max(0.0, min(2.0, novelty.value))
        p_value = self._calibration.p_value(score, self._faults.suspects_fault)
        if not self.open_kinds:
            self._calibration.adapt(p_value <= rate, rate)
            if not self._faults.suspects_fault:
                self._calibration.remember(score)
        elif any(kind not in readings or readings[kind].level >= HEALTHY for kind in self.open_kinds):
            p_value = min(p_value, rate / 2)
        strong = [reading for reading in evidence if reading.level >= min(1.0, evidence[0].level)]
        return score, p_value, tuple(reading.finding for reading in strong[:_MAX_REASONS])

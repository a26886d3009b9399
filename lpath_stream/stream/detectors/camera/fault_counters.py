"""Debounces readings into incidents, with one counter for each kind of fault, so that none hides another."""

from collections.abc import Mapping

import numpy as np

from lpath_stream.stream.detectors.camera.findings import KINDS, Change, Finding, Reading

HEALTHY = 0.7  # between this level and 1 a frame counts for neither side
_FRAME = 4  # what one frame adds to a tally
# Frames to open, for stills and for video, in which the autofocus or a lorry takes a second or two to pass.
_TO_OPEN = {"obstructed": (9, 54), "drift": (27, 150), "frozen": (1, 1)}  # a frozen reading has waited already
_USUALLY_TO_OPEN = (9, 36)
_TO_CLOSE = (5, 10)
_REPAIRS = {
    "moved": "the view is back in place",
    "obstructed": "the view is clear again",
    "blurred": "the picture is sharp again",
    "colour": "the colours are normal again",
    "exposure": "the brightness is normal again",
    "frozen": "the picture is changing again",
    "drift": "the usual scene is back",
}
STATE = np.dtype([("is_open", bool), ("tally", "<i4"), ("frames", "<i8")])


class FaultCounters:
    """Keeps a tally for each kind.

    It counts towards opening while the incident is closed, and towards closing otherwise.
    """

    def __init__(self) -> None:
        self.state = np.zeros(len(KINDS), STATE)

    @property
    def open_kinds(self) -> tuple[str, ...]:
        return tuple(kind for kind, is_open in zip(KINDS, self.state["is_open"], strict=True) if is_open)

    @property
    def suspects_fault(self) -> bool:
        """Returns whether an incident is open, or a fault may be beginning."""
        return bool(self.state["is_open"].any() or self.state["tally"].max() >= 2 * _FRAME)

    def count(self, readings: Mapping[str, Reading], is_video: bool) -> tuple[Change, ...]:
        changes = []
        for index, (kind, (is_open, tally, frames)) in enumerate(zip(KINDS, self.state.tolist(), strict=True)):
            reading = readings.get(kind)
            if reading is None or HEALTHY <= reading.level < 1:
                tally -= 1
            elif (reading.level >= 1) != is_open:  # the frame speaks for a change
                tally += _FRAME
            else:
                tally -= 2 * _FRAME
            tally, frames = (tally, frames + 1) if tally > 0 else (0, 0)
            if reading and tally >= _FRAME * _frames_needed(kind, bool(is_open), is_video):
                finding = reading.finding
                if is_open:
                    finding = Finding(finding.statistic, finding.value, _REPAIRS[kind])
                elif kind == "frozen":
                    frames = int(finding.value)
                changes.append(Change(kind, not is_open, (finding,), frames))
                is_open, tally, frames = not is_open, 0, 0
            self.state[index] = is_open, tally, frames
        return tuple(changes)

    def close_all(self, reason: Finding) -> tuple[Change, ...]:
        closings = tuple(Change(kind, False, (reason,), 0) for kind in self.open_kinds)
        self.state[:] = 0
        return closings


def _frames_needed(kind: str, is_open: bool, is_video: bool) -> int:
    for_stills, for_video = _TO_CLOSE if is_open else _TO_OPEN.get(kind, _USUALLY_TO_OPEN)
    return for_video if is_video else for_stills

"""Debounces readings into incidents, with one counter for each kind of fault, so that none hides another."""

from collections.abc import Mapping

import numpy as np

from lpath_stream.stream.detectors.camera.findings import HEALTHY, KINDS, Change, Finding, Reading

_FRAME = 4  # what one frame adds to a tally
# Frames to open, for stills and for video, in which the autofocus or a lorry takes a second or two to pass.
_TO_OPEN = {"obstructed": (9, 54), "drift": (27, 150), "frozen": (1, 1)}  # a frozen reading has waited already
_USUALLY_TO_OPEN = (9, 36)
_TO_CLOSE, _TO_CLOSE_IF_FLICKERING = (5, 10), (13, 150)
_FLICKERS = 2  # returns of a fault, after which it is taken to come and go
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
FLICKER = np.dtype([("tally", "<i4"), ("returns", np.uint8), ("was_suspect", bool)])


class FaultCounters:
    """Keeps a tally for each kind.

    It counts towards opening while the incident is closed, and towards closing otherwise.
    """

    def __init__(self) -> None:
        self.state = np.zeros(len(KINDS), STATE)
        self.flickers = np.zeros(len(KINDS), FLICKER)

    @property
    def open_kinds(self) -> tuple[str, ...]:
        return tuple(kind for kind, is_open in zip(KINDS, self.state["is_open"], strict=True) if is_open)

    @property
    def suspects_fault(self) -> bool:
        """Returns whether an incident is open, or a fault may be beginning."""
        is_flickering = (self.flickers["returns"] >= _FLICKERS) & (self.flickers["tally"] >= 4 * _FRAME)
        return bool(self.state["is_open"].any() or self.state["tally"].max() >= 2 * _FRAME or is_flickering.any())

    def count(self, readings: Mapping[str, Reading], is_video: bool) -> tuple[Change, ...]:
        changes = []
        for index, (kind, (is_open, tally, frames)) in enumerate(zip(KINDS, self.state.tolist(), strict=True)):
            reading = readings.get(kind)
            is_suspect = None if reading is None or HEALTHY <= reading.level < 1 else reading.level >= 1
            step = round(_FRAME * reading.weight) if reading and not is_open else _FRAME
            if is_suspect is None:
                tally -= 1
            else:
                tally += step if is_suspect != is_open else -2 * _FRAME
            tally, frames = (tally, frames + 1) if tally > 0 else (0, 0)
            slow_tally, comes_and_goes = self._follow_flicker(index, is_suspect, bool(is_open), step)
            if is_open:
                is_due = tally >= _FRAME * (_TO_CLOSE_IF_FLICKERING if comes_and_goes else _TO_CLOSE)[is_video]
            else:
                needed = _FRAME * _TO_OPEN.get(kind, _USUALLY_TO_OPEN)[is_video]
                is_due = tally >= needed or (comes_and_goes and slow_tally >= needed)
            if reading and is_due:
                finding = reading.finding
                if is_open:
                    finding = Finding(finding.statistic, finding.value, _REPAIRS[kind])
                    self.flickers[index] = 0
                elif kind == "frozen":
                    frames = int(finding.value)
                changes.append(Change(kind, not is_open, (finding,), max(frames, 1)))
                is_open, tally, frames = not is_open, 0, 0
            self.state[index] = is_open, tally, frames
        return tuple(changes)

    def expect_returns(self, kind: str) -> None:
        """Takes the open fault to come and go."""
        self.flickers["returns"][KINDS.index(kind)] = _FLICKERS

    def _follow_flicker(self, index: int, is_suspect: bool | None, is_open: bool, step: int) -> tuple[int, bool]:
        """Keeps a tally that rises if a quarter of the frames are suspect, and counts how often the fault is back."""
        tally, returns, was_suspect = self.flickers[index].item()
        if not (tally or is_suspect or is_open):
            return 0, False
        if is_suspect is not None:
            returns = min(_FLICKERS, returns + (is_suspect and not was_suspect and (tally > 0 or is_open)))
            was_suspect = is_suspect
        tally = 0 if is_open else max(0, tally + (step - 1 if is_suspect else -1))
        self.flickers[index] = (tally, returns, was_suspect) if tally or is_open else 0
        return tally, returns >= _FLICKERS

    def close_all(self, reason: Finding) -> tuple[Change, ...]:
        closings = tuple(Change(kind, False, (reason,), 0) for kind in self.open_kinds)
        self.state[:] = self.flickers[:] = 0
        return closings

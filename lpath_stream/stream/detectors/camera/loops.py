"""Tells a feed that plays the same stretch again and again, also when it is encoded anew each time.

Each frame leaves a fingerprint: a few random projections of its luma, whose distance follows that of the frames. In a
loop, the nearest earlier fingerprint is always the same number of frames back.
"""

import hashlib

import numpy as np

from lpath_stream.common.wording import count, duration
from lpath_stream.inputs.descriptors import HEIGHT, WIDTH
from lpath_stream.stream.detectors.camera.findings import Finding, Reading
from lpath_stream.stream.detectors.camera.summaries import Array, upper_median

BLOCKS, _BLOCK = 58, 32  # a minute of video, in blocks so that a frame rewrites little state
_LENGTH, _CAPTION = 12, 5  # bytes; and rows at the top and the bottom, where a clock may run on
_PIXELS = slice(_CAPTION * WIDTH, (HEIGHT - _CAPTION) * WIDTH)
_BITS = np.frombuffer(hashlib.shake_128(b"loops").digest(_LENGTH * (_PIXELS.stop - _PIXELS.start) // 8), np.uint8)
_SIGNS = 2 * np.unpackbits(_BITS).reshape(_LENGTH, -1).astype(np.float32) - 1
_STEP = 8
_ONE_LEVEL = _SIGNS.size // _STEP**2  # the distance of two frames that differ by one level, RMS
_CODEC_NOISE = 6 * _ONE_LEVEL
_RECENT, _MOST_DOUBT = 8, 24
_SURE_AFTER = (30, 150)  # frames of stills, and of video: a producer's retry is shorter
_EVIDENCE = 20  # frames
_SEAM = 3  # times the usual distance from one frame to the next
_LEAST_GAP_MS = 10  # frames that come faster have the times of their sending
STATE = np.dtype(
    [
        ("count", "<i8"),
        ("lag", "<i4"),
        ("repeated", "<i8"),  # frames since that lag began
        ("began_at", "<i8"),  # in ms
        ("doubt", "<i4"),
        ("is_exact", bool),
    ]
)


class Loops:
    def __init__(self) -> None:
        self.state = np.zeros((), STATE)
        self.blocks = np.zeros((BLOCKS, _BLOCK, _LENGTH), np.int8)
        self.changed_blocks: set[int] = set()

    @property
    def used_blocks(self) -> range:
        return range(min(BLOCKS, -(-int(self.state["count"]) // _BLOCK)))

    def accept(self) -> None:
        """Stops this loop from counting until it has ended."""
        self.state["repeated"] = -(2**62)

    def follow(self, luma: Array, time: int) -> None:
        fingerprint = ((_SIGNS @ luma[_PIXELS].astype(np.float32)).astype(np.int32) // _STEP).astype(np.int8)
        distances = _distances(self._latest(), fingerprint)
        place = int(self.state["count"]) % (BLOCKS * _BLOCK)
        self.blocks[divmod(place, _BLOCK)] = fingerprint
        self.changed_blocks.add(place // _BLOCK)
        self.state["count"] += 1
        if len(distances) > 1 and distances[0]:  # a frame that comes twice says nothing
            self._count(distances, time)

    def reading(self, frozen_after: int, is_video: bool, is_open: bool, time: int) -> Reading | None:
        _, lag, repeated, began_at, _, is_exact = self.state.item()
        if not frozen_after or repeated < max(frozen_after, min(lag + 5, _SURE_AFTER[is_video])):
            return None
        if not (is_exact or is_open or self._is_recording(lag, is_video)):
            return None
        gap = (time - began_at) / (repeated - 1 or 1)
        length = count(lag, "frame") if gap < _LEAST_GAP_MS or lag * gap < 1000 else duration(lag * gap / 1000)
        return Reading(2, Finding("frames_repeated", repeated, f"the picture is repeating its last {length}"))

    def _count(self, distances: Array, time: int) -> None:
        """`distances` are to the frames before, newest first."""
        frames, lag, repeated, began_at, doubt, is_exact = self.state.item()
        allowed = 0 if (is_exact and abs(repeated) > _RECENT) or not distances.min() else _CODEC_NOISE
        if 0 < lag <= len(distances) and distances[lag - 1] <= allowed:
            if _is_repeat(distances, lag):  # while nothing moves, a match proves nothing
                repeated, doubt = repeated + 1, max(0, doubt - 1)
            is_exact = is_exact and not distances[lag - 1]
        elif lag and doubt + 2 < min(_MOST_DOUBT, abs(repeated)):
            doubt += 2
        else:
            lag = int((distances[1:] <= 1.5 * distances[1:].min()).argmax()) + 2  # the shortest of those that fit
            repeated = int(_is_repeat(distances, lag))
            lag, began_at, doubt, is_exact = lag * repeated, time, 0, not distances[lag - 1]
        self.state[...] = frames, lag, repeated, began_at, doubt, is_exact

    def _is_recording(self, lag: int, is_video: bool) -> bool:
        """Tells a loop that was encoded anew from a real movement that repeats.

        Unlike a blinking light, it changes at most frames. Unlike a fan or a conveyor, it jumps where it starts again.
        """
        latest = self._latest()[: lag + _EVIDENCE]
        steps, echoes = _distances(latest[1:], latest[:-1]), _distances(latest[lag:], latest[:-lag])
        usual = int(upper_median(steps[steps > 0])) if steps.any() else 0
        return bool(usual > 2 * upper_median(echoes) and (steps.max() > _SEAM * usual or not is_video))

    def _latest(self) -> Array:
        """Returns the fingerprints, newest first."""
        ring, frames = self.blocks.reshape(-1, _LENGTH), int(self.state["count"])
        place = frames % len(ring)
        return np.concatenate([ring[place:frames], ring[:place]])[::-1]


def _is_repeat(distances: Array, lag: int) -> bool:
    """Returns whether the frame is the one `lag` back, and clearly not one of the few just before."""
    recent = distances[: min(lag - 1, _RECENT)].max()
    return bool(distances[lag - 1] <= _CODEC_NOISE and recent > 2 * distances[lag - 1] + _LENGTH)


def _distances(fingerprints: Array, others: Array) -> Array:
    gaps = (fingerprints - others).astype(np.float32)  # the bytes wrap around, which keeps a small gap right
    return np.array(np.square(gaps, out=gaps) @ np.ones(_LENGTH, np.float32))

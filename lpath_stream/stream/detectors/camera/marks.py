"""Follows which pixels of the edge map have stayed unlike the camera's past, frame after frame."""

import numpy as np

from lpath_stream.inputs.descriptors import HEIGHT, WIDTH
from lpath_stream.stream.detectors.camera.summaries import Array

_MARGIN = 8  # of an edge map, beyond the range of the nearest remembered frames
_JUMPED, _STAYED = 2, 4  # from one frame to the next, in steps of 8
# A count begins with a jump, and then rises with each frame that stays unusual and falls with any other.
_BEGUN, _MARKED, _MOST = 5, 11, 14
_GONE = 6  # when under one in so many marks is still there, their cause has gone


class Marks:
    """A mark comes all at once and then stays. Shadows and clouds come gradually, or move on."""

    def __init__(self) -> None:
        # Each byte has a count of frames in its high half and the last edge in its low, since each batch writes it.
        self.state = np.zeros(HEIGHT * WIDTH, np.uint8)

    def clear(self) -> None:
        self.state &= 15

    def follow(self, edges: Array, nearest: Array) -> Array:
        """Returns which pixels are marked. `nearest` holds the edge maps that this frame should resemble."""
        low, high = _range_without_extremes(nearest)
        is_unusual = (edges < low - _MARGIN) | (edges > high + _MARGIN)
        counts, last, coarse = (self.state >> 4).view(np.int8), (self.state << 4).view(np.int8) >> 4, edges >> 3
        change = np.abs(coarse - last)
        steps = np.where(is_unusual & (change <= _STAYED), np.int8(1), np.int8(-1))
        begun = (is_unusual & (change >= _JUMPED)) * np.int8(_BEGUN)
        counts = np.where(counts > 0, np.minimum(np.maximum(counts + steps, begun), _MOST), begun)
        self.state[:] = counts.view(np.uint8) << 4 | coarse.view(np.uint8) & 15
        is_marked = counts >= _MARKED
        if _GONE * np.count_nonzero(is_marked & is_unusual) < np.count_nonzero(is_marked):
            self.state[is_marked] &= 15
            is_marked[:] = False
        return np.array(is_marked)


def _range_without_extremes(maps: Array) -> tuple[Array, Array]:
    """Returns each pixel's second lowest and second highest value, far quicker than sorting would."""
    if len(maps) < 4:
        return maps.min(axis=0), maps.max(axis=0)
    lows, highs = np.minimum.accumulate(maps[:-1]), np.maximum.accumulate(maps[:-1])
    return np.maximum(lows, maps[1:]).min(axis=0), np.minimum(highs, maps[1:]).max(axis=0)

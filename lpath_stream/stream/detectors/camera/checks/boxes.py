"""Every rectangle of regions, in which to look for what lies together."""

from itertools import combinations, product

import numpy as np

from lpath_stream.inputs.descriptors import COLUMNS, ROWS
from lpath_stream.stream.detectors.camera.summaries import REGIONS, Array

_ROW, _COLUMN = np.divmod(np.arange(REGIONS), COLUMNS)


def _box(top: int, bottom: int, left: int, right: int) -> Array:
    return np.array((top <= _ROW) & (bottom > _ROW) & (left <= _COLUMN) & (right > _COLUMN))


_SPANS = product(combinations(range(ROWS + 1), 2), combinations(range(COLUMNS + 1), 2))
_BOXES = np.array([_box(*rows, *columns) for rows, columns in _SPANS], np.float32)
_AREAS = _BOXES.sum(axis=1)
_HALVES = _BOXES[(_AREAS <= REGIONS // 2) & (_AREAS >= REGIONS // 3)]


def best_box(votes: Array) -> Array:
    """Returns the smallest of the boxes whose regions have the most votes."""
    return np.array(_BOXES[(64 * (_BOXES @ votes.astype(np.float32)) - _AREAS).argmax()] > 0)


def outside_densest_half(regions: Array) -> tuple[int, Array]:
    """Returns how many of these regions no box of half the view can hold, and what lies outside the best box."""
    is_outside = _HALVES[(_HALVES @ regions.astype(np.float32)).argmax()] == 0
    return int((regions & is_outside).sum()), is_outside


def widened(box: Array) -> Array:
    return _box(_ROW[box].min() - 1, _ROW[box].max() + 2, _COLUMN[box].min() - 1, _COLUMN[box].max() + 2)


def words_for(covered: Array) -> str:
    share = covered.sum() / REGIONS
    if share > 0.7:
        return "most of the view is covered or dirty"
    sides = []
    for places, size, names in ((_ROW, ROWS, ("upper", "lower")), (_COLUMN, COLUMNS, ("left", "right"))):
        off_centre = int(places[covered].min() + places[covered].max()) - (size - 1)
        if abs(off_centre) >= 2:
            sides.append(names[1] if off_centre > 0 else names[0])
    return f"the {' '.join(sides) or 'middle'} {'half' if share > 0.4 else 'part'} of the view is covered or dirty"

"""Finds the part of the view that is covered or dirty."""

from itertools import combinations, product

import numpy as np

from lpath_stream.inputs.descriptors import COLUMNS, ROWS, STEPS_AN_OCTAVE
from lpath_stream.stream.detectors.camera.checks.comparison import Comparison
from lpath_stream.stream.detectors.camera.findings import Finding, Reading
from lpath_stream.stream.detectors.camera.sketches import COARSE, LOG, REGIONS, Array, middle

_LOST_LIKENESS = 0.3
_LEAST_SHARE, _FEWEST_REGIONS = 0.25, 4  # lost, of the regions that can be judged
_FADED, _FLAT, _PLAIN = 28, 24, 44  # steps of coarse detail: lost, and left
_STRANGE, _SAME_LIGHT, _SIMILAR_LIGHT = 45, 10, 18  # LOG steps
_ROW, _COLUMN = np.divmod(np.arange(REGIONS), COLUMNS)


def _box(top: int, bottom: int, left: int, right: int) -> Array:
    return np.array((top <= _ROW) & (bottom > _ROW) & (left <= _COLUMN) & (right > _COLUMN))


_SPANS = product(combinations(range(ROWS + 1), 2), combinations(range(COLUMNS + 1), 2))
_BOXES = np.array([_box(*rows, *columns) for rows, columns in _SPANS], np.float32)
_AREAS = _BOXES.sum(axis=1)


def cover_reading(comparison: Comparison, is_stuck: Array) -> tuple[Reading | None, Array]:
    """The reading, and the regions on which the other tests can still be made."""
    in_view, is_firm, is_kept = comparison.in_view, comparison.is_firm, comparison.is_kept
    is_faded = (comparison.fading > _FADED) & comparison.has_detail & comparison.is_lasting
    is_strange = _is_strange(comparison, is_stuck)
    is_lost = in_view & ~is_kept & (is_faded | is_strange | (is_firm & (comparison.likeness < _LOST_LIKENESS)))
    judged = int((is_firm | is_lost).sum())
    if judged < _FEWEST_REGIONS - 1:
        return None, in_view
    votes = _BOXES @ (2 * is_lost.astype(np.float32) - 3 * is_kept)
    box = _BOXES[(64 * votes - _AREAS).argmax()] > 0  # the smallest of the best
    lost, rest = int((is_lost & box).sum()), in_view & ~box
    level = min(lost / judged / _LEAST_SHARE, lost / _FEWEST_REGIONS)
    reading = Reading(level, Finding("share_covered", float(box.sum() / REGIONS), _words(box)))
    if level < 1:
        return reading, in_view
    if _is_all_covered(comparison, is_lost):
        return Reading(level, Finding("share_covered", 1, "the whole view is covered")), np.zeros(REGIONS, bool)
    if rest.sum() < ROWS:
        return None, in_view

    # Dusk and fog hide things too, but they change the light on the rest, and leave no clear border.
    gap, strays, kept = comparison.light_gap(rest), (is_lost & rest).sum(), (is_kept & rest).sum()
    is_blank = is_faded | (is_strange & (comparison.sketch["detail"][COARSE] < _PLAIN))
    if 3 * (is_blank & is_lost & box).sum() >= lost:
        is_covered = gap <= _SIMILAR_LIGHT and strays <= max(1, kept / 2, lost / 3)
    else:  # lamps and shadows put new edges in place of the usual ones, just as a patterned cover does
        is_covered = gap <= _SAME_LIGHT and strays <= max(1, kept / 2) and not comparison.is_young
    if not is_covered:
        return None, in_view
    around = _box(_ROW[box].min() - 1, _ROW[box].max() + 2, _COLUMN[box].min() - 1, _COLUMN[box].max() + 2)
    return reading, rest & (is_kept | ~around)


def _is_all_covered(comparison: Comparison, is_lost: Array) -> bool:
    sketch, is_firm = comparison.sketch, comparison.is_firm
    if comparison.is_kept.sum() > 1:
        return False
    if np.sort(sketch["detail"][COARSE])[-COLUMNS] < _FLAT:  # a caption may still show
        return bool(sketch["peak"] < 2 * int(sketch["trough"]))
    # What lies on the lens is out of focus.
    is_soft = comparison.has_detail.any() and middle(comparison.softening[comparison.has_detail]) > STEPS_AN_OCTAVE
    return bool(is_soft and (is_lost & is_firm).sum() > 0.7 * is_firm.sum())


def _is_strange(comparison: Comparison, is_stuck: Array) -> Array:
    """Where there are no edges to lose, as in the sky, a cover shows by its level, or by not following the light."""
    sketch, usual = comparison.sketch, comparison.neighbours["light"]
    light = sketch["light"].astype(np.int32)
    offsets = (light - middle(usual.T))[comparison.is_kept]
    relit = light - (middle(offsets) if len(offsets) >= COLUMNS else 0)
    is_strange = np.maximum(light, relit) + _STRANGE < usual.min(axis=0)
    is_strange |= np.minimum(light, relit) - _STRANGE > usual.max(axis=0)
    # A night sky and a burnt-out one hold their level too, and so does a mask that has always been there.
    is_stuck = is_stuck & (light > LOG[24]) & (light < LOG[240]) & (sketch["detail"][COARSE] < _FLAT)
    if is_stuck.any():
        gaps = np.abs(comparison.remembered["colour"].astype(np.int16) - sketch["colour"]).sum(axis=-1)
        is_strange |= is_stuck & ((gaps <= 6).sum(axis=0) < 4)
    return np.array(is_strange)


def _words(box: Array) -> str:
    share = box.sum() / REGIONS
    if share > 0.7:
        return "most of the view is covered or dirty"
    sides = []
    for places, size, names in ((_ROW[box], ROWS, ("upper", "lower")), (_COLUMN[box], COLUMNS, ("left", "right"))):
        off_centre = int(places.min() + places.max()) - (size - 1)
        if abs(off_centre) >= 2:
            sides.append(names[off_centre > 0])
    return f"the {' '.join(sides) or 'middle'} {'half' if share > 0.4 else 'part'} of the view is covered or dirty"

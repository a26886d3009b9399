"""Finds the part of the view that is covered or dirty."""

from itertools import combinations, product

import numpy as np

from lpath_stream.inputs.descriptors import COLUMNS, ROWS, STEPS_AN_OCTAVE
from lpath_stream.stream.detectors.camera.checks.comparison import Comparison
from lpath_stream.stream.detectors.camera.findings import Finding, Reading
from lpath_stream.stream.detectors.camera.summaries import COARSE, LOG, REGIONS, Array, upper_median

_LOST_SIMILARITY = 0.3
_LEAST_SHARE, _FEWEST_REGIONS = 0.25, 4  # lost, of the regions that can be judged
_FADED, _FLAT, _PLAIN = 28, 24, 44  # steps of coarse detail: lost, and left
_WRONG_LEVEL, _SAME_LIGHT, _SIMILAR_LIGHT = 45, 10, 18  # LOG steps
_ROW, _COLUMN = np.divmod(np.arange(REGIONS), COLUMNS)


def _box(top: int, bottom: int, left: int, right: int) -> Array:
    return np.array((top <= _ROW) & (bottom > _ROW) & (left <= _COLUMN) & (right > _COLUMN))


_SPANS = product(combinations(range(ROWS + 1), 2), combinations(range(COLUMNS + 1), 2))
_BOXES = np.array([_box(*rows, *columns) for rows, columns in _SPANS], np.float32)
_AREAS = _BOXES.sum(axis=1)


def cover_reading(comparison: Comparison, is_stuck: Array) -> tuple[Reading | None, Array]:
    """Returns the reading, and the regions on which the other checks can still be made."""
    in_view, is_stable, is_matched = comparison.in_view, comparison.is_stable, comparison.is_matched
    is_faded = (comparison.fading > _FADED) & comparison.has_detail & comparison.is_persistent
    has_wrong_level = _has_wrong_level(comparison, is_stuck)
    is_lost = (
        in_view & ~is_matched & (is_faded | has_wrong_level | (is_stable & (comparison.similarity < _LOST_SIMILARITY)))
    )
    judged = int((is_stable | is_lost).sum())
    if judged < _FEWEST_REGIONS - 1:
        return None, in_view
    votes = _BOXES @ (np.where(is_lost, 2.0, 0.0) - np.where(is_matched, 3.0, 0.0))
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
    gap = comparison.light_gap(rest)
    lost_outside, matched_outside = (is_lost & rest).sum(), (is_matched & rest).sum()
    is_blank = is_faded | (has_wrong_level & (comparison.summary["detail"][COARSE] < _PLAIN))
    if 3 * (is_blank & is_lost & box).sum() >= lost:
        is_covered = gap <= _SIMILAR_LIGHT and lost_outside <= max(1, matched_outside / 2, lost / 3)
    else:  # lamps and shadows put new edges in place of the usual ones, just as a patterned cover does
        is_covered = (
            gap <= _SAME_LIGHT and lost_outside <= max(1, matched_outside / 2) and not comparison.has_short_history
        )
    if not is_covered:
        return None, in_view
    around = _box(_ROW[box].min() - 1, _ROW[box].max() + 2, _COLUMN[box].min() - 1, _COLUMN[box].max() + 2)
    return reading, rest & (is_matched | ~around)


def _is_all_covered(comparison: Comparison, is_lost: Array) -> bool:
    summary, is_stable = comparison.summary, comparison.is_stable
    if comparison.is_matched.sum() > 1:
        return False
    if np.sort(summary["detail"][COARSE])[-COLUMNS] < _FLAT:  # a caption may still show
        return bool(summary["peak"] < 2 * int(summary["trough"]))
    # What lies on the lens is out of focus.
    is_soft = (
        comparison.has_detail.any() and upper_median(comparison.softening[comparison.has_detail]) > STEPS_AN_OCTAVE
    )
    return bool(is_soft and (is_lost & is_stable).sum() > 0.7 * is_stable.sum())


def _has_wrong_level(comparison: Comparison, is_stuck: Array) -> Array:
    """Returns the regions whose brightness is far from usual, or doesn't follow the light.

    That is how a cover shows where there are no edges to lose, as in the sky.
    """
    summary, usual = comparison.summary, comparison.neighbours["light"]
    light = summary["light"].astype(np.int32)
    offsets = (light - upper_median(usual.T))[comparison.is_matched]
    relit = light - (upper_median(offsets) if len(offsets) >= COLUMNS else 0)
    has_wrong_level = np.maximum(light, relit) + _WRONG_LEVEL < usual.min(axis=0)
    has_wrong_level |= np.minimum(light, relit) - _WRONG_LEVEL > usual.max(axis=0)
    # A night sky and a burnt-out one hold their level too, and so does a mask that has always been there.
    is_stuck = is_stuck & (light > LOG[24]) & (light < LOG[240]) & (summary["detail"][COARSE] < _FLAT)
    if is_stuck.any():
        gaps = np.abs(comparison.remembered["colour"].astype(np.int16) - summary["colour"]).sum(axis=-1)
        has_wrong_level |= is_stuck & ((gaps <= 6).sum(axis=0) < 4)
    return np.array(has_wrong_level)


def _words(box: Array) -> str:
    share = box.sum() / REGIONS
    if share > 0.7:
        return "most of the view is covered or dirty"
    sides = []
    for places, size, names in ((_ROW[box], ROWS, ("upper", "lower")), (_COLUMN[box], COLUMNS, ("left", "right"))):
        off_centre = int(places.min() + places.max()) - (size - 1)
        if abs(off_centre) >= 2:
            sides.append(names[1] if off_centre > 0 else names[0])
    return f"the {' '.join(sides) or 'middle'} {'half' if share > 0.4 else 'part'} of the view is covered or dirty"

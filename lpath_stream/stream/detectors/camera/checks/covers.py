"""Finds the part of the view that is covered or dirty."""

import numpy as np

from lpath_stream.inputs.descriptors import COLUMNS, ROWS, STEPS_AN_OCTAVE
from lpath_stream.stream.detectors.camera.checks.boxes import best_box, widened, words_for
from lpath_stream.stream.detectors.camera.checks.comparison import Comparison
from lpath_stream.stream.detectors.camera.findings import Finding, Reading
from lpath_stream.stream.detectors.camera.summaries import COARSE, LOG, REGIONS, Array, by_region, upper_median

_LOST_SIMILARITY = 0.3
_LEAST_SHARE, _FEWEST_REGIONS = 0.25, 4  # lost, of the regions that can be judged
_FADED, _FLAT, _PLAIN = 28, 24, 44  # steps of coarse detail: lost, and left
_WRONG_LEVEL, _SAME_LIGHT, _SIMILAR_LIGHT = 45, 10, 18  # LOG steps
_UNLIT, _FAINTLY_THERE = LOG[40], 0.2  # and a correlation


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
    box = best_box(2 * is_lost - 3 * is_matched)
    lost, rest = int((is_lost & box).sum()), in_view & ~box
    level = min(lost / judged / _LEAST_SHARE, lost / _FEWEST_REGIONS)
    reading = Reading(level, Finding("share_covered", float(box.sum() / REGIONS), words_for(box)))
    if level < 1:
        return reading, in_view
    if _is_all_covered(comparison, is_lost):
        return Reading(level, Finding("share_covered", 1, "the whole view is covered")), np.zeros(REGIONS, bool)
    if _is_only_unlit(comparison, box):
        return Reading(0, reading.finding), in_view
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
    return reading, rest & (is_matched | ~widened(box))


def _is_only_unlit(comparison: Comparison, box: Array) -> bool:
    """Where the lamps have stayed off, the usual edges are still faintly there. Under a cover none are."""
    if upper_median(comparison.summary["light"][box]) > _UNLIT:
        return False
    edges, usual = comparison.summary["edges"].astype(np.int32), comparison.usual_edges
    shared, ours, theirs = by_region(np.array([edges * usual, edges * edges, usual * usual]))[:, box]
    return bool(upper_median(shared / np.sqrt(ours * theirs + 1.0)) > _FAINTLY_THERE)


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
    return np.array(has_wrong_level | held_regions(comparison, is_stuck))


def held_regions(comparison: Comparison, is_stuck: Array) -> Array:
    """Returns the plain regions that have begun to keep their colour while the light changes."""
    summary = comparison.summary
    # A night sky and a burnt-out one hold their level too, and so does a mask that has always been there.
    is_held = is_stuck & (summary["light"] > LOG[24]) & (summary["light"] < LOG[240])
    is_held &= summary["detail"][COARSE] < _FLAT
    if is_held.any():
        gaps = np.abs(comparison.remembered["colour"].astype(np.int16) - summary["colour"]).sum(axis=-1)
        is_held &= (gaps <= 6).sum(axis=0) < 4
    return np.array(is_held)

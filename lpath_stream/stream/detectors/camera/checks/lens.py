"""Finds what lies on the lens, and is too small or too scattered for `covers`: drops, dirt, a web, a small cover.

People, vehicles and lamps also leave part of a view unlike itself. But they do so in one place, and with sharp detail.
"""

from collections.abc import Mapping

import numpy as np
from scipy import ndimage

from lpath_stream.inputs.descriptors import HEIGHT, WIDTH
from lpath_stream.stream.detectors.camera.checks.boxes import outside_densest_half, words_for
from lpath_stream.stream.detectors.camera.checks.comparison import Comparison
from lpath_stream.stream.detectors.camera.checks.covers import held_regions
from lpath_stream.stream.detectors.camera.checks.past import Past
from lpath_stream.stream.detectors.camera.checks.poses import has_crept
from lpath_stream.stream.detectors.camera.findings import HEALTHY, Finding, Reading
from lpath_stream.stream.detectors.camera.summaries import COARSE, LOG, REGIONS, Array, by_region

SOFTENED, MARKED = "share_softened", "share_marked"
_ON_THE_LENS = "there are drops or dirt on the lens"
_LOST_FINE, _LOST_MEDIUM, _HAZE = 8, 6, 8  # steps of detail
_HAD_DETAIL = 30
_BEGIN_SOFTENED, _STILL_SOFTENED = 12, 5  # regions
_SOFTENED_APART = 3  # of them, outside any half of the view
_MARKS_A_REGION, _MARKED_APART = 3, 4
_YOUNG, _APART_IF_YOUNG = 160, 7  # frames: after one day, the next day's shadows may be new
_LEAST_SHARE_APART = 0.1  # of the marks
_PLAINLY_DIRT = 1.5
_FLAT = 3  # LOG steps of curvature
_LEAST_FLAT, FEWEST_MARKS = 50, 15  # pixels; a cover over a tenth of the view has 170, with its soft border
_MARKED_BORDER, _FEWEST_HELD = 0.17, 2
_ABOVE_NIGHT_SKY = LOG[80]
_SIMILAR_LIGHT, _NOISIER = 15, 0.75  # LOG steps, and octaves
_EXPLAINS_MARKS = {"blurred": 1, "colour": 1, "exposure": HEALTHY}  # levels


def lens_reading(
    whole: Comparison, luma: Array, is_marked: Array, others: Mapping[str, Reading], past: Past
) -> Reading | None:
    """`others` are the frame's readings so far. Where something else may explain the marks, it gives no opinion."""
    is_held = held_regions(whole, past.is_stuck) & (whole.summary["light"] > _ABOVE_NIGHT_SKY)
    frames = whole.remembered["frame"]
    needed = _APART_IF_YOUNG if frames.max() - frames.min() < _YOUNG and not past.is_quick else _MARKED_APART
    drops, dirt = _drops(whole, past.has_drops), _dirt(is_marked, needed)
    cover = _small_cover(luma, is_marked, is_held)
    reading = max(drops, dirt, cover or dirt, key=lambda reading: reading.level)
    if reading.level < HEALTHY:
        return None
    is_explained = whole.has_short_history or past.may_be_frozen or ("moved" in others and others["moved"].level >= 1)
    if reading is not cover and not is_explained:  # a change of the whole picture leaves marks everywhere too
        is_explained = (
            any(kind in others and others[kind].level >= least for kind, least in _EXPLAINS_MARKS.items())
            or whole.light_gap(whole.in_view) > _SIMILAR_LIGHT
            or whole.noise_gained(whole.in_view) > _NOISIER
            or (reading is dirt and has_crept(whole.summary["edges"], whole.usual_edges))
        )
    if is_explained:
        return Reading(HEALTHY, reading.finding)
    return dirt if reading is cover and dirt.level >= _PLAINLY_DIRT else reading  # spots enclose plain patches too


def _drops(comparison: Comparison, is_open: bool) -> Reading:
    """Drops come and go, but each blurs what is behind it. Haze takes coarse detail too, and spares what is near."""
    detail, theirs = comparison.summary["detail"].astype(np.int32), comparison.neighbours["detail"].astype(np.int32)
    fine, medium, coarse = theirs.min(axis=0) - detail
    softening = (theirs[:, 0] - theirs[:, COARSE]).min(axis=0) - (detail[0] - detail[COARSE])
    is_soft = (fine >= _LOST_FINE) & (medium >= _LOST_MEDIUM) & (coarse >= 0) & (softening >= -_HAZE)
    is_soft &= theirs[:, 0].max(axis=0) >= _HAD_DETAIL
    count = int(is_soft.sum())
    level = count / (_STILL_SOFTENED if is_open else _BEGIN_SOFTENED)
    if level >= 0.5 and not is_open:
        level = min(level, outside_densest_half(is_soft)[0] / _SOFTENED_APART)
    return Reading(level, Finding(SOFTENED, count / REGIONS, _ON_THE_LENS), weight=1.5)


def _dirt(is_marked: Array, needed: int) -> Reading:
    level, marks = 0.0, by_region(is_marked)
    if (is_dirty := marks >= _MARKS_A_REGION).sum() > _MARKED_APART:
        count, is_apart = outside_densest_half(is_dirty)
        level = min(count / needed, marks[is_apart].sum() / marks.sum() / _LEAST_SHARE_APART)
    return Reading(float(level), Finding(MARKED, float(is_dirty.mean()), _ON_THE_LENS))


def _small_cover(luma: Array, is_marked: Array, is_held: Array) -> Reading | None:
    """Looks for a patch without any detail, whose border has stayed new, or whose regions ignore the light."""
    if is_held.sum() >= _FEWEST_HELD:
        return Reading(1, Finding("share_covered", float(is_held.mean()), words_for(is_held)))
    if is_marked.sum() < FEWEST_MARKS:
        return None
    levels = np.pad(LOG[luma].reshape(HEIGHT, WIDTH), 1, "edge")
    twice = 2 * levels[1:-1, 1:-1]
    curvature = np.abs(twice - levels[:-2, 1:-1] - levels[2:, 1:-1]) + np.abs(
        twice - levels[1:-1, :-2] - levels[1:-1, 2:]
    )
    patches, _ = ndimage.label(ndimage.binary_erosion(curvature <= _FLAT, border_value=1))
    readings = []
    for number in np.flatnonzero(np.bincount(patches.ravel())[1:] >= _LEAST_FLAT) + 1:
        inner, outer = (ndimage.maximum_filter(patches == number, size).ravel() for size in (3, 9))
        border = outer & ~inner
        level = float((border & is_marked).sum() / max(border.sum(), 1) / _MARKED_BORDER)
        regions = 4 * by_region(inner) >= inner.size // REGIONS
        if regions.any():
            readings.append(Reading(level, Finding("share_covered", float(inner.mean()), words_for(regions))))
    return max(readings, key=lambda reading: reading.level, default=None)

"""Detects colour casts, swapped channels and pictures that are stuck in grey."""

import numpy as np

from lpath_stream.stream.detectors.camera.checks.comparison import Comparison
from lpath_stream.stream.detectors.camera.findings import Finding, Reading
from lpath_stream.stream.detectors.camera.summaries import LOG, Array, is_grey, upper_median

# In LOG steps. Daylight and lamps range widely from blue to orange, and hardly at all from green to pink.
_WARMTH, _TINT = 15, 4.5
_SAME_LIGHT = 10
_FIRST_SUNSET = 2.5  # times as much is allowed
_COLOURED = 5  # levels between a region's channels
_FEWEST_REGIONS = 8
# For each order of the channels, the distance from which it is worth trying.
_SWAPS = {
    (2, 1, 0): (0.2, "the red and blue"),
    (1, 0, 2): (0.6, "the red and green"),
    (0, 2, 1): (0.6, "the green and blue"),
    (1, 2, 0): (0.6, "the colour"),
    (2, 0, 1): (0.6, "the colour"),
}


def colour_reading(comparison: Comparison, regions: Array, has_moved: bool, is_first_day: bool) -> Reading | None:
    count = int(regions.sum())
    if count < _FEWEST_REGIONS:
        return None
    colours, gap = comparison.summary["colour"][regions], comparison.light_gap(regions)
    if is_grey(colours):
        return _grey(comparison, regions) if gap <= _SAME_LIGHT else None
    usual = _hues(comparison.remembered["colour"][:, regions])
    shifts = _hues(colours)[:, None] - usual  # (2, remembered, regions)
    distances = _distances(np.abs(shifts).sum(axis=-1) / count)
    # A cast pushes every region the same way. Things that pass, and a shifted view, do not.
    common = upper_median(shifts)
    casts = _distances(np.abs(common))
    if not has_moved:
        casts = np.minimum(distances, 2.5 * casts)
    allowed = max(_FIRST_SUNSET if is_first_day else 1, 2 if comparison.has_short_history else 1)
    allowed += max(0, gap - _SAME_LIGHT) / 12
    level, distance = float(casts.min()) / allowed, float(distances.min()) / allowed
    # A mild scene stays within the range of daylight when swapped, but fits far better when swapped back.
    for order, (least_distance, channels) in _SWAPS.items():
        if distance > least_distance:
            gaps = np.abs(_hues(colours[:, order])[:, None] - usual).sum(axis=-1) / count
            swapped_back = float(_distances(gaps).min())
            if (swap := distance / (1.3 * swapped_back + 0.04)) > 0.9 and swapped_back < 0.6:
                return Reading(max(level, swap), Finding("colour_swap", swap, f"{channels} channels look swapped"))
    warmth, tint = common[:, casts.argmin()].tolist()
    if abs(tint) / (2 * _TINT) > abs(warmth) / _WARMTH:
        cast = "a pink" if tint > 0 else "a green"
    else:
        cast = "an orange" if warmth > 0 else "a blue"
    return Reading(level, Finding("colour_cast", level, f"the picture has {cast} cast"))


def _grey(comparison: Comparison, regions: Array) -> Reading:
    """Checks a grey frame.

    That is a fault only in light that has always given colour, since many cameras use infrared by night.
    """
    greys = comparison.remembered["light"][is_grey(comparison.remembered["colour"])].astype(np.int32)
    is_usual = (upper_median(np.abs(greys - comparison.summary["light"])) <= _SAME_LIGHT).any()
    spread = int(np.ptp(comparison.neighbours["colour"][:, regions], axis=-1).max(axis=-1).min())
    level = 0 if is_usual else min(2, spread / _COLOURED)
    return Reading(level, Finding("colour_lost", spread, "the picture is stuck in grey"))


def _hues(colours: Array) -> Array:
    """Returns the warmth and twice the tint, along a new first axis."""
    red, green, blue = (LOG.take(colours[..., channel]) for channel in range(3))
    return np.array([red - blue, red + blue - 2 * green])


def _distances(gaps: Array) -> Array:
    warmth, tint = gaps[0], gaps[1] / 2
    # The path of daylight curves, so a deep blue dusk brings some tint with it.
    warmth, tint = warmth / _WARMTH, np.maximum(tint - warmth / 8, tint / 1.5) / _TINT
    return np.array(np.sqrt(warmth * warmth + tint * tint))

"""Tells a camera's first night, or first day, from a fault: the light changes everywhere, and the scene stays."""

import numpy as np

from lpath_stream.stream.detectors.camera.summaries import COARSE, REGIONS, Summaries, is_grey, upper_median

_MARGIN, _FIRST_MARGIN = 3, 8  # LOG steps; scattered dirt darkens most of a view by a few
# Shares of the view. The first is more than a cover over half of it can reach.
_TO_BEGIN, _TO_LAST = 0.66, 0.25
_LIT = 30  # luma
_NIGHTFALL = 30  # LOG steps
_VISIBLE = 28  # coarse detail


def is_light_new(summary: Summaries, trusted: Summaries, was_new: bool) -> bool:
    light = summary["light"].astype(np.int32)
    margin = _MARGIN if was_new else _FIRST_MARGIN
    is_darker = light + margin < trusted["light"].min(axis=0)
    is_brighter = light - margin > trusted["light"].max(axis=0)
    if was_new:
        is_infrared = is_grey(summary["colour"]) and not is_grey(trusted["colour"]).any()
        return bool(is_infrared or (is_darker | is_brighter).sum() >= _TO_LAST * REGIONS)
    is_outside = max(is_darker, is_brighter, key=np.count_nonzero)
    if is_outside.sum() < _TO_BEGIN * REGIONS:
        return False
    # Where there was most to see, something must be left; else this is a large cover.
    usual = upper_median(trusted["detail"][:, COARSE].T)[is_outside]
    richest = np.argsort(usual, kind="stable")[-len(usual) // 3 :]
    return bool(upper_median(summary["detail"][COARSE][is_outside][richest]) >= _VISIBLE)


def has_seen_a_night(remembered: Summaries) -> bool:
    """Returns whether the light has gone down and come back, so that the camera knows what its dusks look like."""
    levels = upper_median(remembered["light"]).astype(np.int32)[np.argsort(remembered["frame"], kind="stable")]
    before, after = np.maximum.accumulate(levels), np.maximum.accumulate(levels[::-1])[::-1]
    if (np.minimum(before, after) - levels >= _NIGHTFALL).any():
        return True
    is_infrared = is_grey(remembered["colour"]) & (remembered["trough"] > _LIT)  # its nights may be as bright as days
    return bool(is_infrared.any() and not is_grey(remembered["colour"]).all())

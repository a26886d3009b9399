"""Finds a picture whose last good row is drawn down to the bottom, as a decoder does when packets are lost."""

import numpy as np

from lpath_stream.inputs.descriptors import HEIGHT, WIDTH
from lpath_stream.stream.detectors.camera.findings import Finding, Reading
from lpath_stream.stream.detectors.camera.summaries import Array

_FEWEST_ROWS = 4
_LEAST_ACROSS = WIDTH // 2  # levels, summed along a row; a flat row says nothing
_STRONGEST = 6  # levels; or one upright edge, such as a cover's, would be enough
_RATIO, _USUAL_RATIO = 6, 3  # of the changes across to those downwards


def stripes_reading(luma: Array, usual_edges: Array) -> Reading | None:
    rows = luma.reshape(HEIGHT, WIDTH).astype(np.int16)
    down = np.abs(rows[1:] - rows[:-1]).sum(axis=1)
    across = np.minimum(np.abs(rows[1:, 1:] - rows[1:, :-1]), _STRONGEST).sum(axis=1)
    is_drawn_out = (across >= _LEAST_ACROSS) & (across > _RATIO * down)
    if is_drawn_out.sum() < _FEWEST_ROWS:
        return None
    usual = usual_edges.reshape(HEIGHT, WIDTH)[1:][is_drawn_out]
    if np.abs(np.diff(usual, axis=1)).sum() > _USUAL_RATIO * np.abs(np.diff(usual, axis=0)).sum():  # a fence
        return None
    share = (int(is_drawn_out.sum()) + 1) / HEIGHT
    words = f"about {share:.0%} of the picture is drawn out into stripes, as when packets are lost"
    return Reading(2, Finding("share_striped", share, words), weight=2)

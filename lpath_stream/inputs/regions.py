"""Finds the bounding box of the hottest area of a heat map."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from lpath_stream.common.stored import stored_as

# The area ends where the heat has fallen to this share of its peak, both taken above the map's median.
EDGE = 0.7


@stored_as("x y width height")
@dataclass(frozen=True)
class Region:
    """A bounding box, in fractions of the picture from its top left corner."""

    x: float
    y: float
    width: float
    height: float


def hottest_region(heat: NDArray[np.float32]) -> Region | None:
    """Returns the box around the map's peak, or None if the map is constant or not finite."""
    from scipy.ndimage import label  # slow to import, and most commands do without it

    peak = heat.max()
    usual = np.partition(heat.ravel(), heat.size // 2)[heat.size // 2]
    if not heat.min() < peak < np.inf:
        return None
    areas = label(heat >= min(peak, usual + EDGE * (peak - usual)), np.ones((3, 3)))[0]
    rows, columns = np.nonzero(areas == areas.flat[heat.argmax()])
    (y, height) = _extent(rows, heat.shape[0])
    (x, width) = _extent(columns, heat.shape[1])
    return Region(x, y, width, height)


def _extent(places: NDArray[np.intp], length: int) -> tuple[float, float]:
    start = round(int(places.min()) / length, 4)
    end = round((int(places.max()) + 1) / length, 4)
    return start, round(end - start, 4)

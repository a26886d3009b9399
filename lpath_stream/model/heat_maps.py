"""Locates the anomaly in an image, with the view that finds the image most unusual."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from lpath_stream.features.engines import Engine
from lpath_stream.inputs.preprocessing import Pixels
from lpath_stream.inputs.regions import Region, hottest_region
from lpath_stream.scoring.scorer import Scorer


class HeatMap(NamedTuple):
    view: str
    heat: NDArray[np.float32]  # (rows, columns) over the whole picture: 0 is normal, and 1 or more is clearly anomalous

    @property
    def region(self) -> Region | None:
        return hottest_region(self.heat)


def heat_maps(
    engine: Engine,
    scorer: Scorer,
    pixels_at: Callable[[list[int]], Pixels],
    rows: NDArray[np.float32],
    wanted: NDArray[np.bool_],
) -> list[HeatMap | None]:
    """Returns a heat map for each `wanted` image. It is None for the others, and where no surprised view has a map."""
    maps: list[HeatMap | None] = [None] * len(rows)
    if not wanted.any():
        return maps
    by_view: dict[str, list[int]] = {}
    for index, views in zip(np.flatnonzero(wanted).tolist(), scorer.unusual_views(rows[wanted]), strict=True):
        if view := next((view for view in views if view in engine.mapped_groups), None):
            by_view.setdefault(view, []).append(index)
    for view, indices in by_view.items():
        for index, heat in zip(indices, engine.heat_maps(pixels_at(indices), view), strict=True):
            maps[index] = HeatMap(view, heat)
    return maps

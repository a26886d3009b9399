"""Scales each statistic before it is whitened and scored."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy.special import ndtr, ndtri

from lpath_stream.common.stored import stored_as
from lpath_stream.scoring.rows import ROUNDING, Floats

# This is well above the rounding by which float32 statistics differ between devices.
LEAST_SPREAD = 1e-3
KNOTS = 33
TAIL_KNOTS = 10  # a tail's slope is taken over this many, since the last few are noisy


@stored_as("mean spread")
@dataclass(frozen=True)
class Standardizer:
    """Gives each column mean 0 and variance 1.

    The log norms of one image lie near a line, and a fault moves them off it. A quantile map would bend that line.
    """

    mean: Floats
    spread: Floats

    @classmethod
    def fit(cls, rows: Floats) -> Self:
        return cls(rows.mean(axis=0), np.maximum(rows.std(axis=0), LEAST_SPREAD))

    def apply(self, rows: Floats) -> Floats:
        return (rows - self.mean) / self.spread


@stored_as("knots targets")
@dataclass(frozen=True)
class QuantileMap:
    """Maps each column to N(0, 1) by its quantiles, and extrapolates linearly past the last of them."""

    knots: Floats  # (columns, KNOTS), strictly increasing
    targets: Floats  # (KNOTS,)

    @classmethod
    def fit(cls, rows: Floats) -> Self:
        reach = ndtri(1 - 1 / (len(rows) + 1))
        targets = np.linspace(-reach, reach, KNOTS)
        knots = np.quantile(rows, ndtr(targets), axis=0, method="weibull").T
        # Tied quantiles, as of a constant column, are moved apart around the median: no map may magnify rounding.
        middle = KNOTS // 2
        steps = np.maximum(np.diff(knots, axis=1), ROUNDING).cumsum(axis=1)
        spaced = np.pad(steps, ((0, 0), (1, 0)))
        return cls(spaced - spaced[:, [middle]] + knots[:, [middle]], targets)

    def apply(self, rows: Floats) -> Floats:
        mapped = np.empty(rows.shape)
        for index, knots in enumerate(self.knots):
            mapped[:, index] = self._map_column(rows[:, index], knots)
        return mapped

    def _map_column(self, values: Floats, knots: Floats) -> Floats:
        # Segment 0 and the last one are the tails; each segment starts from the knot below it.
        ends = np.array([0, *range(KNOTS - 1), KNOTS - 1 - TAIL_KNOTS])
        other_ends = np.array([TAIL_KNOTS, *range(1, KNOTS), KNOTS - 1])
        slopes = (self.targets[other_ends] - self.targets[ends]) / (knots[other_ends] - knots[ends])
        segment = np.searchsorted(knots, values)
        start = np.maximum(segment - 1, 0)
        mapped: Floats = self.targets[start] + (values - knots[start]) * slopes[segment]
        return mapped

"""Implements PyOD's HBOS, which keeps a histogram for each column."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from lpath_stream.common.stored import stored_as
from lpath_stream.scoring.rows import Floats, overshoot, sum_columns

# PyOD's defaults. A value past the last bin counts as in it, up to this share of a bin's width.
BINS, LEAST_DENSITY, TOLERANCE = 10, 0.1, 0.5


@stored_as("edges surprises")
@dataclass(frozen=True)
class Histograms:
    edges: Floats  # (columns, BINS + 1)
    surprises: Floats  # (columns, BINS)

    @classmethod
    def fit(cls, rows: Floats) -> Self:
        densities, edges = zip(*(np.histogram(column, BINS, density=True) for column in rows.T), strict=True)
        return cls(np.array(edges), -np.log2(np.array(densities) + LEAST_DENSITY))

    def score(self, rows: Floats) -> Floats:
        surprises = np.empty(rows.shape)
        for index, (values, edges, by_bin) in enumerate(zip(rows.T, self.edges, self.surprises, strict=True)):
            far = np.abs(values - values.clip(edges[0], edges[-1])) > TOLERANCE * (edges[1] - edges[0])
            surprises[:, index] = np.where(far, by_bin.max(), by_bin[np.searchsorted(edges[1:-1], values)])
        return sum_columns(surprises) + overshoot(rows, self.edges[:, 0], self.edges[:, -1])

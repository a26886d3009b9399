"""Implements PyOD's KNN and LOF at their default settings. They need to keep little but the reference rows."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

import numpy as np

from lpath_stream.common.stored import stored_as
from lpath_stream.scoring.rows import Floats, sum_columns

KNN_NEIGHBOURS, LOF_NEIGHBOURS = 5, 20
LEAST_REACH = 1e-10  # scikit-learn's guard against copies


@stored_as("reference")
@dataclass(frozen=True)
class Neighbours:
    reference: Floats

    @classmethod
    def fit(cls, rows: Floats) -> Self:
        return cls(rows)

    def score(self, rows: Floats) -> Floats:
        distances: Floats = self._index.query(rows, k=[min(KNN_NEIGHBOURS, len(self.reference))])[0][:, 0]
        return distances

    @cached_property
    def _index(self) -> Any:
        return _tree(self.reference)


@stored_as("reference radii densities")
@dataclass(frozen=True)
class LocalOutlierFactor:
    reference: Floats
    radii: Floats  # each reference row's distance to its last neighbour
    densities: Floats

    @classmethod
    def fit(cls, rows: Floats) -> Self:
        ranks = range(2, min(LOF_NEIGHBOURS + 1, len(rows)) + 1)  # the first is the row itself
        distances, neighbours = _tree(rows).query(rows, k=list(ranks))
        radii = distances[:, -1]
        return cls(rows, radii, _density(distances, radii[neighbours]))

    def score(self, rows: Floats) -> Floats:
        count = min(LOF_NEIGHBOURS, len(self.reference) - 1)
        distances, neighbours = self._index.query(rows, k=count)
        return sum_columns(self.densities[neighbours]) / count / _density(distances, self.radii[neighbours])

    @cached_property
    def _index(self) -> Any:
        return _tree(self.reference)


def _density(distances: Floats, radii: Floats) -> Floats:
    density: Floats = 1 / (sum_columns(np.maximum(distances, radii)) / distances.shape[1] + LEAST_REACH)
    return density


def _tree(rows: Floats) -> Any:
    """Builds a k-d tree. Unlike a matrix product, it finds each distance by the same steps in any batch."""
    from scipy.spatial import KDTree

    return KDTree(rows)

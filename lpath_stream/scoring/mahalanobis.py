"""Mahalanobis distance from the normal rows."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from lpath_stream.scoring.rows import Floats, sum_columns


@dataclass(frozen=True)
class Mahalanobis:
    """A view whitens its rows first, and that leaves only their length to take."""

    @classmethod
    def fit(cls, rows: Floats) -> Self:
        return cls()

    def score(self, rows: Floats) -> Floats:
        return np.sqrt(sum_columns(rows * rows))

"""Gives each column mean 0 and variance 1.

Log norms of one image lie near a line, and a fault moves them off it. A quantile map would bend that line.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np

from lpath_stream.common.stored import stored_as
from lpath_stream.scoring.rows import Floats

# Well above the rounding by which float32 statistics differ between devices.
LEAST_SPREAD = 1e-3


@stored_as("mean spread")
@dataclass(frozen=True)
class Standardizer:
    mean: Floats
    spread: Floats

    @classmethod
    def fit(cls, rows: Floats) -> Self:
        return cls(rows.mean(axis=0), np.maximum(rows.std(axis=0), LEAST_SPREAD))

    def apply(self, rows: Floats) -> Floats:
        return (rows - self.mean) / self.spread

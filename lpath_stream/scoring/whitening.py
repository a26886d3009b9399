"""ZCA whitening (Kessy et al. 2018): of all whitenings, the one whose outputs stay closest to its inputs."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from lpath_stream.scoring.rows import Floats, multiply

# Columns have variance 1. Where two move as one, rounding between them must not count as distance.
LEAST_VARIANCE = 1e-3


@dataclass(frozen=True)
class Whitening:
    mean: Floats
    matrix: Floats

    @classmethod
    def fit(cls, rows: Floats) -> Self:
        variances, axes = np.linalg.eigh(np.atleast_2d(np.cov(rows, rowvar=False, bias=True)))
        return cls(rows.mean(axis=0), (axes / np.sqrt(np.maximum(variances, LEAST_VARIANCE))) @ axes.T)

    def apply(self, rows: Floats) -> Floats:
        return multiply(rows - self.mean, self.matrix)

"""Scores with PyOD's one-class SVM, which has a Gaussian kernel."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from lpath_stream.common.stored import stored_as
from lpath_stream.scoring.rows import Floats, overshoot, sum_columns

# Half of the rows become support vectors, and each costs time for every image.
MAX_ROWS = 1000


@stored_as("vectors weights low high")
@dataclass(frozen=True)
class SupportVectors:
    vectors: Floats
    weights: Floats
    low: Floats
    high: Floats

    @classmethod
    def fit(cls, rows: Floats) -> Self:
        from pyod.models.ocsvm import OCSVM

        fitted = OCSVM(gamma="auto").fit(rows[:MAX_ROWS])
        return cls(fitted.support_vectors_, fitted.dual_coef_[0], rows.min(axis=0), rows.max(axis=0))

    def score(self, rows: Floats) -> Floats:
        squared = np.zeros((len(rows), len(self.vectors)))
        for values, centres in zip(rows.T, self.vectors.T, strict=True):
            squared += (values[:, None] - centres) ** 2
        similarity = sum_columns(np.exp(-squared / rows.shape[1]) * self.weights)
        return overshoot(rows, self.low, self.high) - similarity

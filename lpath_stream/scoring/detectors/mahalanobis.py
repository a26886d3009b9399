"""Scores a row by its Mahalanobis distance from the normal rows."""

import warnings
from dataclasses import dataclass
from typing import Self

import numpy as np

from lpath_stream.common.stored import stored_as
from lpath_stream.scoring.rows import Floats, multiply, sum_columns
from lpath_stream.scoring.whitening import zca


@stored_as("mean whitener")
@dataclass(frozen=True)
class Mahalanobis:
    mean: Floats
    whitener: Floats

    @classmethod
    def fit(cls, rows: Floats) -> Self:
        return cls(rows.mean(axis=0), zca(np.atleast_2d(np.cov(rows, rowvar=False, bias=True))))

    def score(self, rows: Floats) -> Floats:
        return np.sqrt(sum_columns(multiply(rows - self.mean, self.whitener) ** 2))


class RobustMahalanobis(Mahalanobis):
    """Gives the root of PyOD's MCD score. A few outliers among the normal images don't stretch its covariance."""

    @classmethod
    def fit(cls, rows: Floats) -> Self:
        from pyod.models.mcd import MCD

        # It warns of constant columns, which `zca` gives a least variance.
        with warnings.catch_warnings(action="ignore"):
            try:
                fitted = MCD(random_state=0).fit(rows).detector_
            except ValueError:  # most rows are the same, so their covariance is zero
                return super().fit(rows)
        return cls(fitted.location_, zca(fitted.covariance_))

"""Scores with a Gaussian mixture, which suits normal images of several kinds: grey among colour, or day and night."""

import warnings
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np

from lpath_stream.common.stored import stored_as
from lpath_stream.scoring.rows import Floats, multiply, sum_columns

# More columns tell more kinds apart. Each component costs time for every row.
MAX_COMPONENTS, WIDE_MAX_COMPONENTS, WIDE_FROM = 6, 16, 10
ROWS_A_COMPONENT_AND_COLUMN = 20
LEAST_VARIANCE = 1e-3
NEGLIGIBLE = -50  # nats below the likeliest component; `exp` is slow where it underflows


@stored_as("means whiteners log_peaks")
@dataclass(frozen=True)
class Mixture:
    means: Floats  # (components, columns)
    whiteners: Floats  # (components, columns, columns)
    log_peaks: Floats  # each component's weighted density at its mean; together they add up to 1

    @classmethod
    def fit(cls, rows: Floats) -> Self:
        from sklearn.exceptions import ConvergenceWarning  # slow to import, and scoring does without it
        from sklearn.mixture import GaussianMixture

        most = WIDE_MAX_COMPONENTS if rows.shape[1] >= WIDE_FROM else MAX_COMPONENTS
        components = int(np.clip(len(rows) // (ROWS_A_COMPONENT_AND_COLUMN * rows.shape[1]), 1, most))
        # A rough fit costs some power, but calibration keeps the false-alarm rate all the same.
        with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
            fitted = GaussianMixture(components, reg_covar=LEAST_VARIANCE, random_state=0).fit(rows)
        whiteners = fitted.precisions_cholesky_
        log_peaks = np.log(fitted.weights_) + np.log(whiteners.diagonal(axis1=1, axis2=2)).sum(axis=1)
        return cls(fitted.means_, whiteners, log_peaks - np.logaddexp.reduce(log_peaks))

    def score(self, rows: Floats) -> Floats:
        """Returns the density as a distance. With one component, that is the Mahalanobis distance."""
        components, columns = self.means.shape
        whiteners, offsets = self._side_by_side
        whitened = multiply(rows, whiteners).T
        whitened -= offsets[:, None]
        squares, *others = np.square(whitened, out=whitened).reshape(columns, components, len(rows))
        for other in others:
            squares += other
        log_densities = self.log_peaks[:, None] - squares / 2
        peak = log_densities.max(axis=0)
        log_density = peak + np.log(sum_columns(np.exp(np.maximum(log_densities - peak, NEGLIGIBLE)).T))
        distance: Floats = np.sqrt(np.maximum(-2 * log_density, 0))
        return distance

    @cached_property
    def _side_by_side(self) -> tuple[Floats, Floats]:
        """Joins all the components into one matrix and one offset, since a loop costs more than their arithmetic."""
        offsets = (self.means[:, :, None] * self.whiteners).sum(axis=1).T.ravel()
        return self.whiteners.transpose(1, 2, 0).reshape(self.means.shape[1], -1), offsets

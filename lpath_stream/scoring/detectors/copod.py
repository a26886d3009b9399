"""Implements COPOD (Li et al. 2020) and ECOD (Li et al. 2022), frozen at fit time.

PyOD stacks each batch onto the training rows and refits, so a burst of similar faults hides itself. This gives every
row the score that PyOD gives it when it is alone, by binary search.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np

from lpath_stream.common.stored import stored_as
from lpath_stream.scoring.rows import Floats, overshoot, sum_columns


@stored_as("columns mean squares cubes")
@dataclass(frozen=True)
class Copod:
    columns: Floats  # (columns, reference rows), each sorted
    mean: Floats
    squares: Floats  # sums of squared and of cubed deviations from the mean
    cubes: Floats

    @classmethod
    def fit(cls, rows: Floats) -> Self:
        mean = rows.mean(axis=0)
        deviations = rows - mean
        return cls(np.sort(rows.T, axis=1), mean, (deviations**2).sum(axis=0), (deviations**3).sum(axis=0))

    def score(self, rows: Floats) -> Floats:
        return self.copula_score(rows) + overshoot(rows, self.columns[:, 0], self.columns[:, -1])

    def copula_score(self, rows: Floats) -> Floats:
        count = self.columns.shape[1]
        at_most, at_least = np.empty(rows.shape), np.empty(rows.shape)
        for index, column in enumerate(self.columns):
            at_most[:, index] = np.searchsorted(column, rows[:, index], side="right")
            at_least[:, index] = count - np.searchsorted(column, rows[:, index], side="left")
        left, right = -np.log((at_most + 1) / (count + 1)), -np.log((at_least + 1) / (count + 1))
        skew = self._skew_with(rows)
        skewed_tail = left * (skew <= 0) + right * (skew >= 0)
        return sum_columns(np.maximum(skewed_tail, self._both_tails(left, right)))

    @staticmethod
    def _both_tails(left: Floats, right: Floats) -> Floats:
        return (left + right) / 2

    def _skew_with(self, rows: Floats) -> Floats:
        """Returns the third moment of the reference rows with each single row added.

        Whitened columns have almost no skew, so that row often decides its sign.
        """
        count = self.columns.shape[1]
        step = (rows - self.mean) / (count + 1)
        cubes: Floats = self.cubes + step * step * step * (count * (count * count - 1.0)) - 3 * step * self.squares
        return cubes


class Ecod(Copod):
    @staticmethod
    def _both_tails(left: Floats, right: Floats) -> Floats:
        return np.maximum(left, right)

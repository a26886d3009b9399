"""Images that people marked fine, and the test of whether another is like them."""

import math
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from numpy.typing import NDArray

from lpath_stream.common.stored import stored_as
from lpath_stream.scoring.rows import Floats, multiply, sum_columns

MOST_KEPT, MOST_TRIED = 300, 2000  # each kept row costs time for every unusual image
NEIGHBOURS, FOLDS = 8, 10
LEAST_FOR_A_KIND = 8  # fewer say nothing of how their kind varies, and excuse only their near copies
COVERED = 0.8  # of further images of the kind. To cover more would take in other kinds fast
SHRINKAGE, LEAST_VARIANCE = 0.7, 0.1
# An image must lie nearer to the fine ones than this share of its way from normal. Scattered false alarms fail that.
MOST_RATIO = 0.7
NEAR_COPY = 0.3  # of the distance at which fine images of a kind lie from their mean


@stored_as("centre whitener fine real reach score")
@dataclass(frozen=True)
class FineImages:
    centre: Floats  # of the normal rows
    whitener: Floats  # (statistics, statistics): by how the fine rows vary within their kinds
    fine: Floats  # the rows, less `centre`
    real: Floats  # likewise. A row that is nearer to one of these than to any fine one is never covered
    reach: Floats  # (1,): the most `_remoteness`
    score: Floats  # (1,): what a covered row scores in place of a higher one

    @classmethod
    def fit(cls, fine: Floats, real: Floats, centre: Floats, covariance: Floats, as_kinds: bool) -> Self:
        """`centre` and `covariance` are those of the normal rows. `score` is left for the calibration to set."""
        fine, real = (
            rows[np.random.default_rng(0).permutation(len(rows))[:MOST_TRIED]] - centre for rows in (fine, real)
        )
        if not as_kinds:
            return cls(centre, _whitener(covariance), fine, real, np.full(1, -1.0), np.zeros(1))
        whole, folds = cls._of(fine, real, centre, covariance), np.arange(len(fine)) % FOLDS
        unseen = [
            cls._of(fine[folds != fold], real[:0], centre, covariance)._remoteness(fine[folds == fold], False)[0]
            for fold in np.unique(folds)
        ]
        rank = min(math.ceil(COVERED * (len(fine) + 1)), len(fine))
        return replace(whole, reach=np.sort(np.concatenate(unseen))[[rank - 1]])

    def covers(self, rows: Floats, as_if_unlabelled: bool = False) -> NDArray[np.bool_]:
        """With `as_if_unlabelled`, no row is covered by its own label: that is how to calibrate on it."""
        remoteness, is_near, is_copy = self._remoteness(rows - self.centre, as_if_unlabelled)
        return np.asarray((remoteness <= self.reach) & is_near | is_copy)

    @classmethod
    def _of(cls, fine: Floats, real: Floats, centre: Floats, covariance: Floats) -> Self:
        by_normal = _whitener(covariance)
        fine, real = (rows[_far_apart(rows @ by_normal)] for rows in (fine, real))
        return cls(centre, _whitener(_within_kinds(fine, covariance)), fine, real, np.full(1, -1.0), np.zeros(1))

    def _remoteness(self, rows: Floats, but_for_itself: bool) -> tuple[Floats, NDArray[np.bool_], NDArray[np.bool_]]:
        """From the mean of its fine neighbours. Kinds far from normal vary more, so it counts for less out there."""
        rows, fine = multiply(rows, self.whitener), multiply(self.fine, self.whitener)
        squares, to_real = _squares(rows, fine), _squares(rows, multiply(self.real, self.whitener))
        if but_for_itself:
            squares[squares <= NEAR_COPY**2] = np.inf
        order = np.argsort(squares, axis=1, kind="stable")[:, :NEIGHBOURS]
        neighbours = sum(fine[column] for column in order.T) / order.shape[1]
        to_fine, to_normal = np.sqrt(sum_columns((rows - neighbours) ** 2)), np.sqrt(sum_columns(rows**2))
        is_fine_nearest = squares.min(axis=1) < to_real.min(axis=1, initial=np.inf)
        is_near, is_copy = to_fine < MOST_RATIO * to_normal, squares.min(axis=1) <= NEAR_COPY**2
        return to_fine / np.sqrt(to_normal + 1e-9), is_near & is_fine_nearest, is_copy & is_fine_nearest


def _within_kinds(fine: Floats, covariance: Floats) -> Floats:
    """From the steps between neighbours, so that several kinds don't blur into one.

    So few rows tell each statistic's spread, but little of how statistics move together: the normal rows lend that.
    """
    whitened = fine @ _whitener(covariance)
    nearest = np.argsort(_squares(whitened, whitened), axis=1, kind="stable")[:, 1 : NEIGHBOURS + 1]
    steps = (fine[:, None] - fine[nearest]).reshape(-1, fine.shape[1])
    found = steps.T @ steps / (2 * len(steps))
    scales = np.sqrt(found.diagonal() / covariance.diagonal() + LEAST_VARIANCE)
    lent = covariance * np.outer(scales, scales)
    lent *= max(np.trace(np.linalg.solve(lent, found)) / len(found), LEAST_VARIANCE)
    return np.asarray((1 - SHRINKAGE) * found + SHRINKAGE * lent)


def _whitener(covariance: Floats) -> Floats:
    """It gives rows of that covariance a mean square length of 1."""
    return np.asarray(np.linalg.inv(np.linalg.cholesky(len(covariance) * covariance)).T)


def _squares(rows: Floats, others: Floats) -> Floats:
    return np.asarray(sum_columns(rows**2)[:, None] + sum_columns(others**2) - 2 * multiply(rows, others.T))


def _far_apart(rows: Floats) -> list[int]:
    """So that one large group of labels doesn't crowd out a small one."""
    if len(rows) <= MOST_KEPT:
        return list(range(len(rows)))
    chosen, squares = [], np.full(len(rows), np.inf)
    for _ in range(MOST_KEPT):
        chosen.append(int(squares.argmax()))
        squares = np.minimum(squares, np.square(rows - rows[chosen[-1]]).sum(axis=1))
    return chosen

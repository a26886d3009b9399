"""Holds the images that people marked fine, and tests whether another image is similar to them."""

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
COVERED = 0.8  # the share of new images of a kind to cover; more would soon take in other kinds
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
    reach: Floats  # (1,): the largest `_distance_to_fine` that is covered
    score: Floats  # (1,): what a covered row scores in place of a higher one

    @classmethod
    def fit(cls, fine: Floats, real: Floats, centre: Floats, covariance: Floats, as_kinds: bool) -> Self:
        """Fits to the labelled rows, and leaves `score` for the calibration to set.

        `centre` and `covariance` are those of the normal rows. Without `as_kinds`, only near copies are covered.
        """
        fine, real = (
            rows[np.random.default_rng(0).permutation(len(rows))[:MOST_TRIED]] - centre for rows in (fine, real)
        )
        if not as_kinds:
            return cls(centre, _whitener(covariance), fine, real, np.full(1, -1.0), np.zeros(1))
        whole, folds = cls._of(fine, real, centre, covariance), np.arange(len(fine)) % FOLDS
        unseen = [
            cls._of(fine[folds != fold], real[:0], centre, covariance)._distance_to_fine(fine[folds == fold], False)[0]
            for fold in np.unique(folds)
        ]
        rank = min(math.ceil(COVERED * (len(fine) + 1)), len(fine))
        return replace(whole, reach=np.sort(np.concatenate(unseen))[[rank - 1]])

    def covers(self, rows: Floats, as_if_unlabelled: bool = False) -> NDArray[np.bool_]:
        """Returns which rows are similar to the fine ones.

        With `as_if_unlabelled`, no row is covered by its own label, so that it can serve for calibration.
        """
        distance, is_near, is_copy = self._distance_to_fine(rows - self.centre, as_if_unlabelled)
        return np.asarray(((distance <= self.reach) & is_near) | is_copy)

    @classmethod
    def _of(cls, fine: Floats, real: Floats, centre: Floats, covariance: Floats) -> Self:
        by_normal = _whitener(covariance)
        fine, real = (rows[_farthest_points(rows @ by_normal)] for rows in (fine, real))
        return cls(
            centre, _whitener(_within_kind_covariance(fine, covariance)), fine, real, np.full(1, -1.0), np.zeros(1)
        )

    def _distance_to_fine(
        self, rows: Floats, leave_one_out: bool
    ) -> tuple[Floats, NDArray[np.bool_], NDArray[np.bool_]]:
        """Returns each row's distance from the mean of its fine neighbours, whether it is near, and whether it is a
        copy.

        Kinds that are far from normal vary more, so the distance is scaled down there.
        """
        rows, fine = multiply(rows, self.whitener), multiply(self.fine, self.whitener)
        squares, to_real = _squared_distances(rows, fine), _squared_distances(rows, multiply(self.real, self.whitener))
        if leave_one_out:
            squares[squares <= NEAR_COPY**2] = np.inf
        order = np.argsort(squares, axis=1, kind="stable")[:, :NEIGHBOURS]
        neighbours = sum(fine[column] for column in order.T) / order.shape[1]
        to_fine, to_normal = np.sqrt(sum_columns((rows - neighbours) ** 2)), np.sqrt(sum_columns(rows**2))
        is_fine_nearest = squares.min(axis=1) < to_real.min(axis=1, initial=np.inf)
        is_near = to_fine < MOST_RATIO * to_normal
        is_copy = squares.min(axis=1) <= NEAR_COPY**2
        return to_fine / np.sqrt(to_normal + 1e-9), is_near & is_fine_nearest, is_copy & is_fine_nearest


def _within_kind_covariance(fine: Floats, covariance: Floats) -> Floats:
    """Estimates the covariance from the steps between neighbours, so that several kinds don't blur into one.

    So few rows give each statistic's spread, but not the correlations. Those are shrunk towards the normal rows'.
    """
    whitened = fine @ _whitener(covariance)
    nearest = np.argsort(_squared_distances(whitened, whitened), axis=1, kind="stable")[:, 1 : NEIGHBOURS + 1]
    steps = (fine[:, None] - fine[nearest]).reshape(-1, fine.shape[1])
    found = steps.T @ steps / (2 * len(steps))
    scales = np.sqrt(found.diagonal() / covariance.diagonal() + LEAST_VARIANCE)
    prior = covariance * np.outer(scales, scales)
    prior *= max(np.trace(np.linalg.solve(prior, found)) / len(found), LEAST_VARIANCE)
    return np.asarray((1 - SHRINKAGE) * found + SHRINKAGE * prior)


def _whitener(covariance: Floats) -> Floats:
    """Returns a matrix that gives rows of that covariance a mean squared length of 1."""
    return np.asarray(np.linalg.inv(np.linalg.cholesky(len(covariance) * covariance)).T)


def _squared_distances(rows: Floats, others: Floats) -> Floats:
    return np.asarray(sum_columns(rows**2)[:, None] + sum_columns(others**2) - 2 * multiply(rows, others.T))


def _farthest_points(rows: Floats) -> list[int]:
    """Chooses rows by farthest-point sampling, so that one large group of labels doesn't crowd out a small one."""
    if len(rows) <= MOST_KEPT:
        return list(range(len(rows)))
    chosen, squares = [], np.full(len(rows), np.inf)
    for _ in range(MOST_KEPT):
        chosen.append(int(squares.argmax()))
        squares = np.minimum(squares, np.square(rows - rows[chosen[-1]]).sum(axis=1))
    return chosen

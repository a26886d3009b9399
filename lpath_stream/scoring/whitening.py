"""Decorrelates columns, in the ways of Kessy et al. 2018. ZCA's outputs stay closest to its inputs."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Self

import numpy as np

from lpath_stream.common.stored import stored_as
from lpath_stream.scoring.rows import Floats, multiply

# Columns have variance 1. Where two move as one, rounding between them must not count as distance.
LEAST_VARIANCE = 1e-3


def zca(covariance: Floats) -> Floats:
    matrix: Floats = _pca(covariance) @ np.linalg.eigh(covariance)[1].T
    return matrix


def _pca(covariance: Floats) -> Floats:
    variances, axes = np.linalg.eigh(covariance)
    matrix: Floats = axes / np.sqrt(np.maximum(variances, LEAST_VARIANCE))
    return matrix


def _cholesky(covariance: Floats) -> Floats:
    root = zca(covariance)
    return np.linalg.cholesky(root @ root).astype(np.float64)


WHITENERS: dict[str, Callable[[Floats], Floats]] = {
    "zca": zca,
    "pca": _pca,
    "cholesky": _cholesky,
    "none": lambda covariance: np.eye(len(covariance)),
}


@stored_as("mean matrix")
@dataclass(frozen=True)
class Whitening:
    mean: Floats
    matrix: Floats

    @classmethod
    def fit(cls, rows: Floats, kind: str) -> Self:
        return cls(rows.mean(axis=0), WHITENERS[kind](np.atleast_2d(np.cov(rows, rowvar=False, bias=True))))

    def apply(self, rows: Floats) -> Floats:
        return multiply(rows - self.mean, self.matrix)

    def as_zca(self) -> Floats:
        """Returns the matrix without its rotation, which is all that one whitening differs from another by."""
        axes, scales, _ = np.linalg.svd(self.matrix)
        matrix: Floats = (axes * scales) @ axes.T
        return matrix

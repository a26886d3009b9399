"""Fits a view of all the statistics and the embedding, which separates the images marked real from normal ones."""

from dataclasses import replace

import numpy as np

from lpath_stream.scoring.detectors.one_sided import OneSided
from lpath_stream.scoring.rows import Floats
from lpath_stream.scoring.scaling import Standardizer
from lpath_stream.scoring.tail import Tail
from lpath_stream.scoring.view import MARKED, View, ViewDetector, ViewSpec
from lpath_stream.scoring.whitening import Whitening

LEAST_REAL, FOLDS = 3, 5
# From so many labels on it counts as much as all other views together. Never more: other defects may come.
FULL_WEIGHT_FROM = 10
LEAST_SHRINKAGE = 0.1


def fit_marked_view(
    statistics: list[str], normal: Floats, real: Floats, others_weight: float, extrapolates: bool
) -> tuple[View, Floats]:
    """Returns the view, and the out-of-fold score of each normal row. Columns past the statistics are the embedding."""
    unseen, folds = np.empty(len(normal)), np.arange(len(normal)) % FOLDS
    for fold in np.unique(folds):
        unseen[folds == fold] = _discriminant(normal[folds != fold], real).score(normal[folds == fold])
    share = min(len(real), FULL_WEIGHT_FROM) / (2 * FULL_WEIGHT_FROM)
    spec = ViewSpec(MARKED, "standard", "one-sided", statistics, "weights", others_weight * share / (1 - share))
    spec = replace(spec, uses_embedding=normal.shape[1] > len(statistics))
    tail = Tail.predictive(unseen, gaussian=False) if extrapolates else Tail.fit(unseen)
    return View(**vars(_discriminant(normal, real)), spec=spec, tail=tail), unseen


def _discriminant(normal: Floats, real: Floats) -> ViewDetector:
    """Fits Fisher's linear discriminant. The mean and the covariance are both shrunk, since there are few rows."""
    scaling, (count, width) = Standardizer.fit(normal), normal.shape
    real = scaling.apply(real)
    real /= np.maximum(1, np.sqrt(np.square(real).mean(axis=1, keepdims=True)))  # so that no gross defect dominates
    mean, error = real.mean(axis=0), real.std(axis=0, ddof=1) / np.sqrt(len(real))
    shift = np.sign(mean) * np.maximum(np.abs(mean) - error / 2, 1e-6 * np.abs(mean))
    shrinkage = max(LEAST_SHRINKAGE, width / (width + count))
    covariance = (1 - shrinkage) * np.cov(scaling.apply(normal), rowvar=False) + shrinkage * np.eye(width)
    weights = np.linalg.solve(covariance, shift)
    weights /= np.sqrt(weights @ covariance @ weights) + 1e-12
    return ViewDetector(scaling, Whitening(np.zeros(width), np.diag(weights)), OneSided())

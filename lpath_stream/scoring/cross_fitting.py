"""Fits the views and calibrates them on the same rows. Each row's score comes from detectors that never saw it."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.special import ndtr, stdtrit

from lpath_stream.scoring.baseline import Baseline
from lpath_stream.scoring.calibration import Calibration
from lpath_stream.scoring.reasons import Wording
from lpath_stream.scoring.rows import Floats
from lpath_stream.scoring.scorer import CalibrationRows, Scorer, columns_of
from lpath_stream.scoring.scorer_fitting import unseen_scores
from lpath_stream.scoring.standardizing import LEAST_SPREAD
from lpath_stream.scoring.tail import LEAST_WITH_TAIL, Tail
from lpath_stream.scoring.view import View, ViewDetector, ViewSpec

MOST_SUSPECTS = 0.05
# About the chance that a set with no defect has a suspect in one view, if the view's scores are Gaussian.
# Sums of log distances nearly are.
SUSPECT_CHANCE = 0.01


class CrossRows(NamedTuple):
    rows: NDArray[np.float32]
    folds: NDArray[np.int64]  # rows of one scene share a fold
    calibrates: NDArray[np.bool_]  # one row of each scene
    trained: NDArray[np.bool_]  # (rows, statistics): the values that a network gave for an image that it was trained on


def cross_fit_scorer(
    wording: Wording, specs: list[ViewSpec], given: CrossRows, blanks: dict[str, float], extrapolates: bool
) -> Scorer:
    """A network can't be trained anew for each fold. In place of the values that it flatters, others stand in."""
    statistics, views, scores = list(wording), [], []
    for spec in specs:
        fair = np.asarray(~given.trained[:, [statistics.index(name) for name in spec.statistics]].any(axis=1))
        rows = columns_of(given.rows[fair], statistics, spec.statistics)
        # A lead is a sum of log distances, each from other folds. Student's t allows for their scaling by itself.
        detector, gaussian = (
            ViewDetector.fit(spec, rows),
            extrapolates and spec.weight == 1 and given.calibrates.sum() < LEAST_WITH_TAIL,
        )
        unseen = detector.score(rows) if gaussian else unseen_scores(spec, rows, given.folds[fair])
        unseen = unseen[given.calibrates[fair]]
        views.append(View(**vars(detector), spec=spec, tail=Tail.predictive(unseen, bool(gaussian))))
        scores.append(_with_stand_ins(unseen, fair[given.calibrates]))
    by_statistic = zip(given.rows[given.calibrates].T, ~given.trained[given.calibrates].T, strict=True)
    rows = np.stack([_with_stand_ins(values[fair], fair) for values, fair in by_statistic], axis=1)
    baseline = Baseline.fit(rows.astype(np.float32), statistics)
    scorer = Scorer(statistics, wording, views, Calibration(np.empty(0)), blanks, baseline)
    calibration = Calibration(np.sort(scorer.fuse(scores)), extrapolates)
    kept = CalibrationRows(rows.astype(np.float32), np.array(scores))
    return replace(scorer, calibration=calibration, calibration_rows=kept)


def find_suspects(statistics: list[str], specs: list[ViewSpec], given: CrossRows) -> NDArray[np.bool_]:
    """The rows that lie further out, in one of these views, than the bulk of the rows lets any normal one lie."""
    count = int(given.calibrates.sum())
    most = max(1, int(MOST_SUSPECTS * count))
    beyond = np.zeros(count)
    for spec in specs:
        scores = unseen_scores(spec, columns_of(given.rows, statistics, spec.statistics), given.folds)[given.calibrates]
        # The spread is that of the upper half, by a quantile that the suspects can't move.
        middle, high = np.quantile(scores, [0.5, ndtr(1)])
        limit = max(high - middle, LEAST_SPREAD) * stdtrit(count // 2, 1 - SUSPECT_CHANCE / count)
        beyond = np.maximum(beyond, (scores - middle) / limit)
    worst = np.argsort(-beyond, kind="stable")[:most]
    suspects = np.zeros(len(given.rows), bool)
    suspects[np.flatnonzero(given.calibrates)[worst[beyond[worst] > 1]]] = True
    return suspects


def _with_stand_ins(values: Floats, fair: NDArray[np.bool_]) -> Floats:
    """`values` are those of the `fair` places. They fill the others in turn."""
    filled = np.empty(len(fair))
    filled[fair], filled[~fair] = values, np.resize(values, (~fair).sum())
    return filled

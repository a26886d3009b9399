"""Fits a scorer's views and calibrates their fused score, either on held-out rows or by cross-fitting."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.special import ndtr, stdtrit

from lpath_stream.scoring.baseline import Baseline
from lpath_stream.scoring.calibration import Calibration
from lpath_stream.scoring.embeddings import Embeddings, matched
from lpath_stream.scoring.reasons import Wording
from lpath_stream.scoring.rows import ROUNDING, Floats
from lpath_stream.scoring.scaling import LEAST_SPREAD
from lpath_stream.scoring.scorer import CalibrationRows, Scorer, columns_of
from lpath_stream.scoring.tail import LEAST_WITH_TAIL, Tail
from lpath_stream.scoring.view import View, ViewDetector, ViewSpec

MISFITS_LISTED = 10
MOST_SUSPECTS = 0.05
# About the chance that a set with no defect has a suspect in one view, if the view's scores are Gaussian.
# Sums of log distances nearly are.
SUSPECT_CHANCE = 0.01


class Reference(NamedTuple):
    rows: NDArray[np.float32]
    folds: NDArray[np.int64]  # rows of one scene share a fold


class CrossRows(NamedTuple):
    rows: NDArray[np.float32]
    folds: NDArray[np.int64]  # rows of one scene share a fold
    calibrates: NDArray[np.bool_]  # one row of each scene
    trained: NDArray[np.bool_]  # (rows, statistics): the values that a network gave for an image that it was trained on
    embeddings: Embeddings | None = None  # of the rows that calibrate


class FittedScorer(NamedTuple):
    scorer: Scorer
    reference_scores: Floats  # each by detectors that had not seen it


def fit_scorer(
    wording: Wording,
    specs: list[ViewSpec],
    reference: Reference,
    held_out: NDArray[np.float32],
    blank_limits: dict[str, float] | None = None,
) -> FittedScorer:
    """Fits the views on the reference rows, and calibrates on the held-out ones.

    `wording` names the columns in order.
    """
    statistics = list(wording)
    views, unseen = [], []
    for spec in specs:
        rows = columns_of(reference.rows, statistics, spec.statistics)
        unseen.append(unseen_scores(spec, rows, reference.folds))
        views.append(View(**vars(ViewDetector.fit(spec, rows)), spec=spec, tail=Tail.fit(unseen[-1])))
    baseline = Baseline.fit(held_out, statistics)
    scorer = Scorer(statistics, wording, views, Calibration(np.empty(0)), blank_limits or {}, baseline)
    calibration = Calibration(np.sort(scorer.scores(held_out)))
    kept = CalibrationRows(held_out, np.array(scorer.view_scores(held_out)))
    return FittedScorer(replace(scorer, calibration=calibration, calibration_rows=kept), scorer.fuse(unseen))


def cross_fit_scorer(
    wording: Wording, specs: list[ViewSpec], given: CrossRows, blanks: dict[str, float], extrapolates: bool
) -> Scorer:
    """Fits and calibrates on the same rows, by scoring each with detectors that were fitted on the other folds.

    The VAE can't be trained again for each fold, and it overfits its training images. So their values are replaced by
    those of the images that it has not seen.
    """
    statistics, views, scores = list(wording), [], []
    for spec in specs:
        is_usable = np.asarray(~given.trained[:, [statistics.index(name) for name in spec.statistics]].any(axis=1))
        rows = columns_of(given.rows[is_usable], statistics, spec.statistics)
        detector = ViewDetector.fit(spec, rows)
        # A primary view sums log distances that are already out of fold. Student's t allows for their fitted scale.
        is_primary = extrapolates and spec.weight == 1
        gaussian = is_primary and int(given.calibrates.sum()) < LEAST_WITH_TAIL
        unseen = detector.score(rows) if gaussian else unseen_scores(spec, rows, given.folds[is_usable])
        unseen = unseen[given.calibrates[is_usable]]
        views.append(View(**vars(detector), spec=spec, tail=Tail.predictive(unseen, gaussian)))
        scores.append(_imputed(unseen, is_usable[given.calibrates]))
    imputed = _imputed_rows(given.rows[given.calibrates], given.trained[given.calibrates], given.embeddings)
    baseline = Baseline.fit(imputed, statistics)
    scorer = Scorer(statistics, wording, views, Calibration(np.empty(0)), blanks, baseline)
    calibration = Calibration(np.sort(scorer.fuse(scores)), extrapolates)
    kept = CalibrationRows(imputed, np.array(scores), given.embeddings)
    return replace(scorer, calibration=calibration, calibration_rows=kept)


def find_suspects(statistics: list[str], specs: list[ViewSpec], given: CrossRows) -> NDArray[np.bool_]:
    """Returns which rows are outliers in one of these views, and so probably show a defect."""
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


def list_misfits(scorer: Scorer, ids: Sequence[str], rows: NDArray[np.float32], scores: Floats) -> list[dict[str, Any]]:
    """Lists the most unusual of the fitted images. If they are faulty, they teach the model that faults are normal."""
    worst = np.argsort(-scores, kind="stable")[:MISFITS_LISTED]
    diagnoses = scorer.diagnose(rows[worst], np.ones(len(worst), bool))
    return [
        {"id": ids[index], "score": float(scores[index]), "reason": found.reasons[0].text}
        for index, found in zip(worst, diagnoses, strict=True)
    ]


def unseen_scores(spec: ViewSpec, rows: Floats, folds: NDArray[np.int64]) -> Floats:
    """Returns out-of-fold scores.

    A detector overfits the rows that it was fitted on, and some kinds far more than others.
    """
    scores, scored = np.empty(len(rows)), rows
    if np.ptp(rows, axis=0).max() < ROUNDING:  # a tail of tied scores would make rounding look infinitely rare
        scored = rows + np.random.default_rng(0).normal(0, ROUNDING, rows.shape)
    for fold in np.unique(folds):
        scores[folds == fold] = ViewDetector.fit(spec, rows[folds != fold]).score(scored[folds == fold])
    return scores


def _imputed_rows(
    rows: NDArray[np.float32], trained: NDArray[np.bool_], embeddings: Embeddings | None
) -> NDArray[np.float32]:
    """Replaces the `trained` values by those of a similar unseen image, so that each class keeps its habits."""
    is_unseen = np.asarray(~trained.any(axis=1))
    donors = _imputed(np.flatnonzero(is_unseen).astype(np.float64), is_unseen).astype(np.intp)
    if embeddings is not None:
        donors[~is_unseen] = np.flatnonzero(is_unseen)[matched(embeddings[~is_unseen], embeddings[is_unseen])]
    return np.where(trained, rows[donors], rows)


def _imputed(values: Floats, is_usable: NDArray[np.bool_]) -> Floats:
    """Puts `values` in the usable places, and repeats them in turn to fill the others."""
    filled = np.empty(len(is_usable))
    filled[is_usable], filled[~is_usable] = values, np.resize(values, (~is_usable).sum())
    return filled

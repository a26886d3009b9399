"""Fits the views on reference rows, and calibrates their fused score on rows held out."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from lpath_stream.scoring.baseline import Baseline
from lpath_stream.scoring.calibration import Calibration
from lpath_stream.scoring.reasons import Wording
from lpath_stream.scoring.rows import ROUNDING, Floats
from lpath_stream.scoring.scorer import CalibrationRows, Scorer, columns_of
from lpath_stream.scoring.tail import Tail
from lpath_stream.scoring.view import View, ViewDetector, ViewSpec


class Reference(NamedTuple):
    rows: NDArray[np.float32]
    folds: NDArray[np.int64]  # rows of one scene share a fold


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
    """`wording` names the columns in order."""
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


def unseen_scores(spec: ViewSpec, rows: Floats, folds: NDArray[np.int64]) -> Floats:
    """A detector flatters the rows that it was fitted on, and some kinds far more than others."""
    scores, scored = np.empty(len(rows)), rows
    if np.ptp(rows, axis=0).max() < ROUNDING:  # a tail of tied scores would make rounding look infinitely odd
        scored = rows + np.random.default_rng(0).normal(0, ROUNDING, rows.shape)
    for fold in np.unique(folds):
        scores[folds == fold] = ViewDetector.fit(spec, rows[folds != fold]).score(scored[folds == fold])
    return scores

"""Refits a scorer to labels. Labelled images are not a random sample, so none of them calibrates it."""

from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from lpath_stream.scoring.calibration import Calibration
from lpath_stream.scoring.embeddings import Embeddings
from lpath_stream.scoring.fine_images import LEAST_FOR_A_KIND, FineImages
from lpath_stream.scoring.marked_view import LEAST_REAL, fit_marked_view
from lpath_stream.scoring.rows import Floats
from lpath_stream.scoring.scorer import Scorer
from lpath_stream.scoring.view import MARKED

FOLDS = 5
SHRINKAGE = 0.1
FINE_QUANTILE = 0.8  # of the normal scores: what an image like the fine ones scores. Only higher ones need the test


def can_weigh_views(scorer: Scorer) -> bool:
    """Returns whether a view can be added.

    That needs the rows of every calibration, and only the common one keeps them.
    """
    return scorer.calibration_rows is not None and not scorer.by_source


def refitted(
    scorer: Scorer,
    rows: NDArray[np.float32],
    is_real: NDArray[np.bool_],
    embeddings: Embeddings | None = None,
    held_out: NDArray[np.bool_] | None = None,
) -> Scorer:
    """Returns the scorer fitted to these labels, in place of any earlier ones.

    Rows that are `held_out` are not fitted on, but they still count where the method depends on the number of labels.
    """
    used = np.ones(len(rows), bool) if held_out is None else ~held_out
    as_kinds = bool((~is_real).sum() >= LEAST_FOR_A_KIND)
    fine, real = rows[used & ~is_real].astype(np.float64), rows[used & is_real].astype(np.float64)
    fine_images = FineImages.fit(fine, real, *_normal_moments(scorer), as_kinds) if len(fine) else None
    if can_weigh_views(scorer):
        return calibrated(
            _with_marked_view(
                replace(scorer, fine_images=fine_images),
                real,
                None if embeddings is None else embeddings[used & is_real],
            )
        )
    return replace(scorer, fine_images=fine_images and _scoring_as_normal(fine_images, scorer.calibration.scores))


def calibrated(scorer: Scorer) -> Scorer:
    """Returns the scorer calibrated again on its own `calibration_rows`."""
    kept = scorer.calibration_rows
    assert kept
    fused = scorer.fuse(list(kept.view_scores))
    scorer = replace(scorer, fine_images=scorer.fine_images and _scoring_as_normal(scorer.fine_images, fused))
    scores = scorer.excused(kept.rows, fused, as_if_unlabelled=True)
    return replace(scorer, calibration=Calibration(np.sort(scores), scorer.calibration.extrapolates))


def flagged_when_held_out(
    scorer: Scorer,
    rows: NDArray[np.float32],
    is_real: NDArray[np.bool_],
    rate: float,
    embeddings: Embeddings | None = None,
) -> NDArray[np.bool_]:
    """Returns whether a refit on the other folds flags each labelled image. Neighbours in a stream share a fold."""
    folds, flagged = np.empty(len(rows), np.int64), np.empty(len(rows), bool)
    for alike in (is_real, ~is_real):
        folds[alike] = FOLDS * np.arange(alike.sum()) // max(alike.sum(), 1)
    for held_out in (folds == fold for fold in np.unique(folds)):
        own = None if embeddings is None else embeddings[held_out]
        flagged[held_out] = (
            refitted(scorer, rows, is_real, embeddings, held_out).judge(rows[held_out], rate, None, own).is_ood
        )
    return flagged


def _with_marked_view(scorer: Scorer, real: Floats, embeddings: Embeddings | None) -> Scorer:
    kept = scorer.calibration_rows
    assert kept
    views = [view for view in scorer.views if view.spec.name != MARKED]
    scores = kept.view_scores[: len(views)]
    if len(real) >= LEAST_REAL:
        weight, extrapolates = sum(view.spec.weight for view in views), scorer.calibration.extrapolates
        normal = kept.rows.astype(np.float64)
        if embeddings is not None and kept.embeddings is not None:
            normal, real = np.hstack([normal, kept.embeddings]), np.hstack([real, embeddings])
        view, unseen = fit_marked_view(scorer.statistics, normal, real, weight, extrapolates)
        views, scores = [*views, view], np.vstack([scores, unseen])
    return replace(scorer, views=views, calibration_rows=replace(kept, view_scores=scores))


def _scoring_as_normal(fine_images: FineImages, normal_scores: Floats) -> FineImages:
    return replace(fine_images, score=np.quantile(normal_scores, [FINE_QUANTILE]))


def _normal_moments(scorer: Scorer) -> tuple[Floats, Floats]:
    centre, spread = scorer.baseline.centre, scorer.baseline.spread
    correlation = np.eye(len(centre))
    if kept := scorer.calibration_rows:
        standard = (kept.rows - centre) / spread
        shrinkage = max(SHRINKAGE, len(centre) / (len(centre) + 3 * len(standard)))
        correlation = (1 - shrinkage) * np.cov(standard, rowvar=False) + shrinkage * correlation
    return centre, correlation * np.outer(spread, spread)

"""Turns feature rows into verdicts.

Each depends only on its float32 row, and on its source if that is calibrated apart.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from lpath_stream.common.fault_names import BLANK, CLASSIFIERS, OTHER
from lpath_stream.common.stored import stored_as
from lpath_stream.errors import UsageError
from lpath_stream.scoring.baseline import Baseline
from lpath_stream.scoring.calibration import Calibration, images_needed
from lpath_stream.scoring.causes import Diagnosis, Symptoms
from lpath_stream.scoring.embeddings import Embeddings
from lpath_stream.scoring.fine_images import FineImages
from lpath_stream.scoring.reasons import MAX_REASONS, Wording, blank, not_finite, notable_views, reasons_for
from lpath_stream.scoring.rows import Floats, sum_columns
from lpath_stream.scoring.view import MARKED, View

# The score of a blank frame, and of a row with a NaN or an infinity in it.
# It is finite, because it has to go into JSON.
MAX_SCORE = 1e30


class Verdicts(NamedTuple):
    scores: Floats
    p_values: Floats
    is_ood: NDArray[np.bool_]


class SourceNorm(NamedTuple):
    """Holds the calibration and the baseline of one source."""

    calibration: Calibration
    baseline: Baseline


@stored_as("rows view_scores", optional="embeddings")
@dataclass(frozen=True)
class CalibrationRows:
    """Holds the rows that the calibration was made from, so that `refit` can reweigh the views without the images."""

    rows: NDArray[np.float32]
    view_scores: Floats  # (views, rows), each by a detector that had not seen the row
    embeddings: Embeddings | None = None  # of the same images, if the bundle logs any


@dataclass(frozen=True)
class Scorer:
    statistics: list[str]
    wording: Wording
    views: list[View]
    calibration: Calibration
    blank_limits: dict[str, float]  # a row at or below all of these is a blank frame; empty for no such rule
    baseline: Baseline
    by_source: dict[str, SourceNorm] = field(default_factory=dict)  # the sources that are calibrated apart
    calibration_rows: CalibrationRows | None = None  # bundles of the first release lack them
    fine_images: FineImages | None = None  # an image that is like them scores as a normal one

    @cached_property
    def level_columns(self) -> list[int]:
        return [index for index, name in enumerate(self.statistics) if name.startswith(("mean_", "spread_"))]

    @property
    def embedding_length(self) -> int:
        kept = self.calibration_rows
        return 0 if kept is None or kept.embeddings is None else kept.embeddings.shape[1]

    def norm_of(self, source: str | None) -> SourceNorm:
        return SourceNorm(self.calibration, self.baseline) if source is None else self.by_source[source]

    def check_rate(self, rate: float) -> None:
        images_needed(rate)
        self.calibration.check_rate(rate)
        for source, norm in self.by_source.items():
            try:
                norm.calibration.check_rate(rate)
            except UsageError as error:
                raise UsageError(f"For the source {source!r}: {error}") from None

    def scores(self, rows: NDArray[np.float32], embeddings: Embeddings | None = None) -> Floats:
        """`embeddings` are needed once `refit` has learned from them."""
        finite = np.isfinite(rows).all(axis=1)
        scores = np.full(len(rows), MAX_SCORE)
        usable = rows if finite.all() else rows[finite]
        view_scores = self.view_scores(usable, None if embeddings is None else embeddings[finite])
        scores[finite] = self.excused(usable, np.fmin(self.fuse(view_scores), MAX_SCORE))
        scores[self.is_blank(rows)] = MAX_SCORE
        return scores

    def excused(self, rows: NDArray[np.float32], fused: Floats, as_if_unlabelled: bool = False) -> Floats:
        """Returns the fused scores, lowered for the rows that are similar to the images marked fine."""
        if (fine := self.fine_images) is None:
            return fused
        scores = fused.copy()
        unusual = np.flatnonzero((fused > fine.score) & (fused < MAX_SCORE))
        scores[unusual[fine.covers(rows[unusual].astype(np.float64), as_if_unlabelled)]] = fine.score
        return scores

    def view_scores(self, rows: NDArray[np.float32], embeddings: Embeddings | None = None) -> list[Floats]:
        return [view.score(columns) for view, columns in zip(self.views, self._by_view(rows, embeddings), strict=True)]

    def fuse(self, view_scores: list[Floats]) -> Floats:
        """Returns minus the log of the weighted harmonic mean of the views' p-values.

        A weak view dilutes no strong one.
        """
        if len(self.views) == 1:
            return view_scores[0]
        total = sum(view.spec.weight for view in self.views)
        terms = np.array(
            [
                view.evidence(scores) + math.log(view.spec.weight / total)
                for view, scores in zip(self.views, view_scores, strict=True)
            ]
        )
        peak = terms.max(axis=0)
        with np.errstate(invalid="ignore"):  # a view that overflows gives NaN, which counts as the highest score
            return np.asarray(peak + np.log(sum_columns(np.exp(np.maximum(terms - peak, -50)).T)))

    def judge(
        self,
        rows: NDArray[np.float32],
        rate: float | Floats,
        sources: Sequence[str | None] | None = None,
        embeddings: Embeddings | None = None,
    ) -> Verdicts:
        scores = self.scores(rows, embeddings)
        p_values = self.calibration.p_values(scores)
        if self.by_source and sources is not None:
            indices: dict[str | None, list[int]] = {}
            for index, source in enumerate(sources):
                indices.setdefault(source, []).append(index)
            for source in self.by_source.keys() & indices.keys():
                assert source is not None
                p_values[indices[source]] = self.by_source[source].calibration.p_values(scores[indices[source]])
        return Verdicts(scores, p_values, (p_values <= rate) | (scores == MAX_SCORE))

    def diagnose(
        self, rows: NDArray[np.float32], is_ood: NDArray[np.bool_], embeddings: Embeddings | None = None
    ) -> list[Diagnosis]:
        """Returns a cause and at least one reason for each flagged row, and neither for a normal one."""
        found = [Diagnosis()] * len(rows)
        finite = np.isfinite(rows).all(axis=1)
        if len(flagged := np.flatnonzero(is_ood & finite)):
            own = self._or_zeros(embeddings, len(rows))[flagged]
            symptoms = self.symptoms(rows[flagged], np.array(self.view_scores(rows[flagged], own)))
            explained = reasons_for(self.views, self._by_view(rows[flagged], own), symptoms.by_view, self.wording)
            for row, (index, reasons) in enumerate(zip(flagged, explained, strict=True)):
                found[index] = symptoms.diagnosis(row, reasons)
        for index in np.flatnonzero(self.is_blank(rows)):
            first = next(iter(self.blank_limits))
            found[index] = Diagnosis(BLANK, (blank(self.view_of(first), first),))
        for index in np.flatnonzero(~finite):
            broken = [self.statistics[column] for column in np.flatnonzero(~np.isfinite(rows[index]))]
            found[index] = Diagnosis(OTHER, tuple(not_finite(self.view_of(n), n) for n in broken[:MAX_REASONS]))
        return found

    def symptoms(self, rows: NDArray[np.float32], view_scores: Floats | None = None) -> Symptoms:
        """Takes finite rows, and their `view_scores` if those are known."""
        if view_scores is None:
            view_scores = np.array(self.view_scores(rows, self._or_zeros(None, len(rows))))
        scored = zip(self.views, view_scores, strict=True)
        surprises = {view.spec.name: view.tail.surprise(scores) for view, scores in scored}
        return Symptoms(dict(zip(self.statistics, rows.T, strict=True)), surprises)

    def unusual_views(self, rows: NDArray[np.float32]) -> list[list[str]]:
        """Returns the views that find each row unusual, strongest first. A blank or non-finite row has none."""
        count = sum(view.spec.name != MARKED for view in self.views)  # that one comes last, and is a mix of the others
        by_rule = self.is_blank(rows) | ~np.isfinite(rows).all(axis=1)
        surprises = np.empty((0, count)) if by_rule.all() else self.symptoms(rows[~by_rule]).by_view[:, :count]
        found = iter(notable_views(self.views[:count], surprises))
        return [[] if ruled else [self.views[index].spec.name for index in next(found)] for ruled in by_rule]

    def view_of(self, statistic: str) -> str:
        """Returns the name of a statistic's view.

        A classifier's odds of each fault belong to the view of their total.
        """
        scored = next((total for total in CLASSIFIERS.values() if statistic.startswith(total)), statistic)
        return next((view.spec.name for view in self.views if scored in view.spec.statistics), "none")

    def _by_view(self, rows: NDArray[np.float32], embeddings: Embeddings | None) -> list[Floats]:
        found = [columns_of(rows, self.statistics, view.spec.statistics) for view in self.views]
        if self.views[-1].spec.uses_embedding:  # only the view of the images marked real does, which comes last
            if embeddings is None:
                raise TypeError("This scorer needs the embeddings.")
            found[-1] = np.hstack([found[-1], embeddings])
        return found

    def _or_zeros(self, embeddings: Embeddings | None, count: int) -> Embeddings:
        """A cause doesn't depend on the view that uses the embeddings, so it can be found without them."""
        return np.zeros((count, self.embedding_length), np.int8) if embeddings is None else embeddings

    def is_blank(self, rows: NDArray[np.float32]) -> NDArray[np.bool_]:
        """Detects blank frames by a rule, since one outlier among the calibration images could outscore them."""
        flat = columns_of(rows, self.statistics, list(self.blank_limits)) <= list(self.blank_limits.values())
        return np.asarray(flat.all(axis=1) & flat.any(axis=1))


def columns_of(rows: NDArray[np.float32], statistics: list[str], chosen: list[str]) -> Floats:
    return rows[:, [statistics.index(name) for name in chosen]].astype(np.float64)

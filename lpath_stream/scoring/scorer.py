"""Feature rows to verdicts. A verdict depends on its own float32 row and on nothing else."""

from dataclasses import dataclass, replace
from functools import reduce
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from lpath_stream.scoring.calibration import Calibration
from lpath_stream.scoring.reasons import MAX_REASONS, Reason, Wording, explain, not_finite
from lpath_stream.scoring.rows import Floats
from lpath_stream.scoring.view import View, ViewSpec

# The score of a row with a NaN or an infinity in it. It is finite, because it has to go into JSON.
MAX_SCORE = 1e30


class Verdicts(NamedTuple):
    scores: Floats
    p_values: Floats
    is_ood: NDArray[np.bool_]


@dataclass(frozen=True)
class Scorer:
    statistics: list[str]
    wording: Wording
    views: list[View]
    calibration: Calibration

    @classmethod
    def fit(
        cls,
        wording: Wording,
        specs: list[ViewSpec],
        reference: NDArray[np.float32],
        held_out: NDArray[np.float32],
    ) -> Self:
        """`wording` names the columns in order. The views are fitted on `reference` alone."""
        statistics = list(wording)
        views = [View.fit(spec, _columns(reference, statistics, spec)) for spec in specs]
        uncalibrated = cls(statistics, wording, views, Calibration(np.empty(0)))
        return replace(uncalibrated, calibration=Calibration(np.sort(uncalibrated.scores(held_out))))

    def scores(self, rows: NDArray[np.float32]) -> Floats:
        finite = np.isfinite(rows).all(axis=1)
        own = self._by_view(rows[finite])
        if len(self.views) == 1:
            fused = self.views[0].score(own[0])
        else:  # the log of the summed reciprocals of the views' p-values: a weak view dilutes no strong one
            surprises = [view.surprise(columns) for view, columns in zip(self.views, own, strict=True)]
            fused = reduce(np.logaddexp, surprises)
        scores = np.full(len(rows), MAX_SCORE)
        scores[finite] = np.fmin(fused, MAX_SCORE)
        return scores

    def judge(self, rows: NDArray[np.float32], rate: float | Floats) -> Verdicts:
        scores = self.scores(rows)
        p_values = self.calibration.p_values(scores)
        return Verdicts(scores, p_values, (p_values <= rate) | (scores == MAX_SCORE))

    def reasons(self, rows: NDArray[np.float32], is_ood: NDArray[np.bool_]) -> list[tuple[Reason, ...]]:
        """None for a normal row, and at least one for a flagged row."""
        reasons: list[tuple[Reason, ...]] = [()] * len(rows)
        finite = np.isfinite(rows).all(axis=1)
        flagged = np.flatnonzero(is_ood & finite)
        if len(flagged):
            explained = explain(self.views, self._by_view(rows[flagged]), self.wording)
            for index, found in zip(flagged, explained, strict=True):
                reasons[index] = found
        for index in np.flatnonzero(~finite):
            broken = [self.statistics[column] for column in np.flatnonzero(~np.isfinite(rows[index]))]
            reasons[index] = tuple(not_finite(self._view_of(name), name) for name in broken[:MAX_REASONS])
        return reasons

    def _by_view(self, rows: NDArray[np.float32]) -> list[Floats]:
        return [_columns(rows, self.statistics, view.spec) for view in self.views]

    def _view_of(self, statistic: str) -> str:
        return next((view.spec.name for view in self.views if statistic in view.spec.statistics), "none")


def _columns(rows: NDArray[np.float32], statistics: list[str], spec: ViewSpec) -> Floats:
    return rows[:, [statistics.index(name) for name in spec.statistics]].astype(np.float64)

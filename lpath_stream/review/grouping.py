"""Puts alerts of one cause into one group."""

from collections.abc import Hashable

import numpy as np
import pyarrow as pa

from lpath_stream.common.fault_names import NEW_CONTENT, OTHER
from lpath_stream.log.columns import embeddings_of, statistics_of
from lpath_stream.scoring.rows import Floats
from lpath_stream.scoring.scorer import Scorer

USUAL_DEVIATION = 1.5  # standard deviations, within which a statistic says nothing of the cause
# The cosine similarities from which two alerts share a group.
ALIKE_EMBEDDINGS, ALIKE_DEVIATIONS = 0.4, 0.7
MOST_PATTERNS = 300  # for each model; past that, an alert joins the nearest group


class Grouper:
    """Groups alerts by the fault that they name, and the others by what they show: their embedding.

    Without embeddings it goes by the direction in which their statistics deviate, which one cause moves alike.
    """

    def __init__(self, scorers: dict[str, Scorer]) -> None:
        self._scorers = scorers
        self._numbers: dict[Hashable, int] = {}
        self._patterns: dict[Hashable, Floats] = {}  # for each kind of direction: each group's sum

    def groups_of(self, alerts: pa.Table, model_id: str) -> list[int]:
        # After a swap the log has rows of a bundle that wasn't given. Its parent's baseline will do.
        candidates = [self._scorers[model_id]] if model_id in self._scorers else self._scorers.values()
        scorer = next((one for one in candidates if {*one.statistics} <= {*alerts.column_names}), None)
        keys: list[Hashable]
        if scorer is None or "is_learning" in alerts.column_names:  # a camera's reasons name the cause
            pairs = zip(alerts["source"].to_pylist(), alerts["reasons"].to_pylist(), strict=True)
            keys = [(source, reasons[0]["statistic"] if reasons else None) for source, reasons in pairs]
        else:
            causes = alerts["cause"].to_pylist() if "cause" in alerts.column_names else [None] * len(alerts)
            is_unnamed = np.array([cause in (None, OTHER, NEW_CONTENT) for cause in causes])
            patterns = iter(self._patterns_of(alerts.filter(is_unnamed), scorer) if is_unnamed.any() else ())
            keys = [next(patterns) if unnamed else cause for cause, unnamed in zip(causes, is_unnamed, strict=True)]
        return [self._numbers.setdefault(key, len(self._numbers)) for key in keys]

    def _patterns_of(self, alerts: pa.Table, scorer: Scorer) -> list[Hashable]:
        fitted = scorer.calibration_rows.embeddings if scorer.calibration_rows else None
        if fitted is not None and "embedding" in alerts.column_names:
            directions = embeddings_of(alerts, scorer.embedding_length) - fitted.mean(axis=0)
            return self._cluster(scorer.embedding_length, _normalized(directions), ALIKE_EMBEDDINGS)
        with np.errstate(invalid="ignore"):
            standard = (statistics_of(alerts, scorer.statistics) - scorer.baseline.centre) / scorer.baseline.spread
        standard = np.nan_to_num(standard).clip(-1e6, 1e6)
        deviations = np.arcsinh(standard - 0.9 * standard.clip(-USUAL_DEVIATION, USUAL_DEVIATION))
        return self._cluster(tuple(scorer.statistics), _normalized(deviations), ALIKE_DEVIATIONS)

    def _cluster(self, kind: Hashable, directions: Floats, alike: float) -> list[Hashable]:
        sums = self._patterns.get(kind, directions[:1])
        closest = (directions @ _normalized(sums).T).max(axis=1)
        while len(apart := np.flatnonzero(closest < alike)) and len(sums) < MOST_PATTERNS:
            cosines = directions @ directions[apart[0]]
            cosines[apart[0]] = 1
            sums = np.vstack([sums, directions[apart[cosines[apart] >= alike]].mean(axis=0)])
            closest = np.maximum(closest, np.maximum(cosines, directions @ _normalized(sums[-1:])[0]))
        chosen = (directions @ _normalized(sums).T).argmax(axis=1)
        self._patterns[kind] = sums = sums.copy()
        np.add.at(sums, chosen, directions)
        return [(kind, index) for index in chosen.tolist()]


def _normalized(rows: Floats) -> Floats:
    return np.asarray(rows / (np.linalg.norm(rows, axis=1, keepdims=True) + 1e-12))

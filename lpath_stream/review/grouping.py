"""Puts alerts of one cause into one group."""

from collections.abc import Hashable

import numpy as np
import pyarrow as pa

from lpath_stream.common.fault_names import NEW_CONTENT, OTHER
from lpath_stream.log.columns import statistics_of
from lpath_stream.scoring.rows import Floats
from lpath_stream.scoring.scorer import Scorer

USUAL_DEVIATION = 1.5  # standard deviations, within which a statistic says nothing of the cause
LEAST_SIMILARITY = 0.7  # the cosine similarity of two alerts' deviations, from which they share a group
MOST_PATTERNS = 300  # for each model; past that, an alert joins the nearest group


class Grouper:
    """Clusters alerts by the direction in which their statistics deviate.

    One cause moves the same statistics the same way, though which one moves most, and so the reason, may vary.
    """

    def __init__(self, scorers: dict[str, Scorer]) -> None:
        self._scorers = scorers
        self._numbers: dict[Hashable, int] = {}
        self._patterns: dict[tuple[str, ...], Floats] = {}  # by the names of the statistics: each group's sum

    def groups_of(self, alerts: pa.Table, model_id: str) -> list[int]:
        # After a swap the log has rows of a bundle that wasn't given. Its parent's baseline will do.
        candidates = [self._scorers[model_id]] if model_id in self._scorers else self._scorers.values()
        scorer = next((one for one in candidates if {*one.statistics} <= {*alerts.column_names}), None)
        keys: list[Hashable]
        if scorer is None or "is_learning" in alerts.column_names:  # a camera's reasons name the cause
            pairs = zip(alerts["source"].to_pylist(), alerts["reasons"].to_pylist(), strict=True)
            keys = [(source, reasons[0]["statistic"] if reasons else None) for source, reasons in pairs]
        else:
            names = " ".join(scorer.statistics)
            causes = alerts["cause"].to_pylist() if "cause" in alerts.column_names else [None] * len(alerts)
            # A fault that has a name is one group, whatever else its pictures have in common.
            pairs = zip(causes, self._patterns_of(alerts, scorer), strict=True)
            keys = [(names, index) if cause in (None, OTHER, NEW_CONTENT) else cause for cause, index in pairs]
        return [self._numbers.setdefault(key, len(self._numbers)) for key in keys]

    def _patterns_of(self, alerts: pa.Table, scorer: Scorer) -> list[int]:
        with np.errstate(invalid="ignore"):
            standard = (statistics_of(alerts, scorer.statistics) - scorer.baseline.centre) / scorer.baseline.spread
        standard = np.nan_to_num(standard).clip(-1e6, 1e6)
        deviations = _normalized(np.arcsinh(standard - 0.9 * standard.clip(-USUAL_DEVIATION, USUAL_DEVIATION)))
        sums = self._patterns.get(tuple(scorer.statistics), deviations[:1])
        closest = (deviations @ _normalized(sums).T).max(axis=1)
        while len(apart := np.flatnonzero(closest < LEAST_SIMILARITY)) and len(sums) < MOST_PATTERNS:
            cosines = deviations @ deviations[apart[0]]
            cosines[apart[0]] = 1
            sums = np.vstack([sums, deviations[apart[cosines[apart] >= LEAST_SIMILARITY]].mean(axis=0)])
            closest = np.maximum(closest, np.maximum(cosines, deviations @ _normalized(sums[-1:])[0]))
        chosen = (deviations @ _normalized(sums).T).argmax(axis=1)
        sums = sums.copy()
        np.add.at(sums, chosen, deviations)
        self._patterns[tuple(scorer.statistics)] = sums
        return list(chosen.tolist())


def _normalized(rows: Floats) -> Floats:
    return np.asarray(rows / (np.linalg.norm(rows, axis=1, keepdims=True) + 1e-12))

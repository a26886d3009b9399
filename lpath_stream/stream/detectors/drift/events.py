"""The events whose frequency the general drift tests watch, and the evidence that each gives."""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np
from numpy.typing import NDArray

from lpath_stream.scoring.baseline import FEW_EVENTS, crossings, signals, upper_bound
from lpath_stream.scoring.embeddings import neighbourhood_size, worst_frequencies
from lpath_stream.scoring.rows import Floats
from lpath_stream.scoring.scorer import Scorer, SourceNorm
from lpath_stream.stream.cusum import Evidence, Grades, evidence_by_grade, evidence_of

LEVELS = (0.05, 0.01, 0.003, 0.001)  # a p-value's grade is the number of these that it reaches
# Each test of the p-values waits for a stream in which these shares of the images have fallen to each level.
P_VALUE_TESTS = np.array(
    [
        [0.1, 0.2, 0.3, 0.3],  # all have changed
        [0.01, 0.02, 0.03, 0.03],  # a tenth has
        [0.15, 0.05, 0.02, 0],  # many have, a little
    ]
)
# A signal's test waits for its event's odds to grow so much, to at least this share. Half of that it ignores.
ODDS_RATIO, LEAST_CHANGED = 3, 0.08
FAR = 4  # times the distance from the median normal score to the highest


@dataclass(frozen=True)
class Events:
    """The tests are those of the p-values, and then one for each of the baseline's limits."""

    norm: SourceNorm
    levels: Floats
    by_grade: Evidence  # (tests of the p-values, grades)
    usual: Floats  # an upper bound of the frequency of each signal's events
    far_score: float  # so far past every normal score that no scene explains it

    @classmethod
    def of(cls, scorer: Scorer, source: str | None) -> Self:
        """`source` is one that is calibrated apart, or None."""
        calibration, baseline = norm = scorer.norm_of(source)
        count, scores = len(calibration.scores), calibration.scores
        ranks = np.array([max(1, calibration.flagged_ranks(level)) for level in LEVELS])
        levels = ranks / (count + 1)
        usual_levels, usual = upper_bound(ranks - 1, count, FEW_EVENTS), upper_bound(baseline.beyond.ravel(), count)
        kept = scorer.calibration_rows
        if source is None and kept and kept.embeddings is not None:  # another mix of the normal classes is no drift
            p_values = calibration.p_values(scorer.fuse(list(kept.view_scores)))
            usual_levels = np.maximum(usual_levels, worst_frequencies(p_values < levels[:, None], kept.embeddings))
            crossed, size = crossings(signals(kept.rows, scorer.statistics), baseline.limits), neighbourhood_size(count)
            usual = np.maximum(usual, upper_bound(size * worst_frequencies(crossed, kept.embeddings), size, FEW_EVENTS))
        far_score = float(scores[-1] + FAR * (scores[-1] - scores[count // 2]))
        return cls(norm, levels, evidence_by_grade(P_VALUE_TESTS, usual_levels), usual, far_score)

    @property
    def tests(self) -> int:
        return len(P_VALUE_TESTS) + len(self.usual)

    @cached_property
    def while_learning(self) -> Evidence:
        """`of_hits` for a source that doesn't know its own baseline yet."""
        return self.of_hits(np.ones(len(self.usual)))

    def grades(self, p_values: Floats) -> Grades:
        return np.asarray((p_values <= self.levels[:, None]).sum(axis=0))

    def hits(self, values: Floats) -> NDArray[np.bool_]:
        return crossings(values, self.norm.baseline.limits)

    def of_hits(self, source_bounds: Floats | None = None) -> Evidence:
        """`source_bounds` are those of one source, where it has a baseline of its own."""
        usual = np.maximum(self.usual, 0 if source_bounds is None else source_bounds)
        is_hopeless = usual > 0.9  # such an event can't become much more frequent
        usual[is_hopeless] = 0.5
        evidence = evidence_of(usual, np.maximum(ODDS_RATIO * usual / (1 + (ODDS_RATIO - 1) * usual), LEAST_CHANGED))
        evidence[1, is_hopeless] = evidence[0, is_hopeless]
        return evidence

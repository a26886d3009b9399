"""The events whose frequency the drift test watches, and the evidence that each gives."""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np
from numpy.typing import NDArray

from lpath_stream.scoring.baseline import Baseline, crossings, upper_bound
from lpath_stream.scoring.calibration import Calibration
from lpath_stream.scoring.rows import Floats
from lpath_stream.stream.cusum import Evidence, evidence_of, in_whole_numbers

LEVELS = (0.001, 0.003, 0.01, 0.05)
# Each test of the p-values waits for a stream in which these shares of the images have fallen to each level.
P_VALUE_TESTS = np.array(
    [
        [0.3, 0.3, 0.2, 0.1],  # all have changed
        [0.03, 0.03, 0.02, 0.01],  # a tenth has
        [0, 0.02, 0.05, 0.15],  # many have, a little
    ]
)
# A signal's test waits for its event's odds to grow so much, to at least this share. Half of that it ignores.
ODDS_RATIO, LEAST_CHANGED = 3, 0.08


@dataclass(frozen=True)
class Events:
    """The tests are those of the p-values, and then one for each of the baseline's limits."""

    baseline: Baseline
    levels: Floats
    by_levels: Evidence  # (levels + 1, tests of the p-values): for a p-value that is above so many levels
    usual: Floats  # an upper bound of the frequency of each signal's events
    far_score: float  # so far past every normal score that no scene explains it

    @classmethod
    def of(cls, calibration: Calibration, baseline: Baseline) -> Self:
        count = len(calibration.scores)
        ranks = np.array([max(1, calibration.flagged_ranks(level)) for level in LEVELS])
        # Each level's term has a mean of at most its share, so the whole ratio has a mean of at most 1.
        terms = np.pad(P_VALUE_TESTS / upper_bound(ranks - 1, count), ((0, 0), (0, 1)))
        ratios = 1 - P_VALUE_TESTS.sum(axis=1) + terms[:, ::-1].cumsum(axis=1).T[::-1]
        far_score = 2 * calibration.scores[-1] - calibration.scores[count // 2]
        usual = upper_bound(baseline.beyond.ravel(), count)
        return cls(baseline, ranks / (count + 1), in_whole_numbers(ratios), usual, float(far_score))

    @property
    def tests(self) -> int:
        return len(P_VALUE_TESTS) + len(self.usual)

    @cached_property
    def while_learning(self) -> Evidence:
        """`of_hits` for a source that doesn't know its own baseline yet."""
        return self.of_hits(np.ones(len(self.usual)))

    def of_p_values(self, p_values: Floats) -> Evidence:
        return self.by_levels.T[:, np.searchsorted(self.levels, p_values)]

    def hits(self, signals: Floats) -> NDArray[np.bool_]:
        return crossings(signals, self.baseline.limits)

    def of_hits(self, source_bounds: Floats | None = None) -> Evidence:
        """`source_bounds` are those of one source, where it has a baseline of its own."""
        usual = np.maximum(self.usual, 0 if source_bounds is None else source_bounds)
        is_hopeless = usual > 0.9  # such an event can't become much more frequent
        usual[is_hopeless] = 0.5
        evidence = evidence_of(usual, np.maximum(ODDS_RATIO * usual / (1 + (ODDS_RATIO - 1) * usual), LEAST_CHANGED))
        evidence[1, is_hopeless] = evidence[0, is_hopeless]
        return evidence

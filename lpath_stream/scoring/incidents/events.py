"""The events whose frequency the drift test watches, and the evidence that each gives."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import NDArray
from scipy.special import betaincinv

from lpath_stream.scoring.baseline import Baseline
from lpath_stream.scoring.calibration import Calibration
from lpath_stream.scoring.incidents.cusum import Evidence, evidence_of
from lpath_stream.scoring.rows import Floats

# A p-value at or below the first, and how frequent that is after the change that the test is quickest for.
P_VALUE_TESTS = ((0.001, 0.6), (0.01, 0.85), (0.003, 0.09), (0.01, 0.12), (0.05, 0.25))
RARE = 0.01
# A test waits for the odds of its event to grow so much. It ignores about half of that for ever.
ODDS_RATIO = 3
# The chance that the calibration images understate one event's frequency by more than is allowed for.
DOUBT = 1e-4


@dataclass(frozen=True)
class Events:
    """Small p-values first, then each signal below its low limit, and then each above its high one."""

    baseline: Baseline
    levels: Floats
    usual: Floats  # an upper bound of each event's frequency
    far_score: float  # so far past every normal score that no scene explains it

    @classmethod
    def of(cls, calibration: Calibration, baseline: Baseline) -> Self:
        count = len(calibration.scores)
        ranks = np.array([max(1, calibration.flagged_ranks(level)) for level, _ in P_VALUE_TESTS])
        usual = upper_bound(np.append(ranks - 1, baseline.beyond), count)
        far_score = 2 * calibration.scores[-1] - calibration.scores[count // 2]
        return cls(baseline, ranks / (count + 1), usual, float(far_score))

    def hits(self, signals: Floats, p_values: Floats) -> NDArray[np.bool_]:
        low, high = self.baseline.limits
        return np.hstack([p_values[:, None] <= self.levels, signals < low, signals > high])

    def evidence(self, own_bounds: Floats | None = None) -> Evidence:
        """`own_bounds` are those of one source's signals, where it has a look of its own."""
        usual, tests = self.usual.copy(), len(P_VALUE_TESTS)
        if own_bounds is not None:
            usual[tests:] = np.maximum(usual[tests:], own_bounds)
        is_hopeless = usual > 0.9  # such an event can't become much more frequent
        usual[is_hopeless] = 0.5
        changed = ODDS_RATIO * usual / (1 + (ODDS_RATIO - 1) * usual)
        changed[:tests] = np.maximum(changed[:tests], [frequency for _, frequency in P_VALUE_TESTS])
        evidence = evidence_of(usual, changed)
        evidence[1, is_hopeless] = evidence[0, is_hopeless]
        return evidence


def upper_bound(hits: Floats, count: float) -> Floats:
    """Clopper and Pearson's. With the plain frequency, a bundle that erred low would drift into an incident."""
    bound: Floats = betaincinv(hits + 1, np.maximum(count - hits, 1e-3), 1 - DOUBT)
    return bound

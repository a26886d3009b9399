"""Turns scores into conformal p-values, by their rank among normal images that no stage was fitted on."""

import math
from dataclasses import dataclass

import numpy as np
from scipy.special import betaincinv, ndtr

from lpath_stream.errors import UsageError
from lpath_stream.scoring.rows import Floats
from lpath_stream.scoring.tail import LEAST_WITH_TAIL, excess_for, spreads_for, tail_size

# Scores this close are tied, so that another machine's `log` can't move a row across a calibration score.
TIE_TOLERANCE = 1e-11
MOST_NATS = 50  # keeps an extrapolated p-value above 0
SIMULATIONS = 20_000


@dataclass(frozen=True)
class Calibration:
    scores: Floats  # sorted
    extrapolates: bool = False  # then a score is a fused one: minus the log of the views' own estimate of its p-value

    def p_values(self, scores: Floats) -> Floats:
        below = np.searchsorted(self.scores, scores - TIE_TOLERANCE * np.abs(scores))
        p_values: Floats = (1 + len(self.scores) - below) / (len(self.scores) + 1)
        if not self.extrapolates:
            return p_values
        # Each view has a highest image of its own, so ranks alone would make a score near the top look too rare.
        by_rank = np.where(below < len(self.scores), p_values, 0)
        return np.maximum(by_rank, np.exp(-np.minimum(scores, MOST_NATS)))

    def proves(self, rate: float) -> bool:
        """Returns whether ranks alone guarantee the rate, whatever the shape of the tail."""
        return len(self.scores) >= images_needed(rate)

    def check_rate(self, rate: float) -> None:
        """Raises if the rate is below the smallest p-value, since nothing could then be flagged."""
        if not (self.proves(rate) or self.extrapolates):
            raise UsageError(
                f"A false-alarm rate of {rate:g} needs {images_needed(rate):,} calibration images, and this "
                f"bundle has {len(self.scores):,}. Choose {lowest_rate(len(self.scores)):g} or more, "
                "or fit again at the rate that you want."
            )

    def true_rate_range(self, rate: float) -> tuple[float, float]:
        """Returns a 90% interval for the true false-alarm rate, which follows a Beta distribution."""
        count = len(self.scores)
        if self.extrapolates and not self.proves(rate):
            return _extrapolated_range(count, rate)
        ranks = self.flagged_ranks(rate)
        low, high = betaincinv(ranks, count + 1 - ranks, [0.05, 0.95])
        return float(low), float(high)

    def flagged_ranks(self, rate: float) -> int:
        """Returns how many of the possible p-values are at most the rate."""
        count = len(self.scores)
        return int((np.arange(1, count + 1) / (count + 1) <= rate).sum())


def _extrapolated_range(count: int, rate: float) -> tuple[float, float]:
    """Simulates the interval of the true rate.

    It holds only if the tail has the shape that `Tail.predictive` assumes.
    """
    rng, top = np.random.default_rng(0), tail_size(count)
    if count < LEAST_WITH_TAIL:
        scores = rng.normal(size=(SIMULATIONS, count))
        rates = ndtr(-scores.mean(axis=1) - scores.std(axis=1, ddof=1) * spreads_for(rate, count))
    else:  # the ordered scores of an exponential tail are sums of independent steps
        steps = rng.exponential(size=(SIMULATIONS, top))
        highest = -np.log(rng.beta(top + 1, count - top, SIMULATIONS)) + steps @ (1 / np.arange(1, top + 1))
        rates = np.exp(-highest - excess_for(-math.log(rate * (count + 1)), steps.sum(axis=1), top))
    low, high = np.quantile(rates, [0.05, 0.95])
    return float(low), float(high)


def images_needed(rate: float) -> int:
    """Returns the fewest calibration images whose smallest p-value, 1 / (n + 1), is at most the rate."""
    if not 1e-9 <= rate < 1:
        raise UsageError(f"The false-alarm rate must be at least 1e-9 and below 1, not {rate:g}. For 1%, give 0.01.")
    count = max(1, math.floor(1 / rate) - 2)
    while 1 / (count + 1) > rate:
        count += 1
    return count


def lowest_rate(count: int) -> float:
    """Returns the lowest rate that so many calibration images can keep, rounded up to three digits."""
    scale: int = 10 ** (2 + math.ceil(math.log10(count + 1)))
    return math.ceil(scale / (count + 1)) / scale

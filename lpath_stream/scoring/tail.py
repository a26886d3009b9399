"""Maps a view's score to its surprise: minus the log of the share of normal images that score higher."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy.special import stdtrit

from lpath_stream.common.stored import stored_as
from lpath_stream.scoring.rows import Floats

KNOTS = 33
# The highest scores are too few to rank by. They set the slope of a straight line, which has no ceiling.
TAIL_SHARE, LEAST_TAIL, MAX_TAIL = 0.1, 10, 200
# An exponential tail that is fitted to fewer scores is so long that nothing is flagged.
LEAST_WITH_TAIL = 2 * LEAST_TAIL
LEAST_GAP = 1e-6
NATS_BEYOND = np.geomspace(0.25, 32, 15)


@stored_as("scores surprises")
@dataclass(frozen=True)
class Tail:
    """Interpolates the surprise linearly between knots, and extrapolates it past the last.

    A view whose normal scores have a heavy tail gets a gentle slope, so that its outliers drown no other view.
    """

    scores: Floats  # strictly increasing
    surprises: Floats

    @classmethod
    def fit(cls, scores: Floats) -> Self:
        count = len(scores)
        top = tail_size(count)
        surprises = np.linspace(np.log1p(1 / count), np.log((count + 1) / (top + 1)), KNOTS)
        knots = np.quantile(scores, -np.expm1(-surprises), method="weibull")
        knots = np.append(knots, np.sort(scores)[-top:].mean())  # an exponential tail's mean is one nat out
        return cls(_increasing(knots), np.append(surprises, surprises[-1] + 1))

    @classmethod
    def predictive(cls, scores: Floats, gaussian: bool) -> Self:
        """Fits a tail that follows the ranks up to the highest score, and a predictive distribution beyond it.

        No normal image then seems rarer than one in all of them. The fewer the scores are, the more slowly the surprise
        grows past the highest.
        """
        count, top = len(scores), tail_size(len(scores))
        surprises = np.linspace(np.log1p(1 / count), np.log(count + 1), KNOTS)
        knots = np.quantile(scores, -np.expm1(-surprises), method="weibull")
        start, *highest = np.sort(scores)[-top - 1 :]
        beyond = knots[-1] + excess_for(NATS_BEYOND, np.sum(highest - start), top)
        if gaussian:
            beyond = scores.mean() + scores.std(ddof=1) * spreads_for(np.exp(-surprises[-1] - NATS_BEYOND), count)
        knots = np.append(knots, np.maximum(beyond, knots[-1]))
        return cls(_increasing(knots), np.append(surprises, surprises[-1] + NATS_BEYOND))

    def surprise(self, scores: Floats) -> Floats:
        start = np.searchsorted(self.scores[1:-1], scores)
        slopes = np.diff(self.surprises) / np.diff(self.scores)
        surprise: Floats = np.maximum(self.surprises[start] + (scores - self.scores[start]) * slopes[start], 0)
        return surprise


def tail_size(count: int) -> int:
    return min(int(np.clip(count * TAIL_SHARE, LEAST_TAIL, MAX_TAIL)), count // 2)


def excess_for(nats: Floats | float, total: Floats | float, count: int) -> Floats:
    """Returns how much further out a score is so many nats rarer, in an exponential tail of unknown scale.

    All that is known of the scale is that `count` excesses added up to `total`, which gives a Lomax distribution.
    """
    return np.asarray(total * np.expm1(nats / count))


def spreads_for(share: Floats | float, count: int) -> Floats:
    """Returns the distance above the mean of `count` Gaussian scores, in standard deviations, that `share` of new ones
    exceed.
    """
    return np.asarray(-stdtrit(count - 1, share) * np.sqrt(1 + 1 / count))


def _increasing(knots: Floats) -> Floats:
    spaced: Floats = knots[0] + np.append(0, np.maximum(np.diff(knots), LEAST_GAP).cumsum())
    return spaced

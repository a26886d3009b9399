"""Summarises the distribution of each statistic over the normal rows, for the drift test to compare a stream with."""

from dataclasses import dataclass, replace
from functools import cache
from typing import Self

import numpy as np
from numpy.typing import NDArray
from scipy.special import betaincinv

from lpath_stream.common.stored import stored_as
from lpath_stream.scoring.rows import ROUNDING, Floats
from lpath_stream.scoring.scaling import LEAST_SPREAD

RANGE_SHARES = (0.005, 0.05, 0.5, 0.95, 0.995)
# A shift of all images shows at the first, and a few strange ones among normal ones at the second.
SIDE_SHARES = (0.2, 0.0004)
# The chance that the calibration images understate one event's frequency by more than is allowed for.
DOUBT = 1e-4
FEW_EVENTS = 30  # times as much doubt is allowed where the events are few, and not the signals' hundreds
MEANS = ("mean_red", "mean_green", "mean_blue")


@stored_as("ranges limits beyond steps")
@dataclass(frozen=True)
class Baseline:
    ranges: Floats  # (RANGE_SHARES, statistics)
    limits: Floats  # (SIDE_SHARES, 2, signals): the lower and the upper quantile of each signal, at those shares
    beyond: Floats  # the same shape: how many of the rows lay beyond each limit
    steps: Floats  # (signals,): the median difference between unrelated rows; infinite for a signal that never moves

    @classmethod
    def fit(cls, rows: NDArray[np.float32], statistics: list[str]) -> Self:
        values = signals(rows, statistics)
        limits = np.quantile(values, [[share, 1 - share] for share in SIDE_SHARES], axis=1, method="nearest")
        limits += [[-ROUNDING], [ROUNDING]]  # so that a tied value crosses none on another device
        shuffled = np.random.default_rng(0).permutation(values.T)
        steps = np.median(np.abs(shuffled - np.roll(shuffled, 1, axis=0)), axis=0)
        beyond = crossings(values, limits).sum(axis=1).reshape(limits.shape).astype(np.float64)
        ranges = np.quantile(rows.astype(np.float64), RANGE_SHARES, axis=0)
        return cls(ranges, limits, beyond, np.where(steps > ROUNDING, steps, np.inf))

    def with_sample_sizes(self, sizes: Floats, count: int) -> Self:
        """Widens the baseline, where its `count` rows have smaller effective sample `sizes`: (low and high,
        statistics).

        The drift test then allows for as many crossings as it would with that few rows.
        """
        shares = np.ones(self.beyond.shape[1:])
        shares[:, : sizes.shape[1]] = np.minimum(sizes / count, 1)
        bounds = upper_bound(np.arange(count + 1.0), count)
        allowed = np.searchsorted(bounds, upper_bound(self.beyond * shares, count * shares)).clip(max=count)
        return replace(self, beyond=np.where(shares < 1, allowed, self.beyond))

    @property
    def centre(self) -> Floats:
        return np.asarray(self.ranges[2])

    @property
    def spread(self) -> Floats:
        """Estimates each statistic's standard deviation from its quantiles, as if it were Gaussian."""
        return np.asarray(np.maximum((self.ranges[3] - self.ranges[1]) / 3.29, LEAST_SPREAD))


def upper_bound(hits: Floats, count: float | Floats, doubt_factor: float = 1) -> Floats:
    """Returns the Clopper-Pearson upper bound of a frequency.

    With the plain frequency, a bundle whose estimate was too low would drift into an incident.
    """
    bound: Floats = betaincinv(hits + 1, np.maximum(count - hits, 1e-3), 1 - doubt_factor * DOUBT)
    return bound


def crossings(signals: Floats, limits: Floats) -> NDArray[np.bool_]:
    """Returns whether each row crosses each limit, as (limits, rows). `signals` is (signals, rows)."""
    return np.vstack([crossed for low, high in limits[..., None] for crossed in (signals < low, signals > high)])


def signals(rows: NDArray[np.float32], statistics: list[str]) -> Floats:
    """Returns the values that the drift test follows, as (signals, rows).

    They are the statistics, and then each channel's mean less the others', which shows a swap of colours.
    """
    values = np.ascontiguousarray(rows.T, np.float64)
    means = values[_mean_columns(tuple(statistics))]
    with np.errstate(invalid="ignore"):
        return np.vstack([values, means - (means[[1, 2, 0]] + means[[2, 0, 1]]) / 2]) if len(means) else values


@cache
def _mean_columns(statistics: tuple[str, ...]) -> list[int]:
    return [statistics.index(name) for name in MEANS if name in statistics]

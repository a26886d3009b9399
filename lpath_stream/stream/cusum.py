"""Page's CUSUM, which tests whether an event has become more frequent.

Evidence is in whole numbers, so that batching can't change a sum.
"""

import math
from typing import TypeAlias

import numpy as np
from numpy.typing import NDArray

from lpath_stream.scoring.rows import Floats

Evidence: TypeAlias = NDArray[np.int64]  # (tests,), or (tests, records)
Grades: TypeAlias = NDArray[np.intp]  # how many of some ever rarer levels each record reaches
FULL_WEIGHT = 1024
NAT = 1024 * FULL_WEIGHT
# An incident closes when every test has given back this much of the threshold.
RECOVERY_SHARE = 0.75
SEGMENT_RESET = 2**44  # more than a segment can add up to


def in_whole_numbers(likelihood_ratios: Floats) -> Evidence:
    """Returns their logarithms, which are still to be multiplied by a weight."""
    return np.array(np.floor(np.log(likelihood_ratios) * (NAT // FULL_WEIGHT)), np.int64)


def evidence_of(usual: Floats, changed: Floats) -> Evidence:
    """Returns the evidence of a miss and of a hit, as (2, tests), for events of these frequencies."""
    return in_whole_numbers(np.array([(1 - changed) / (1 - usual), changed / usual]))


def evidence_by_grade(shares: Floats, usual: Floats) -> Evidence:
    """Returns the evidence of each grade, as (tests, grades), where each test expects its `shares` at each level.

    A level's term has a mean of at most its share while the level is as rare as `usual`, so a ratio's is at most 1.
    """
    terms = np.pad(shares / usual, ((0, 0), (1, 0)))
    return in_whole_numbers(1 - shares.sum(axis=1, keepdims=True) + terms.cumsum(axis=1))


def threshold_for(images_between_false_incidents: float, tests: int) -> int:
    """The sum of the tests' Shiryaev-Roberts statistics grows by at most `tests` an image, which bounds the rate."""
    return math.ceil(NAT * math.log(images_between_false_incidents * tests))


def running_sums(sums: Evidence, evidence: Evidence, starts: NDArray[np.intp]) -> Evidence:
    """Returns the CUSUMs of segments that begin at `starts`, each from its column of `sums`. Overwrites `evidence`."""
    firsts = np.maximum(sums + evidence[:, starts], 0)
    # A sum is the total so far less its lowest point. A deep fall at each start hides the segments before it.
    evidence[:, starts] = -SEGMENT_RESET - np.roll(firsts, 1, axis=1)
    totals = evidence.cumsum(axis=1, out=evidence)
    totals[:, starts] -= firsts
    lows = np.minimum.accumulate(totals, axis=1)
    totals[:, starts] += firsts
    return np.subtract(totals, lows, out=totals)

"""Page's CUSUM, for tests of whether an event has become more frequent."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from lpath_stream.scoring.rows import Floats

Evidence: TypeAlias = NDArray[np.int64]  # (tests,), or (tests, records)
FULL_WEIGHT = 1024
NAT = 1024 * FULL_WEIGHT
# An incident closes when every test has given back this much of the threshold.
RECOVERY_SHARE = 0.75
SEGMENT_RESET = 2**44  # more than a stretch of records can add up to


def in_whole_numbers(likelihood_ratios: Floats) -> Evidence:
    """Their logs, still to be multiplied by a weight."""
    return np.array(np.floor(np.log(likelihood_ratios) * (NAT // FULL_WEIGHT)), np.int64)


def evidence_of(usual: Floats, changed: Floats) -> Evidence:
    """(2, tests): of a miss and of a hit, for events of these frequencies."""
    return in_whole_numbers(np.array([(1 - changed) / (1 - usual), changed / usual]))


def threshold_for(images_between_false_incidents: float, tests: int) -> int:
    """The sum of the tests' Shiryaev-Roberts statistics grows by at most `tests` an image, which bounds the rate."""
    return math.ceil(NAT * math.log(images_between_false_incidents * tests))


def running_sums(sums: Evidence, evidence: Evidence, starts: NDArray[np.intp]) -> Evidence:
    """Of stretches of records that begin at `starts`, each from its column of `sums`. It overwrites `evidence`."""
    firsts = np.maximum(sums + evidence[:, starts], 0)
    # A sum is the total so far less its lowest point. A plunge at each start hides the stretches before it.
    evidence[:, starts] = -SEGMENT_RESET - np.roll(firsts, 1, axis=1)
    totals = evidence.cumsum(axis=1, out=evidence)
    totals[:, starts] -= firsts
    lows = np.minimum.accumulate(totals, axis=1)
    totals[:, starts] += firsts
    return np.subtract(totals, lows, out=totals)


def are_changes(sums: Evidence, is_open: NDArray[np.bool_] | bool, threshold: int) -> NDArray[np.bool_]:
    """For each record, whether its sums open an incident, or close the one that is open."""
    opens: NDArray[np.bool_] = sums.max(axis=0) >= threshold
    return np.where(is_open, sums.min(axis=0) >= RECOVERY_SHARE * threshold, opens) if np.any(is_open) else opens


def sums_after_change(sums: Evidence, is_now_open: bool, threshold: int) -> Evidence:
    return np.maximum(threshold - sums, 0) * is_now_open


@dataclass
class Cusum:
    sums: Evidence  # for a change; or, while an incident is open, for recovery
    is_open: bool = False

    def changes(self, evidence: Evidence, threshold: int) -> Iterator[int]:
        """The records that open or close an incident."""
        start = 0
        while start < evidence.shape[1]:
            signed = evidence[:, start:] * (-1 if self.is_open else 1)
            sums = running_sums(self.sums[:, None], signed, np.zeros(1, np.intp))
            if not (found := np.flatnonzero(are_changes(sums, self.is_open, threshold)).tolist()):
                self.sums = sums[:, -1].copy()
                return
            self.is_open = not self.is_open
            self.sums = sums_after_change(sums[:, found[0]], self.is_open, threshold)
            yield start + found[0]
            start += found[0] + 1

    def state(self) -> list[Any]:
        return [self.sums.tolist(), self.is_open]

    @classmethod
    def from_state(cls, state: list[Any]) -> "Cusum":
        return cls(np.array(state[0], np.int64), state[1])

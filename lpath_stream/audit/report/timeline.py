"""Sums columns over time, in bins that widen as the log goes on."""

from collections import defaultdict

import numpy as np
from numpy.typing import NDArray

from lpath_stream.scoring.rows import Floats

MOST_BINS = 2000
SHOWN_BINS, LEAST_IMAGES_PER_BIN = 80, 25


class Timeline:
    def __init__(self) -> None:
        self.width_ms = 1
        self._bins: dict[int, dict[str, float]] = defaultdict(lambda: defaultdict(float))

    def add(self, times: NDArray[np.int64], columns: dict[str, Floats]) -> None:
        """Adds records to their bins. A record without a timestamp has a negative time, and is left out."""
        is_known = times >= 0
        while True:
            places = np.unique(times[is_known] // self.width_ms)
            if len(self._bins.keys() | set(places.tolist())) <= MOST_BINS:
                break
            self._widen()
        bins = np.searchsorted(places, times[is_known] // self.width_ms)
        for name, values in columns.items():
            for place, total in zip(places.tolist(), np.bincount(bins, values[is_known]).tolist(), strict=True):
                self._bins[place][name] += total

    def shown(self, most_bins: int = SHOWN_BINS) -> tuple[NDArray[np.int64], dict[str, Floats]]:
        """Widens the bins until a chart of them is legible, and returns their starts and each column's sums."""
        most = np.clip(sum(bin_sums["images"] for bin_sums in self._bins.values()) / LEAST_IMAGES_PER_BIN, 2, most_bins)
        while self._bins and (len(self._bins) > most or max(self._bins) - min(self._bins) > SHOWN_BINS):
            self._widen()
        places = sorted(self._bins)
        names = {name for bin_sums in self._bins.values() for name in bin_sums}
        sums = {name: np.array([self._bins[place].get(name, 0.0) for place in places]) for name in names}
        return np.array(places, np.int64) * self.width_ms, sums

    def _widen(self) -> None:
        narrow, self._bins = self._bins, defaultdict(lambda: defaultdict(float))
        self.width_ms *= 2
        for place, sums in narrow.items():
            for name, total in sums.items():
                self._bins[place // 2][name] += total

"""Remembers a camera's past, as a bounded set of dissimilar frame summaries."""

import zlib

import numpy as np

from lpath_stream.stream.detectors.camera.summaries import REGIONS, SUMMARY, Array, Summaries, correlations

SLOTS = 104
_NEIGHBOURS = 8
_REFRESH_EVERY = 8  # frames, when nothing is new
_NEW_COLOUR = 12  # RMS levels from everything remembered
_MOST_ON_PROBATION = 24
_WIDEST_GAP = 36  # LOG steps; a black cover must not make a day look like night
_LIGHT_A_CORRELATION = 100  # so many LOG steps of difference weigh as much as a perfect match of edges


class Memory:
    """Holds the summaries.

    Each is on probation until `trusted_until` passes its frame, so that a slow fault is not learned.
    """

    def __init__(self) -> None:
        self.summaries: Summaries = np.zeros(SLOTS, SUMMARY)
        self.is_used = np.zeros(SLOTS, bool)
        self.trusted_until = np.zeros((), "<i8")
        self.changed_slots: set[int] = set()

    def trusted(self) -> Summaries:
        return self.summaries.take(np.flatnonzero(self.is_used & ~self._on_probation()))

    def in_new_light(self) -> Summaries:
        """Returns the summaries in new light. They are used while on probation, as nothing older is like them."""
        return self.summaries.take(np.flatnonzero(self._on_probation() & self.summaries["is_in_new_light"]))

    def trust_until(self, frame: int) -> None:
        self.trusted_until[...] = max(int(self.trusted_until), frame)

    def checksum(self) -> Array:
        """Returns a checksum of which frames are held, and in which slots."""
        return np.array(zlib.crc32(np.where(self.is_used, self.summaries["frame"], 0).astype("<i8").tobytes()), "<u4")

    def clear(self) -> None:
        self.is_used[:] = False

    def offer(self, summary: Summaries, *, is_eager: bool = False) -> None:
        """Keeps the summary if a refresh is due, or if its colours are new and few others are on probation."""
        every = 1 if is_eager else _REFRESH_EVERY
        if self.is_used.any() and summary["frame"] < self.summaries["frame"][self.is_used].max() + every:
            is_crowded = self._on_probation().sum() >= _MOST_ON_PROBATION
            if is_crowded or not self._is_new(summary):
                return
        self.keep(summary)

    def keep(self, summary: Summaries) -> None:
        slot = self._most_redundant() if self.is_used.all() else int(self.is_used.argmin())
        self.summaries[slot], self.is_used[slot] = summary, True
        self.changed_slots.add(slot)

    def drop_probation(self) -> None:
        self.is_used &= ~self._on_probation()

    def _on_probation(self) -> Array:
        return np.array(self.is_used & (self.summaries["frame"] > self.trusted_until))

    def _is_new(self, summary: Summaries) -> bool:
        gaps = self.summaries["colour"][self.is_used].astype(np.int32) - summary["colour"]
        return bool((gaps * gaps).sum(axis=(1, 2)).min() > _NEW_COLOUR**2 * 3 * REGIONS)

    def _most_redundant(self) -> int:
        """Returns the slot of the older of the two most similar summaries, so that a rare night outlasts any number of
        days.
        """
        colours = self.summaries["colour"].reshape(SLOTS, -1).astype(np.float64)
        products = colours @ colours.T
        distances = products.diagonal()[:, None] + products.diagonal() - 2 * products
        frames, on_probation = self.summaries["frame"], self._on_probation()
        # One on probation may yet be dropped, so it makes only another on probation redundant.
        distances[(frames[:, None] >= frames) | (on_probation[:, None] != on_probation)] = np.inf
        if on_probation.sum() <= _MOST_ON_PROBATION:
            distances[on_probation] = np.inf
        return int(distances.min(axis=1).argmin())


def nearest(summary: Summaries, remembered: Summaries) -> Summaries:
    """Returns the summaries that are most similar in edges and light, so that night is compared with night."""
    region_gaps = np.abs(remembered["light"].astype(np.int32) - summary["light"]).clip(max=_WIDEST_GAP)
    light_gaps = region_gaps.sum(axis=1) / REGIONS
    dissimilarity = light_gaps / _LIGHT_A_CORRELATION - correlations(summary["edges"], remembered["edges"])
    return remembered.take(np.argsort(dissimilarity, kind="stable")[:_NEIGHBOURS])

"""What a camera has looked like: a bounded set of unlike sketches."""

import zlib

import numpy as np

from lpath_stream.stream.detectors.camera.sketches import REGIONS, SKETCH, Array, Sketches, correlations

SLOTS = 104
_NEIGHBOURS = 8
_REFRESH_EVERY = 8  # frames, when nothing is new
_NEW_COLOUR = 12  # RMS levels from everything remembered
_MOST_ON_PROBATION = 24
_WIDEST_GAP = 36  # LOG steps; a black cover must not make a day look like night
_LIGHT_A_CORRELATION = 100  # so many LOG steps of difference weigh as much as a perfect match of edges


class Memory:
    """A sketch is on probation until `trusted_until` passes its frame, so a growing fault can't teach itself."""

    def __init__(self) -> None:
        self.sketches: Sketches = np.zeros(SLOTS, SKETCH)
        self.is_used = np.zeros(SLOTS, bool)
        self.trusted_until = np.zeros((), "<i8")
        self.changed_slots: set[int] = set()

    def trusted(self) -> Sketches:
        return self.sketches.take(np.flatnonzero(self.is_used & ~self._on_probation()))

    def in_new_light(self) -> Sketches:
        """Those that serve while still on probation, since nothing older is like them."""
        return self.sketches.take(np.flatnonzero(self._on_probation() & self.sketches["is_in_new_light"]))

    def trust_until(self, frame: int) -> None:
        self.trusted_until[...] = max(int(self.trusted_until), frame)

    def checksum(self) -> Array:
        """Of which frames are held, and where."""
        return np.array(zlib.crc32(np.where(self.is_used, self.sketches["frame"], 0).astype("<i8").tobytes()), "<u4")

    def clear(self) -> None:
        self.is_used[:] = False

    def offer(self, sketch: Sketches, *, is_eager: bool = False) -> None:
        every = 1 if is_eager else _REFRESH_EVERY
        if self.is_used.any() and sketch["frame"] < self.sketches["frame"][self.is_used].max() + every:
            is_crowded = self._on_probation().sum() >= _MOST_ON_PROBATION
            if is_crowded or not self._is_new(sketch):
                return
        self.keep(sketch)

    def keep(self, sketch: Sketches) -> None:
        slot = self._most_redundant() if self.is_used.all() else int(self.is_used.argmin())
        self.sketches[slot], self.is_used[slot] = sketch, True
        self.changed_slots.add(slot)

    def drop_probation(self) -> None:
        self.is_used &= ~self._on_probation()

    def _on_probation(self) -> Array:
        return np.array(self.is_used & (self.sketches["frame"] > self.trusted_until))

    def _is_new(self, sketch: Sketches) -> bool:
        gaps = self.sketches["colour"][self.is_used].astype(np.int32) - sketch["colour"]
        return bool((gaps * gaps).sum(axis=(1, 2)).min() > _NEW_COLOUR**2 * 3 * REGIONS)

    def _most_redundant(self) -> int:
        """The older of the two most alike, so that a rare night outlasts any number of days."""
        colours = self.sketches["colour"].reshape(SLOTS, -1).astype(np.float64)
        products = colours @ colours.T
        distances = products.diagonal()[:, None] + products.diagonal() - 2 * products
        frames, on_probation = self.sketches["frame"], self._on_probation()
        # One on probation may yet be dropped, so it makes only another on probation redundant.
        distances[(frames[:, None] >= frames) | (on_probation[:, None] != on_probation)] = np.inf
        if on_probation.sum() <= _MOST_ON_PROBATION:
            distances[on_probation] = np.inf
        return int(distances.min(axis=1).argmin())


def nearest(sketch: Sketches, remembered: Sketches) -> Sketches:
    """The sketches most like this one in edges and light, so that night is held against night."""
    light_gaps = (
        np.abs(remembered["light"].astype(np.int32) - sketch["light"]).clip(max=_WIDEST_GAP).sum(axis=1) / REGIONS
    )
    unlikeness = light_gaps / _LIGHT_A_CORRELATION - correlations(sketch["edges"], remembered["edges"])
    return remembered.take(np.argsort(unlikeness, kind="stable")[:_NEIGHBOURS])

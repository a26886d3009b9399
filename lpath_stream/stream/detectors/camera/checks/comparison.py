"""Compares a frame with the nearest remembered summaries, region by region."""

import math

import numpy as np

from lpath_stream.inputs.descriptors import STEPS_AN_OCTAVE
from lpath_stream.stream.detectors.camera.memory import nearest
from lpath_stream.stream.detectors.camera.summaries import (
    COARSE,
    REGION_OF,
    REGIONS,
    Array,
    Summaries,
    by_region,
    correlations,
    upper_median,
)

_STABLE, _FAIRLY_STABLE, _PERSISTENT = 0.45, 0.25, 0.16  # correlations
_MATCHED_SIMILARITY = 0.6
_EDGE_FLOOR = 36 * 6**2  # a region's energy below which its edges are noise
_DETAILED = 40  # steps of coarse detail
_SAMPLE, _LONG_HISTORY = 12, 48  # remembered summaries


class Comparison:
    def __init__(self, summary: Summaries, remembered: Summaries, in_view: Array | None = None) -> None:
        self.summary, self.remembered = summary, remembered
        self.in_view = np.ones(REGIONS, bool) if in_view is None else in_view
        self.neighbours = nearest(summary, remembered)
        self.has_short_history = bool((~remembered["is_in_new_light"]).sum() < _LONG_HISTORY)
        self._compare_edges()
        self._compare_detail()

    def within(self, regions: Array) -> "Comparison":
        """Returns the comparison as if there were no edges outside these regions."""
        summary, remembered = self.summary.copy(), self.remembered.copy()
        for summaries in (summary, remembered):
            summaries["edges"] *= regions[REGION_OF]
        return Comparison(summary, remembered, regions)

    def light_gap(self, regions: Array) -> int:
        """Returns how far the light on these regions is, in LOG steps, from any that is remembered."""
        gaps = self.remembered["light"][:, regions].astype(np.int32) - self.summary["light"][regions]
        return int(upper_median(np.abs(gaps)).min())

    def noise_gained(self, regions: Array) -> float:
        """Returns how many octaves more fine detail these regions have than usual."""
        return int(upper_median(self.roughening[regions])) / STEPS_AN_OCTAVE

    def _compare_edges(self) -> None:
        edges, theirs = self.summary["edges"].astype(np.int32), self.neighbours["edges"].astype(np.int32)
        count, total = len(theirs), theirs.sum(axis=0, dtype=np.int32)
        self.usual_edges = (2 * total + count) // (2 * count)
        self.correlation = float(correlations(edges, self.usual_edges))
        apart, together = _energies(theirs)
        self.expected_correlation = max(0.1, float(np.sqrt(together.sum() / (count * apart.sum() + 1))))

        # Neighbours may be minutes apart and share their clouds, so a sample of the whole past must agree too.
        by_age = np.argsort(self.remembered["frame"], kind="stable")
        stride = math.ceil(len(by_age) / _SAMPLE)
        sample = self.remembered["edges"][by_age[::stride]].astype(np.int32)
        self.is_persistent = _agreement(*_energies(sample), len(sample)) > _PERSISTENT
        stability = np.where(self.is_persistent, _agreement(apart, together, count), 0)
        self.is_stable = self.in_view & (stability > _STABLE)

        energy, shared = by_region(np.array([edges * edges, edges * total]))
        # 1 where the frame matches the neighbours as well as they match each other.
        self.similarity = shared / np.sqrt((energy + _EDGE_FLOOR) * (together + 1.0) * stability.clip(_STABLE, 1))
        self.is_matched = self.in_view & (stability > _FAIRLY_STABLE) & (self.similarity > _MATCHED_SIMILARITY)

    def _compare_detail(self) -> None:
        detail, theirs = self.summary["detail"].astype(np.int32), self.neighbours["detail"].astype(np.int32)
        quartile = len(theirs) // 4
        # Finer detail is taken relative to coarse, since dim light and haze lower both alike.
        sharpness = np.sort(theirs[:, :COARSE] - theirs[:, COARSE:], axis=0)[quartile]
        fine, medium = sharpness - (detail[:COARSE] - detail[COARSE])
        self.softening = np.maximum(fine, 3 * medium // 2)  # noise can hide a loss of the finest
        self.detail_lost = (theirs[:, :COARSE].sum(axis=0) // len(theirs) - detail[:COARSE]).max(axis=0)
        self.roughening = -fine
        coarse = np.sort(theirs[:, COARSE], axis=0)
        self.fading = coarse[quartile] - detail[COARSE]
        usual = coarse[len(theirs) // 2]
        self.has_detail = self.in_view & (usual >= max(_DETAILED, int(upper_median(usual))))


def _energies(edge_maps: Array) -> tuple[Array, Array]:
    """Returns the sum of the maps' energies, and the energy of their sum, for each region."""
    total = edge_maps.sum(axis=0, dtype=np.int32)
    return by_region((edge_maps * edge_maps).sum(axis=0, dtype=np.int32)), by_region(total * total)


def _agreement(apart: Array, together: Array, count: int) -> Array:
    """Returns the mean correlation of pairs of edge maps.

    Sky, water and traffic score low, and so drop out of the checks.
    """
    return np.array((together - apart) / (max(count - 1, 1) * (apart + count * _EDGE_FLOOR)))

"""A frame beside the remembered looks nearest to it, region by region."""

import numpy as np

from lpath_stream.stream.detectors.camera.memory import nearest
from lpath_stream.stream.detectors.camera.sketches import (
    COARSE,
    REGION_OF,
    REGIONS,
    Array,
    Sketches,
    by_region,
    correlations,
    middle,
)

_FIRM, _FAIRLY_FIRM, _LASTING = 0.45, 0.25, 0.16  # correlations
_KEPT_LIKENESS = 0.6
_EDGE_FLOOR = 36 * 6**2  # a region's energy below which its edges are noise
_DETAILED = 40  # steps of coarse detail
_SAMPLE, _SEASONED = 12, 48  # remembered looks


class Comparison:
    def __init__(self, sketch: Sketches, remembered: Sketches, in_view: Array | None = None) -> None:
        self.sketch, self.remembered = sketch, remembered
        self.in_view = np.ones(REGIONS, bool) if in_view is None else in_view
        self.neighbours = nearest(sketch, remembered)
        self.is_young = bool((~remembered["is_in_new_light"]).sum() < _SEASONED)
        self._compare_edges()
        self._compare_detail()

    def within(self, regions: Array) -> "Comparison":
        """As if there were no edges elsewhere."""
        sketch, remembered = self.sketch.copy(), self.remembered.copy()
        for sketches in (sketch, remembered):
            sketches["edges"] *= regions[REGION_OF]
        return Comparison(sketch, remembered, regions)

    def light_gap(self, regions: Array) -> int:
        """How far the light on these regions is, in LOG steps, from any that is remembered."""
        gaps = self.remembered["light"][:, regions].astype(np.int32) - self.sketch["light"][regions]
        return int(middle(np.abs(gaps)).min())

    def _compare_edges(self) -> None:
        edges, theirs = self.sketch["edges"].astype(np.int32), self.neighbours["edges"].astype(np.int32)
        count, total = len(theirs), theirs.sum(axis=0, dtype=np.int32)
        self.usual_edges = (2 * total + count) // (2 * count)
        self.correlation = float(correlations(edges, self.usual_edges))
        apart, together = _energies(theirs)
        self.expected_correlation = max(0.1, float(np.sqrt(together.sum() / (count * apart.sum() + 1))))

        # Neighbours may be minutes apart and share their clouds, so looks from all of the past must agree a little too.
        by_age = np.argsort(self.remembered["frame"], kind="stable")
        sample = self.remembered["edges"][by_age[:: -(-len(by_age) // _SAMPLE)]].astype(np.int32)
        self.is_lasting = _agreement(*_energies(sample), len(sample)) > _LASTING
        firmness = _agreement(apart, together, count) * self.is_lasting
        self.is_firm = self.in_view & (firmness > _FIRM)

        energy, shared = by_region(np.array([edges * edges, edges * total]))
        # 1 where the frame matches the neighbours as well as they match each other.
        self.likeness = shared / np.sqrt((energy + _EDGE_FLOOR) * (together + 1.0) * firmness.clip(_FIRM, 1))
        self.is_kept = self.in_view & (firmness > _FAIRLY_FIRM) & (self.likeness > _KEPT_LIKENESS)

    def _compare_detail(self) -> None:
        detail, theirs = self.sketch["detail"].astype(np.int32), self.neighbours["detail"].astype(np.int32)
        quartile = len(theirs) // 4
        # Finer detail is taken relative to coarse, since dim light and haze lower both alike.
        sharpness = np.sort(theirs[:, :COARSE] - theirs[:, COARSE:], axis=0)[quartile]
        fine, medium = sharpness - (detail[:COARSE] - detail[COARSE])
        self.softening = np.maximum(fine, 3 * medium // 2)  # noise can hide a loss of the finest
        self.roughening = -fine
        coarse = np.sort(theirs[:, COARSE], axis=0)
        self.fading = coarse[quartile] - detail[COARSE]
        usual = coarse[len(theirs) // 2]
        self.has_detail = self.in_view & (usual >= max(_DETAILED, int(middle(usual))))


def _energies(edge_maps: Array) -> tuple[Array, Array]:
    """By region: the maps' summed energy, and the energy of their sum."""
    total = edge_maps.sum(axis=0, dtype=np.int32)
    return by_region((edge_maps * edge_maps).sum(axis=0, dtype=np.int32)), by_region(total * total)


def _agreement(apart: Array, together: Array, count: int) -> Array:
    """The mean correlation of pairs of edge maps. Sky, water and traffic score low, and so drop out of the tests."""
    return np.array((together - apart) / (max(count - 1, 1) * (apart + count * _EDGE_FLOOR)))

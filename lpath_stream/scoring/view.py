"""Defines a view, which is a named group of statistics with a detector of its own."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from lpath_stream.common.stored import from_stored, part_of, stored_as, to_stored, under
from lpath_stream.errors import NewerReleaseError
from lpath_stream.scoring.detectors import DETECTORS, Detector, detector_named
from lpath_stream.scoring.rows import Floats
from lpath_stream.scoring.scaling import QuantileMap, Standardizer
from lpath_stream.scoring.tail import Tail
from lpath_stream.scoring.whitening import Whitening

SCALERS: dict[str, type[QuantileMap | Standardizer]] = {"quantiles": QuantileMap, "standard": Standardizer}
GATE, GATE_SLOPE = 5.0, 2.0  # the surprise at a p-value of 0.7%, and how much more each nat below it counts
MARKED = "marked"  # the view that `refit` makes of the images marked real


@stored_as("name scaling detector statistics whitening weight", optional="is_vague is_gated uses_embedding")
@dataclass(frozen=True)
class ViewSpec:
    name: str
    scaling: str
    detector: str
    statistics: list[str]
    whitening: str = "zca"
    weight: float = 1.0  # its share of the false alarms, against the other views' weights
    is_vague: bool = False  # it tells that a picture is wrong, and not how
    is_gated: bool = False  # it counts in full only near an alert, so that its noise hides no other view's weak signal
    uses_embedding: bool = False  # the logged embedding's numbers follow its statistics


@dataclass(frozen=True)
class ViewDetector:
    """Combines a detector with the scaling and the whitening of its input."""

    scaling: QuantileMap | Standardizer
    whitening: Whitening
    detector: Detector

    @classmethod
    def fit(cls, spec: ViewSpec, rows: Floats) -> Self:
        scaling = SCALERS[spec.scaling].fit(rows)
        normal = scaling.apply(rows)
        whitening = Whitening.fit(normal, spec.whitening)
        return cls(scaling, whitening, detector_named(spec.detector).fit(whitening.apply(normal)))

    def score(self, rows: Floats) -> Floats:
        return self.detector.score(self.whitening.apply(self.scaling.apply(rows)))


@dataclass(frozen=True)
class View(ViewDetector):
    spec: ViewSpec
    tail: Tail

    def evidence(self, scores: Floats) -> Floats:
        """Returns the surprise of these scores as the fused score counts it, which is lower for a gated view."""
        surprise = self.tail.surprise(scores)
        return surprise + GATE_SLOPE * np.minimum(surprise - GATE, 0) if self.spec.is_gated else surprise

    def arrays(self) -> dict[str, Floats]:
        parts = {"scaling": self.scaling, "whitening": self.whitening, "detector": self.detector, "tail": self.tail}
        named = (under(f"{self.spec.name}.{name}", to_stored(part)) for name, part in parts.items())
        return {name: array for arrays in named for name, array in arrays.items()}

    @classmethod
    def from_arrays(cls, spec: ViewSpec, arrays: Mapping[str, Floats]) -> Self:
        def part(name: str, kind: Any) -> Any:
            return from_stored(kind, part_of(arrays, f"{spec.name}.{name}"))

        if spec.detector not in DETECTORS or spec.scaling not in SCALERS:
            raise NewerReleaseError(f"the detector {spec.detector!r} with the scaling {spec.scaling!r}")
        scaling, detector = part("scaling", SCALERS[spec.scaling]), part("detector", detector_named(spec.detector))
        return cls(scaling, part("whitening", Whitening), detector, spec, part("tail", Tail))

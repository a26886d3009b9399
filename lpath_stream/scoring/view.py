"""A view: a named group of statistics with a detector of its own."""

from collections.abc import Mapping
from dataclasses import dataclass, fields
from typing import Any, Self

from lpath_stream.scoring.detectors import DETECTORS, Detector
from lpath_stream.scoring.quantiles import QuantileMap
from lpath_stream.scoring.rows import Floats
from lpath_stream.scoring.standardizing import Standardizer
from lpath_stream.scoring.tail import Tail
from lpath_stream.scoring.whitening import Whitening

SCALINGS: dict[str, type[QuantileMap | Standardizer]] = {"quantiles": QuantileMap, "standard": Standardizer}


@dataclass(frozen=True)
class ViewSpec:
    name: str
    scaling: str
    detector: str
    statistics: list[str]
    whitening: str = "zca"
    weight: float = 1.0  # its share of the false alarms, against the other views' weights


@dataclass(frozen=True)
class Pipeline:
    scaling: QuantileMap | Standardizer
    whitening: Whitening
    detector: Detector

    @classmethod
    def fit(cls, spec: ViewSpec, rows: Floats) -> Self:
        scaling = SCALINGS[spec.scaling].fit(rows)
        normal = scaling.apply(rows)
        whitening = Whitening.fit(normal, spec.whitening)
        return cls(scaling, whitening, DETECTORS[spec.detector].fit(whitening.apply(normal)))

    def score(self, rows: Floats) -> Floats:
        return self.detector.score(self.whitening.apply(self.scaling.apply(rows)))


@dataclass(frozen=True)
class View(Pipeline):
    spec: ViewSpec
    tail: Tail

    def surprise(self, rows: Floats) -> Floats:
        return self.tail.surprise(self.score(rows))

    def arrays(self) -> dict[str, Floats]:
        return {
            f"{self.spec.name}.{part}.{field.name}": getattr(getattr(self, part), field.name)
            for part, kind in _parts(self.spec).items()
            for field in fields(kind)
        }

    @classmethod
    def from_arrays(cls, spec: ViewSpec, arrays: Mapping[str, Floats]) -> Self:
        parts = {
            part: kind(**{field.name: arrays[f"{spec.name}.{part}.{field.name}"] for field in fields(kind)})
            for part, kind in _parts(spec).items()
        }
        return cls(spec=spec, **parts)


def _parts(spec: ViewSpec) -> dict[str, Any]:
    return {
        "scaling": SCALINGS[spec.scaling],
        "whitening": Whitening,
        "detector": DETECTORS[spec.detector],
        "tail": Tail,
    }

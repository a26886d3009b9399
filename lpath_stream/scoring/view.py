"""A view: a named group of statistics with a detector of its own."""

from collections.abc import Mapping
from dataclasses import dataclass, fields
from typing import Any, Protocol, Self

from scipy.special import log_ndtr

from lpath_stream.scoring.copod import Copod
from lpath_stream.scoring.mahalanobis import Mahalanobis
from lpath_stream.scoring.mixture import Mixture
from lpath_stream.scoring.quantiles import QuantileMap
from lpath_stream.scoring.rows import Floats
from lpath_stream.scoring.standardizing import Standardizer
from lpath_stream.scoring.whitening import Whitening


class Detector(Protocol):
    """A dataclass of arrays. It gets whitened rows, and scores each without regard to the others."""

    @classmethod
    def fit(cls, rows: Floats) -> Self: ...

    def score(self, rows: Floats) -> Floats: ...


DETECTORS: dict[str, type[Detector]] = {"copod": Copod, "mahalanobis": Mahalanobis, "mixture": Mixture}
SCALINGS: dict[str, type[QuantileMap | Standardizer]] = {"quantiles": QuantileMap, "standard": Standardizer}


@dataclass(frozen=True)
class ViewSpec:
    name: str
    scaling: str
    detector: str
    statistics: list[str]


@dataclass(frozen=True)
class View:
    spec: ViewSpec
    scaling: QuantileMap | Standardizer
    whitening: Whitening
    detector: Detector
    score_quantiles: QuantileMap

    @classmethod
    def fit(cls, spec: ViewSpec, rows: Floats) -> Self:
        scaling = SCALINGS[spec.scaling].fit(rows)
        normal = scaling.apply(rows)
        whitening = Whitening.fit(normal)
        whitened = whitening.apply(normal)
        detector = DETECTORS[spec.detector].fit(whitened)
        return cls(spec, scaling, whitening, detector, QuantileMap.fit(detector.score(whitened)[:, None]))

    def score(self, rows: Floats) -> Floats:
        return self.detector.score(self.whitening.apply(self.scaling.apply(rows)))

    def surprise(self, rows: Floats) -> Floats:
        """Minus the log of the view's own p-value. It has no ceiling, so one view alone can raise an alert."""
        surprise: Floats = -log_ndtr(-self.score_quantiles.apply(self.score(rows)[:, None])[:, 0])
        return surprise

    def arrays(self) -> dict[str, Floats]:
        return {
            f"{self.spec.name}.{part}.{name}": array
            for part in _parts(self.spec)
            for name, array in vars(getattr(self, part)).items()
        }

    @classmethod
    def from_arrays(cls, spec: ViewSpec, arrays: Mapping[str, Floats]) -> Self:
        parts = {
            part: kind(**{field.name: arrays[f"{spec.name}.{part}.{field.name}"] for field in fields(kind)})
            for part, kind in _parts(spec).items()
        }
        return cls(spec, **parts)


def _parts(spec: ViewSpec) -> dict[str, Any]:
    return {
        "scaling": SCALINGS[spec.scaling],
        "whitening": Whitening,
        "detector": DETECTORS[spec.detector],
        "score_quantiles": QuantileMap,
    }

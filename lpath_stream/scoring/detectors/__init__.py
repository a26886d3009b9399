"""Detectors by name. Each is frozen into arrays at fit time, so that it needs no pickle and sees one row at a time."""

from typing import Protocol, Self

from lpath_stream.scoring.detectors.copod import Copod, Ecod
from lpath_stream.scoring.detectors.forest import IsolationForest
from lpath_stream.scoring.detectors.histograms import Histograms
from lpath_stream.scoring.detectors.mahalanobis import Mahalanobis, RobustMahalanobis
from lpath_stream.scoring.detectors.mixture import Mixture
from lpath_stream.scoring.detectors.neighbours import LocalOutlierFactor, Neighbours
from lpath_stream.scoring.detectors.one_sided import OneSided
from lpath_stream.scoring.detectors.support_vectors import SupportVectors
from lpath_stream.scoring.rows import Floats


class Detector(Protocol):
    """A dataclass of arrays. It scores each row without regard to the others, and higher is odder."""

    @classmethod
    def fit(cls, rows: Floats) -> Self: ...

    def score(self, rows: Floats) -> Floats: ...


DETECTORS: dict[str, type[Detector]] = {
    "copod": Copod,
    "ecod": Ecod,
    "gmm": Mixture,
    "hbos": Histograms,
    "iforest": IsolationForest,
    "knn": Neighbours,
    "lof": LocalOutlierFactor,
    "mahalanobis": Mahalanobis,
    "mcd": RobustMahalanobis,
    "ocsvm": SupportVectors,
    "one-sided": OneSided,
}

"""Lists the outlier detectors by name.

Each is frozen into arrays at fit time, so that it needs no pickle and scores one row at a time.
"""

from pkgutil import resolve_name
from typing import TYPE_CHECKING, Protocol, Self, cast

if TYPE_CHECKING:
    from lpath_stream.scoring.rows import Floats

# Named, not imported, so that --help can list them at once.
DETECTORS = {
    "copod": "copod:Copod",
    "ecod": "copod:Ecod",
    "gmm": "mixture:Mixture",
    "hbos": "histograms:Histograms",
    "iforest": "forest:IsolationForest",
    "knn": "neighbours:Neighbours",
    "lof": "neighbours:LocalOutlierFactor",
    "mahalanobis": "mahalanobis:Mahalanobis",
    "mcd": "mahalanobis:RobustMahalanobis",
    "ocsvm": "support_vectors:SupportVectors",
    "one-sided": "one_sided:OneSided",
}
SCALINGS, WHITENINGS = ("quantiles", "standard"), ("zca", "pca", "cholesky", "none")  # the steps before a detector


class Detector(Protocol):
    """A detector is a dataclass of arrays. It scores each row independently, and a higher score is more unusual."""

    @classmethod
    def fit(cls, rows: "Floats") -> Self: ...

    def score(self, rows: "Floats") -> "Floats": ...


def detector_named(name: str) -> type[Detector]:
    return cast(type[Detector], resolve_name(f"{__name__}.{DETECTORS[name]}"))

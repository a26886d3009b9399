"""Presets of network and views."""

from dataclasses import dataclass
from typing import NamedTuple

from lpath_stream.features.catalog import catalog
from lpath_stream.features.config import EmbeddingConfig, FeatureConfig, NetworkConfig
from lpath_stream.images.recipe import Recipe
from lpath_stream.scoring.view import ViewSpec

# These see what the network's input loses. Images of 32 px or less lose nothing, and go without them.
LARGE_IMAGE_VIEWS = ("native", "spots")
PLANE_SIZE = 128


class Method(NamedTuple):
    scaling: str
    detector: str
    whitening: str = "zca"
    weight: float = 1.0
    statistics: tuple[str, ...] = ()  # of other views; left out, the view is a group of statistics


@dataclass(frozen=True)
class Profile:
    methods: dict[str, Method]  # by view
    input_size: int = 32
    width: int = 16
    latent: int = 100
    residual_latent: int | None = None
    decoder: str = "gaussian"
    objective: str = "standard"
    decoder_sigma: float | None = None
    norms: str = "lp+lq"
    norm_p: float = 0.5
    norm_q: float = 8.0
    embedding: str | None = None
    embedding_size: int = 224
    bit_depth: int | None = None

    def recipe(self, has_large_images: bool) -> Recipe:
        tiles, plane = (has_large_images and view in self.methods for view in LARGE_IMAGE_VIEWS)
        return Recipe(self.input_size, 3, tiles, PLANE_SIZE * plane, self.embedding_size if self.embedding else 0)

    @property
    def flags_blanks(self) -> bool:
        return "levels" in self.methods

    def features(self, recipe: Recipe, embedding: EmbeddingConfig | None) -> FeatureConfig:
        own_groups = [view for view, method in self.methods.items() if not method.statistics]
        groups = [g for g in dict.fromkeys([*own_groups, "levels"]) if recipe.tiles or g not in LARGE_IMAGE_VIEWS]
        network = NetworkConfig(
            recipe.channels, recipe.size, self.width, self.latent, self.decoder, self.objective, self.decoder_sigma
        )
        return FeatureConfig(groups, network, self.residual_latent, self.norms, self.norm_p, self.norm_q, embedding)

    def views(self, features: FeatureConfig) -> list[ViewSpec]:
        specs = []
        for view, method in self.methods.items():
            if names := list(method.statistics) or [entry.name for entry in catalog(features) if entry.group == view]:
                specs.append(ViewSpec(view, method.scaling, method.detector, names, method.whitening, method.weight))
        return specs


def _density(weight: float) -> Method:
    return Method("standard", "gmm", "zca", weight)


def _distance(weight: float) -> Method:
    return Method("standard", "one-sided", "none", weight)


_DEFAULT = {
    "path": _density(1),
    "latent": _distance(2),
    "detail": _density(2),
    # A mixture spends a part on the few unusually sharp or soft normal images, and then finds such images normal.
    "sharpness": Method("standard", "mahalanobis", "zca", 2, ("log_fine_detail_lp",)),
    "native": _density(2),
    "spots": _distance(2),
    "levels": _density(0.5),
}
_PAPER = {"path": Method("quantiles", "copod")}

PROFILES = {
    "default": Profile(_DEFAULT),
    # Faults of the pipeline lie far out, and need little weight. New content is only just unusual, and needs much.
    "semantic": Profile(
        _DEFAULT | {"semantic": _distance(100), "patches": _distance(25)}, embedding="facebook/dinov2-small"
    ),
    "paper-1m": Profile(_PAPER),
    "paper-2m": Profile(_PAPER, latent=3096, residual_latent=2),
    "elbo": Profile({"elbo": _distance(1)}),
}

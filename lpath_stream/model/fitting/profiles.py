"""Defines the profiles: presets of the networks, the views and the calibration strategy."""

from collections.abc import Mapping
from typing import Literal, NamedTuple, TypeAlias

SMALL_NETWORK = "timm/mobilenetv4_conv_small.e2400_r224_in1k"  # Apache-2.0
NO_EMBEDDING = "none"
VECTORS = "vectors"

StrategyName: TypeAlias = Literal["held-out", "cross-fitted", "extrapolated", "camera"]  # see `strategies`


class Method(NamedTuple):
    """Says how one view scores its statistics."""

    scaling: str
    detector: str
    whitening: str = "zca"
    weight: float = 1.0
    statistics: tuple[str, ...] = ()  # borrowed from other views; if empty, the view scores the group of its name
    is_vague: bool = False
    scored: tuple[str, ...] = ()  # a subset of the group's statistics, if the others only serve to name a cause


class Profile(NamedTuple):
    methods: dict[str, Method]  # by view
    settings: Mapping[str, object] = {}  # where they differ from the defaults of `FitSettings`
    strategy: StrategyName = "held-out"
    # If there are any, the other views are auxiliary, and `Plan` weighs all of them by a rule.
    primary_views: tuple[str, ...] = ()
    has_linear_path: bool = True
    steps: int | None = None  # of training, where `epochs` is left out; None leaves it to the trainer

    @property
    def watches_cameras(self) -> bool:
        return self.strategy == "camera"

    @property
    def needs_embedding(self) -> bool:
        """Returns whether the profile is useless without its embedding, in which primary views take their distances."""
        return bool(self.primary_views)


def _density(weight: float) -> Method:
    return Method("standard", "gmm", "zca", weight)


def _distance(weight: float = 1.0) -> Method:
    return Method("standard", "one-sided", "none", weight)


# A VAE that only serves auxiliary views is fully convolutional, so that its reconstruction shows what was expected.
_CONVOLUTIONAL: dict[str, object] = {"width": 16, "latent": 100, "decoder": "gaussian"}
_AUXILIARY = {
    "path": _density(1),
    "latent": _distance(2),
    "detail": _density(2),
    # A mixture spends a component on the few unusually sharp or soft normal images, and then finds those normal.
    "sharpness": Method("standard", "mahalanobis", "zca", 2, ("log_fine_detail_lp",)),
    "native": _density(2),
    "spots": _distance(2),
    "levels": _density(0.5),
}
_DEFAULT = {
    "objects": _distance(4.5),
    "style": _distance(8),
    "faults": _distance(6)._replace(scored=("fault_odds",)),
    "pixels": _distance(4)._replace(scored=("pixel_odds",)),
    "focus": _distance(3),
    "noise": _distance(0.3),
    "damage": _distance(5)._replace(is_vague=True),
    "spots": _distance(1),
    "lines": Method("standard", "mahalanobis", "zca", 0.5),
    "path": _density(0.3),
    "levels": _density(0.2),
}
# In pictures of over 32 px the pretrained network recognises objects well, and `objects` gets the most false alarms.
PHOTO_WEIGHTS = {
    "objects": 8.0,
    "style": 3.0,
    "faults": 7.0,
    "pixels": 3.5,
    "focus": 2.0,
    "noise": 0.3,
    "damage": 1.0,
    "spots": 0.5,
    "lines": 0.5,
    "path": 0.4,
    "levels": 0.4,
}
CONTENT_VIEWS = ("objects", "style")  # the others are then gated
_PAPER = {"path": Method("quantiles", "copod")}
# The paper names no exponents. With the network alone to go by, it also pays to train for longer.
_PAPER_NORMS, _PAPER_STEPS = {"norm_p": 1.0, "norm_q": 4.0}, 3000


def _embedded(primary: tuple[str, ...], auxiliary: tuple[str, ...] = ()) -> Profile:
    """Returns a profile that adds views of distances in a pretrained embedding to the usual auxiliary ones."""
    methods = _AUXILIARY | dict.fromkeys((*primary, *auxiliary), _distance())
    settings = _CONVOLUTIONAL | {"embedding": "facebook/dinov2-small"}
    return Profile(methods, settings, strategy="extrapolated", primary_views=primary, has_linear_path=False)


PROFILES = {
    "default": Profile(_DEFAULT, {"embedding": SMALL_NETWORK, "embedding_size": 144}, strategy="cross-fitted"),
    "semantic": _embedded(primary=("semantic", "patches")),
    "inspection": _embedded(primary=("defects",), auxiliary=("content",)),
    # A camera's frames are all alike, and yet each is an observation. Its own past tells more than a network, so no
    # view uses the VAE, and the worker doesn't run it. It is trained only for `explain`.
    "camera": Profile(
        {view: _AUXILIARY[view] for view in ("detail", "levels")},
        _CONVOLUTIONAL | {"independent": True, "epochs": 30},
        strategy="camera",
        has_linear_path=False,
    ),
    "paper-1m": Profile(_PAPER, _PAPER_NORMS, steps=_PAPER_STEPS),
    "paper-2m": Profile(_PAPER, _PAPER_NORMS | {"residual_latent": 2}, steps=_PAPER_STEPS),
    "elbo": Profile({"elbo": _distance(1)}, steps=_PAPER_STEPS),
    VECTORS: Profile({}),  # it takes no images, and has no network to choose: see `fitting.vectors`
}

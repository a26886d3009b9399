"""Presets of network and views."""

from collections.abc import Mapping
from typing import NamedTuple


class Method(NamedTuple):
    scaling: str
    detector: str
    whitening: str = "zca"
    weight: float = 1.0
    statistics: tuple[str, ...] = ()  # of other views; left out, the view is a group of statistics
    is_vague: bool = False


class Profile(NamedTuple):
    methods: dict[str, Method]  # by view
    settings: Mapping[str, object] = {}  # where they differ from the defaults of `FitSettings`
    watches_cameras: bool = False  # then each source is also judged against its own past
    # The views that it is for. With these it is cross-fitted, and has no weights: see `Plan.views`.
    leads: tuple[str, ...] = ()
    has_linear_path: bool = True
    steps: int | None = None  # of training, where `epochs` is left out; None for the trainer's own plan


def _density(weight: float) -> Method:
    return Method("standard", "gmm", "zca", weight)


def _distance(weight: float = 1.0) -> Method:
    return Method("standard", "one-sided", "none", weight)


# Where the network only guards, it is convolutional throughout: its reconstruction shows what was expected.
_CONVOLUTIONAL: dict[str, object] = {"width": 16, "latent": 100, "decoder": "gaussian"}
_GUARDS = {
    "path": _density(1),
    "latent": _distance(2),
    "detail": _density(2),
    # A mixture spends a part on the few unusually sharp or soft normal images, and then finds such images normal.
    "sharpness": Method("standard", "mahalanobis", "zca", 2, ("log_fine_detail_lp",)),
    "native": _density(2),
    "spots": _distance(2),
    "levels": _density(0.5),
}
_LUMA = tuple(f"log_{scale}_detail_{norm}" for scale in ("fine", "medium", "coarse") for norm in ("lp", "l2"))
_DEFAULT = {
    "path": _density(1),
    "shapes": _distance(0.5),
    "detail": _density(1),
    # Strange shapes are usual in a busy picture, and not in a plain one.
    "pattern": Method("standard", "gmm", "zca", 2, (*_LUMA, "log_hidden_distance")),
    "sharpness": _GUARDS["sharpness"]._replace(weight=1.5),
    "structure": _distance(1)._replace(is_vague=True),
    "damage": _distance(4)._replace(is_vague=True),
    "orientation": _distance(3)._replace(is_vague=True),
    "native": _density(2),
    "focus": _distance(5),
    "grain": _distance(2)._replace(is_vague=True),
    "spots": _distance(3),
    "lines": Method("standard", "mahalanobis", "zca", 0.5),
    "levels": _density(0.5),
}
_PAPER = {"path": Method("quantiles", "copod")}
# The paper names no exponents. With the network alone to go by, it also pays to train for longer.
_PAPER_NORMS, _PAPER_STEPS = {"norm_p": 1.0, "norm_q": 4.0}, 3000


def _embedded(leads: tuple[str, ...], guards: tuple[str, ...] = ()) -> Profile:
    """Views of distances in a pretrained embedding."""
    methods = _GUARDS | dict.fromkeys((*leads, *guards), _distance())
    return Profile(methods, _CONVOLUTIONAL | {"embedding": "facebook/dinov2-small"}, leads=leads, has_linear_path=False)


PROFILES = {
    "default": Profile(_DEFAULT),
    "semantic": _embedded(leads=("semantic", "patches")),
    "inspection": _embedded(leads=("defects",), guards=("content",)),
    # A camera's frames are all alike, and yet each is an observation. Its own past tells more than the network.
    "camera": Profile(
        {view: _GUARDS[view] for view in ("path", "latent", "detail", "levels")},
        _CONVOLUTIONAL | {"independent": True, "epochs": 30},
        watches_cameras=True,
        has_linear_path=False,
    ),
    "paper-1m": Profile(_PAPER, _PAPER_NORMS, steps=_PAPER_STEPS),
    "paper-2m": Profile(_PAPER, _PAPER_NORMS | {"residual_latent": 2}, steps=_PAPER_STEPS),
    "elbo": Profile({"elbo": _distance(1)}, steps=_PAPER_STEPS),
}

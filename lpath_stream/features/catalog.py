"""Every statistic in a feature row, in column order, and what it means to a person."""

from collections.abc import Callable
from typing import NamedTuple, TypeAlias

from lpath_stream.features.config import FeatureConfig

# For each statistic, the words for a high and for a low value.
Words: TypeAlias = dict[str, tuple[str, str]]

# Above the floor of a norm, and below that of one pixel's least step.
LOG_NORM_OF_NOTHING = -13.0


class Statistic(NamedTuple):
    name: str
    group: str
    high: str
    low: str


def catalog(config: FeatureConfig) -> list[Statistic]:
    return [Statistic(name, group, *words) for group in config.groups for name, words in _GROUPS[group](config).items()]


def blank_limits(config: FeatureConfig) -> dict[str, float]:
    """Plain paper is flat at the network's size too, so its grain must also be gone."""
    spreads = {f"spread_{colour}": 0.0 for colour in colours(config.network.channels)}
    return spreads | ({"log_native_fine_l2": LOG_NORM_OF_NOTHING} if "native" in config.groups else {})


def colours(channels: int) -> tuple[str, ...]:
    return ("grey",) if channels == 1 else ("red", "green", "blue")


# For each of the paper's vectors, the words for its width and then for its height.
_PATH = {
    "residual": [
        ("harder to reconstruct overall", "easier to reconstruct overall"),
        ("a worse-reconstructed spot", "a better-reconstructed worst spot"),
    ],
    "latent_mean": [
        ("more learned patterns at once", "fewer learned patterns at once"),
        ("a stronger dominant pattern", "a weaker dominant pattern"),
    ],
    "latent_sigma": [
        ("a less certain encoding", "a more certain encoding"),
        ("a wider widest latent", "a narrower widest latent"),
    ],
    "decoder_sigma": [
        ("a less certain reconstruction", "a more certain reconstruction"),
        ("a vaguer vaguest spot", "a clearer vaguest spot"),
    ],
}


def _path(config: FeatureConfig) -> Words:
    vectors = [name for name in _PATH if name != "decoder_sigma" or config.network.decoder == "learned-variance"]
    return {f"log_{v}_{norm}": words for v in vectors for norm, words in zip(config.orders, _PATH[v], strict=False)}


def _bands(**kinds: str) -> Words:
    words = {}
    for band, kind in kinds.items():
        words[f"log_{band}_lp"] = (f"more {kind} detail", f"less {kind} detail")
        words[f"log_{band}_l2"] = (f"stronger {kind} edges", f"weaker {kind} edges")
    return words


def _detail(config: FeatureConfig) -> Words:
    luma = _bands(fine_detail="fine", medium_detail="medium-scale", coarse_detail="coarse")
    chroma = _bands(fine_chroma="fine colour", medium_chroma="medium-scale colour")
    return luma | chroma if config.network.channels == 3 else luma


def _native(config: FeatureConfig) -> Words:
    blocks = {"log_blockiness": ("more compression blocks", "fewer compression blocks")}
    return _bands(native_fine="pixel-level", native_medium="two-pixel") | blocks


def _levels(config: FeatureConfig) -> Words:
    places = {colour: "" if colour == "grey" else f" in {colour}" for colour in colours(config.network.channels)}
    means = {f"mean_{colour}": (f"brighter{place}", f"darker{place}") for colour, place in places.items()}
    return means | {f"spread_{c}": (f"more contrast{place}", f"less contrast{place}") for c, place in places.items()}


_GROUPS: dict[str, Callable[[FeatureConfig], Words]] = {
    "path": _path,
    "elbo": lambda config: {"negative_elbo": ("less likely under the model", "more likely under the model")},
    "latent": lambda config: {
        "log_hidden_distance": ("a stranger layout", "a more ordinary layout"),
        "log_latent_gap": ("a rarer layout", "a more common layout"),
    },
    "detail": _detail,
    "native": _native,
    "spots": lambda config: {"log_spot_distance": ("an odder patch of texture", "a more even texture")},
    "levels": _levels,
    "semantic": lambda config: {
        "log_embedding_distance": ("stranger content", "more ordinary content"),
        "log_embedding_gap": ("rarer content", "more common content"),
    },
    "patches": lambda config: {"log_patch_gap": ("a stranger spot", "a more ordinary strangest spot")},
}

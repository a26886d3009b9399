"""Defines a group of statistics and its inputs. Each file in `groups/` declares one group."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from functools import cached_property
from importlib import import_module
from typing import TypeAlias, cast

import torch
from torch import Tensor

from lpath_stream.features.config import FeatureConfig
from lpath_stream.features.corruptions.copies import Corruption
from lpath_stream.features.distances import Distance
from lpath_stream.features.handcrafted import handcrafted_features
from lpath_stream.features.norms import Columns
from lpath_stream.features.pretrained.mobilenet import FeatureMaps
from lpath_stream.features.pretrained.tiling import Tokens
from lpath_stream.features.tile_spectra import Spectra, spectra_of
from lpath_stream.features.vae.network import VAE
from lpath_stream.inputs.preprocessing import Parts
from lpath_stream.inputs.previews import HOTTEST_ERROR

# For each statistic, in column order, the words for a high and for a low value.
Words: TypeAlias = dict[str, tuple[str, str]]


@dataclass(frozen=True)
class Inputs:
    """Holds one batch, and the intermediate results that several groups share."""

    config: FeatureConfig
    parts: Parts[Tensor]  # uint8
    planes: Tensor  # the network's input, (B, C, H, W), from 0 to 255
    images: Tensor  # the same from 0 to 1, channels-last in memory
    vaes: dict[str, VAE]
    hidden: Tensor  # the main encoder's last layer
    mean: Tensor
    log_variance: Tensor
    draw: Tensor  # from N(0, I); the same for every image, so that no verdict is left to chance
    embed: Callable[[], tuple[Tensor, Tensor]]  # a vector for each image, and one for each patch
    tokens: Callable[[], Tokens[Tensor]]  # the same of `parts.patches`, at several depths
    feature_maps: Callable[[], FeatureMaps]  # of `parts.large`, by the small pretrained network
    distances: dict[str, Distance]

    @cached_property
    def handcrafted(self) -> Tensor:
        return handcrafted_features(self.planes)

    @cached_property
    def style(self) -> Tensor:
        """Returns the handcrafted features, and any MobileNet's channel moments at every stage but the last."""
        stages = self.feature_maps().stages[:-1] if self.config.has_mobilenet else []
        return torch.cat(
            [self.handcrafted, *(part for stage in stages for part in (stage.means, stage.log_spreads()))], dim=1
        )

    @cached_property
    def tile_spectra(self) -> Spectra:
        return spectra_of(self.parts.tiles)

    def residual_latents(self) -> tuple[VAE, Tensor]:
        """Returns the VAE whose residual is scored, and its latent mean."""
        if second := self.vaes.get("residual"):
            return second, second.encode(self.images)[0]
        return self.vaes["main"], self.mean

    def reconstruction(self) -> Tensor:
        """Returns the reconstructed images as uint8 (B, size, size, channels)."""
        vae, mean = self.residual_latents()
        output = vae.decode(vae.clamp_latent(mean))
        return (255 * vae.likelihood.mean(output)).round().clamp(0, 255).to(torch.uint8).permute(0, 2, 3, 1)

    def reconstruction_error(self) -> Tensor:
        return (self.parts.picture.float() - self.reconstruction()).abs().mean(dim=3) / HOTTEST_ERROR


@dataclass(frozen=True)
class Group:
    """Declares a group of statistics: their names and wording, how they are computed, and what is fitted for them."""

    words: Callable[[FeatureConfig], Words]
    # The forward pass. For one of `distances` it gives the vectors, from which that may make several statistics.
    measure: Callable[[Inputs], Columns]
    needs: str = "picture"  # the field of `Parts` that it reads
    distances: dict[str, Callable[[], Distance]] = field(default_factory=dict)  # fitted on the normal images
    heat_map: Callable[[Inputs], Iterable[Tensor]] | None = None  # (H, W) an image; 0 is normal, and 1 anomalous
    blank_limits: Callable[[FeatureConfig], dict[str, float]] = lambda config: {}  # a blank frame is at or below all
    corruptions: Callable[[FeatureConfig], list[Corruption]] = lambda config: []  # to train its classifiers on
    uses_vae: bool = False  # if so, overfitting makes the VAE's training images score too well


def group_named(name: str) -> Group:
    return cast(Group, import_module(f"lpath_stream.features.groups.{name}").GROUP)


def wording(config: FeatureConfig) -> dict[str, dict[str, str]]:
    """Returns the words for a high and a low value of every statistic, in column order."""
    words = (entry for name in config.groups for entry in group_named(name).words(config).items())
    return {statistic: {"high": high, "low": low} for statistic, (high, low) in words}


def blank_limits(config: FeatureConfig) -> dict[str, float]:
    groups = sorted(config.groups, key=lambda name: name != "levels")  # the first is named in the reason
    return {name: limit for group in groups for name, limit in group_named(group).blank_limits(config).items()}


def distances_of(config: FeatureConfig) -> dict[str, Distance]:
    """Creates the unfitted distances that give this configuration's statistics."""
    statistics = wording(config)
    makers = {name: make for group in config.groups for name, make in group_named(group).distances.items()}
    return {name: make() for name, make in makers.items() if any(one.startswith(name) for one in statistics)}

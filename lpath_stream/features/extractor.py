"""Turns pixels into a feature row, in plain torch.

Nothing here copies from the host or waits for the device, so all of it can be captured in a CUDA graph.
"""

from functools import cache
from typing import cast

import torch
from numpy.random import RandomState
from torch import Tensor, nn

from lpath_stream.common.stored import part_of
from lpath_stream.features.config import LOGGED_EMBEDDING_LENGTH, FeatureConfig
from lpath_stream.features.flaws.network import NETWORKS, FlawNetwork, patch_odds
from lpath_stream.features.group import Inputs, distances_of, group_named, wording
from lpath_stream.features.norms import Columns
from lpath_stream.features.pretrained.embedding import Embedding
from lpath_stream.features.pretrained.mobilenet import MobileNet
from lpath_stream.features.pretrained.tiling import Tokens, tokens_of
from lpath_stream.features.vae.building import vae_of
from lpath_stream.features.vae.network import to_images
from lpath_stream.features.weights import Weights, load_weights
from lpath_stream.inputs.preprocessing import Preprocessing


class Extractor(nn.Module):
    draw: Tensor

    def __init__(self, preprocessing: Preprocessing, config: FeatureConfig, weights: Weights) -> None:
        """Builds the networks and distances. Those distances that `weights` lacks are left unfitted."""
        super().__init__()
        self.preprocessing, self.config = preprocessing, config
        self.names = list(wording(config))
        self.groups = [group_named(name) for name in config.groups]
        with torch.random.fork_rng(devices=[]):  # initial weights must not use up the caller's seed
            self.vaes = {role: vae_of(network) for role, network in config.networks.items()}
            self.embedding = _pretrained(preprocessing, config, part_of(weights, "embedding"))
            self.flaws = nn.ModuleList(FlawNetwork() for _ in range(NETWORKS if config.has_flaw_network else 0))
        load_weights(self.flaws, part_of(weights, "flaws"))
        self.distances = distances_of(config)
        for name, module in {**self.vaes, **self.distances}.items():
            self.add_module(name, module)
            if (stored := part_of(weights, name)) or name in self.vaes:
                load_weights(module, stored)
        # NumPy has frozen this generator, so the draw is the same in every release.
        self.register_buffer("draw", torch.tensor(RandomState(0).standard_normal(config.network.latent)).float())
        self.eval().requires_grad_(False)

    @property
    def width(self) -> int:
        return len(self.names) + (LOGGED_EMBEDDING_LENGTH if self.config.has_mobilenet else 0)

    def forward(self, pixels: Tensor, known: Tokens[Tensor] | None = None) -> Tensor:
        """Maps uint8 (B, preprocessing.length) to float32 (B, width): the statistics, then the logged embedding."""
        inputs = self.inputs(pixels, known)
        columns = self._measure(inputs, self.config.groups)
        columns |= {name: distance(columns[name]) for name, distance in self.distances.items()}
        blocks = [column if column.ndim == 2 else column[:, None] for column in columns.values()]
        if isinstance(self.embedding, MobileNet):
            blocks.append(self.embedding.embedding(inputs.feature_maps()))
        return torch.cat(blocks, dim=1)

    def measure(self, pixels: Tensor, only: str | None = None) -> Columns:
        """Returns all statistics, or those of the group `only`. For a distance, it returns the input vectors."""
        return self._measure(self.inputs(pixels), [only] if only else self.config.groups)

    def inputs(self, pixels: Tensor, known: Tokens[Tensor] | None = None) -> Inputs:
        """`known` takes the place of the tiled embedding, whose loops no graph can hold."""
        parts = self.preprocessing.parts(pixels)
        vae = self.vaes["main"]
        planes = parts.picture.permute(0, 3, 1, 2).contiguous().float()
        images = to_images(parts.picture)
        hidden = vae.encoder(images)
        embedding = cast(Embedding, self.embedding)
        embed = cache(lambda: embedding(parts.large))
        tokens = cache(lambda: known or tokens_of(self.of_tile, parts, self.draw.new_zeros, embedding.width))
        latents = (*vae.posterior(images, hidden), self.draw)
        # A bundle has one pretrained model, and its groups ask only for what that kind gives.
        pretrained = (embed, tokens, embed)
        return Inputs(self.config, parts, planes, images, self.vaes, hidden, *latents, *pretrained, self.distances)

    def of_tile(self, tile: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """Maps uint8 (H, W, 3) to `Embedding.by_depth` and `patch_odds`."""
        vector, layers = cast(Embedding, self.embedding).by_depth(tile, self.preprocessing.patch_side)
        odds = patch_odds([*self.flaws], tile) if self.flaws else torch.zeros_like(layers[0, :, :, 0])
        return vector, layers, odds

    def _measure(self, inputs: Inputs, groups: list[str]) -> Columns:
        columns = {name: column for group in groups for name, column in group_named(group).measure(inputs).items()}
        return {name: columns[name] for name in self.names if name in columns}


def _pretrained(preprocessing: Preprocessing, config: FeatureConfig, weights: Weights) -> MobileNet | Embedding | None:
    if config.embedding is None:
        return None
    if config.has_mobilenet:
        return MobileNet(config.embedding, weights, preprocessing.embedding_size)
    return Embedding(config.embedding, weights)

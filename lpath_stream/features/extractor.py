"""Pixels to a feature row, in plain torch.

Nothing here copies from the host or waits for the device, so all of it can be captured in a CUDA graph.
"""

from functools import cache
from typing import cast

import torch
from numpy.random import RandomState
from torch import Tensor, nn

from lpath_stream.features.config import FeatureConfig
from lpath_stream.features.group import Inputs, distances_of, group_named, wording
from lpath_stream.features.norms import Columns
from lpath_stream.features.pretrained.embedding import Embedding
from lpath_stream.features.pretrained.tiling import tokens_of
from lpath_stream.features.vae.building import vae_of
from lpath_stream.features.vae.network import to_images
from lpath_stream.features.weights import Weights, load_weights
from lpath_stream.images.recipe import Recipe
from lpath_stream.stored import part_of


class Extractor(nn.Module):
    draw: Tensor

    def __init__(self, recipe: Recipe, config: FeatureConfig, weights: Weights) -> None:
        """Distances that `weights` lacks are left unfitted."""
        super().__init__()
        self.recipe, self.config = recipe, config
        self.names, self.groups = list(wording(config)), [group_named(name) for name in config.groups]
        with torch.random.fork_rng(devices=[]):  # initial weights must not use up the caller's seed
            self.vaes = {role: vae_of(network) for role, network in config.networks.items()}
            self.embedding = config.embedding and Embedding(config.embedding, part_of(weights, "embedding"))
        self.distances = distances_of(config)
        for name, module in {**self.vaes, **self.distances}.items():
            self.add_module(name, module)
            if (stored := part_of(weights, name)) or name in self.vaes:
                load_weights(module, stored)
        # NumPy has frozen this generator, so the draw is the same in every release.
        self.register_buffer("draw", torch.tensor(RandomState(0).standard_normal(config.network.latent)).float())
        self.eval().requires_grad_(False)

    def forward(self, pixels: Tensor) -> Tensor:
        """uint8 (B, recipe.length) to float32 (B, statistics)."""
        columns = self.measure(pixels)
        columns |= {name: distance(columns[name]) for name, distance in self.distances.items()}
        return torch.stack([columns[name] for name in self.names], dim=1)

    def measure(self, pixels: Tensor, only: str | None = None) -> Columns:
        """Each statistic, or those of the group that has `only`. In the place of a distance, its vectors."""
        inputs = self.inputs(pixels)
        groups = [group for group in self.groups if only is None or only in group.words(self.config)]
        return {name: column for group in groups for name, column in group.measure(inputs).items()}

    def inputs(self, pixels: Tensor) -> Inputs:
        parts, vae = self.recipe.parts(pixels), self.vaes["main"]
        planes, images = parts.picture.permute(0, 3, 1, 2).contiguous().float(), to_images(parts.picture)
        hidden, embedding = vae.encoder(images), cast(Embedding, self.embedding)
        embed, tokens = cache(lambda: embedding(parts.large)), cache(lambda: tokens_of(embedding, parts))
        latents = (*vae.posterior(images, hidden), self.draw)
        return Inputs(self.config, parts, planes, images, self.vaes, hidden, *latents, embed, tokens, self.distances)

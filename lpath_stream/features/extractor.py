"""Pixels to a feature row, in plain torch. `catalog` names its columns.

Nothing here copies from the host or waits for the device, so all of it can be captured in a CUDA graph.
"""

from collections.abc import Callable
from functools import partial

import torch
from numpy.random import RandomState
from torch import Tensor, nn
from torch.nn.functional import normalize

from lpath_stream.features import pixel_statistics
from lpath_stream.features.catalog import catalog
from lpath_stream.features.config import FeatureConfig
from lpath_stream.features.distances import CellMahalanobis, Distance, Mahalanobis, Nearest
from lpath_stream.features.embedding import Embedding
from lpath_stream.features.norms import Columns
from lpath_stream.features.path_statistics import decoder_norms, encoder_norms, negative_elbo
from lpath_stream.features.vae import VAE, to_images
from lpath_stream.features.weights import Weights, load_weights, part_of
from lpath_stream.images.recipe import Recipe

DISTANCES: dict[str, Callable[[], Distance]] = {
    "log_hidden_distance": Mahalanobis,
    "log_latent_gap": partial(Nearest, most=4096),
    "log_spot_distance": CellMahalanobis,
    "log_embedding_distance": Mahalanobis,
    "log_embedding_gap": partial(Nearest, most=4096),
    "log_patch_gap": partial(Nearest, most=16_384),
}


class Extractor(nn.Module):
    draw: Tensor

    def __init__(self, recipe: Recipe, config: FeatureConfig, weights: Weights) -> None:
        """Distances that `weights` lacks are left unfitted."""
        super().__init__()
        self.recipe, self.config = recipe, config
        self.names = [statistic.name for statistic in catalog(config)]
        with torch.random.fork_rng(devices=[]):  # initial weights must not use up the caller's seed
            self.vaes = {role: VAE(network) for role, network in config.networks.items()}
            self.embedding = config.embedding and Embedding(config.embedding, part_of(weights, "embedding"))
        self.distances = {name: DISTANCES[name]() for name in self.names if name in DISTANCES}
        for name, module in {**self.vaes, **self.distances}.items():
            self.add_module(name, module)
            if (own := part_of(weights, name)) or name in self.vaes:
                load_weights(module, own)
        # NumPy has frozen this generator, so the draw is the same in every release.
        self.register_buffer("draw", torch.tensor(RandomState(0).standard_normal(config.network.latent)).float())
        self.eval().requires_grad_(False)

    def forward(self, pixels: Tensor) -> Tensor:
        """uint8 (B, recipe.length) to float32 (B, statistics)."""
        columns = self.measure(pixels)
        columns |= {name: distance(columns[name]) for name, distance in self.distances.items()}
        return torch.stack([columns[name] for name in self.names], dim=1)

    def measure(self, pixels: Tensor) -> Columns:
        """Each statistic; in the place of a distance, the vectors that it is taken of."""
        parts, groups = self.recipe.parts(pixels), self.config.groups
        planes = parts.picture.permute(0, 3, 1, 2).contiguous().float()
        columns = pixel_statistics.levels(planes) | self._of_networks(to_images(parts.picture))
        if "detail" in groups:
            columns |= pixel_statistics.detail(planes)
        if "native" in groups:
            columns |= pixel_statistics.native(parts.tiles.float())
        if "spots" in groups:
            columns["log_spot_distance"] = pixel_statistics.cell_textures(parts.plane[:, None, ..., 0].float())
        if self.embedding:
            whole, patches = self.embedding(parts.large)
            whole = normalize(whole, dim=1)
            columns |= {"log_embedding_distance": whole, "log_embedding_gap": whole, "log_patch_gap": patches}
        return columns

    def reconstruct(self, pixels: Tensor) -> Tensor:
        """uint8 (B, size, size, channels), by the network whose residual is scored."""
        vae = self.vaes.get("residual") or self.vaes["main"]
        mean = vae.likelihood.mean(vae.decode(vae.encode(to_images(self.recipe.parts(pixels).picture))[0]))
        return (255 * mean).round().clamp(0, 255).to(torch.uint8).permute(0, 2, 3, 1)

    def _of_networks(self, images: Tensor) -> Columns:
        vae, groups, orders = self.vaes["main"], self.config.groups, self.config.orders
        hidden = vae.encoder(images)
        mean, log_variance = vae.posterior(hidden)
        columns = {"log_hidden_distance": hidden, "log_latent_gap": mean}
        if "elbo" in groups:
            columns["negative_elbo"] = negative_elbo(vae, images, mean, log_variance, self.draw)
        if "path" in groups:
            columns |= encoder_norms(mean, log_variance, orders)
            if second := self.vaes.get("residual"):
                vae, mean = second, second.encode(images)[0]
            columns |= decoder_norms(vae, images, mean, orders)
        return columns

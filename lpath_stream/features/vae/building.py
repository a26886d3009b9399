"""Builds a VAE from its config, and initialises one that has a linear path in closed form."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import partial
from typing import TypeAlias

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from lpath_stream.features.config import LEARNT_LATENT, NetworkConfig
from lpath_stream.features.vae.axes import Axes
from lpath_stream.features.vae.likelihoods import LEAST_VARIANCE
from lpath_stream.features.vae.network import VAE, to_images
from lpath_stream.features.vae.principal import PrincipalVAE
from lpath_stream.inputs.preprocessing import Pixels

Indices: TypeAlias = NDArray[np.int64]

MOST_IMAGES, BATCH_SIZE = 10_240, 256


@dataclass(frozen=True)
class TrainingData:
    read: Callable[[Indices], Pixels]
    train: Indices
    validation: Indices

    def batches(self, indices: Indices) -> Iterator[Tensor]:
        for start in range(0, min(len(indices), MOST_IMAGES), BATCH_SIZE):
            yield to_images(torch.from_numpy(self.read(indices[start : start + BATCH_SIZE])))


def vae_of(config: NetworkConfig) -> VAE:
    return VAE(config) if config.linear_latent is None else PrincipalVAE(config)


def with_chosen_latent(config: NetworkConfig, data: TrainingData) -> NetworkConfig:
    return replace(config, latent=len(_axes_of(data, None).variances) + LEARNT_LATENT).with_linear_path()


def untrained_vae(config: NetworkConfig, data: TrainingData) -> VAE:
    if isinstance(vae := vae_of(config), PrincipalVAE):
        axes = _axes_of(data, vae.linear)
        # The noise is estimated on held-out images, since the axes leave a smaller residual on their training images.
        left = [(x - axes.restore(axes.project(x))).square().sum(dim=(1, 2, 3)) for x in data.batches(data.validation)]
        noise = float(torch.cat(left).mean()) / max(1, axes.mean.numel() - vae.linear) + LEAST_VARIANCE
        vae.start_from(axes, noise if config.decoder_sigma is None else config.decoder_sigma**2, len(data.train))
    return vae


def _axes_of(data: TrainingData, count: int | None) -> Axes:
    axes = Axes()
    axes.fit(partial(data.batches, data.train), count)
    return axes

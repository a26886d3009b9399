"""The DCGAN-style VAE that the LPath paper uses, with a Gaussian decoder."""

from typing import TypeAlias

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn

from lpath_stream.features.config import NetworkConfig

Weights: TypeAlias = dict[str, NDArray[np.generic]]

# Keeps exp() finite on inputs that are nothing like the training images.
LOG_VARIANCE_RANGE = (-30.0, 20.0)


class VAE(nn.Module):
    def __init__(self, config: NetworkConfig) -> None:
        super().__init__()
        channels, width, side = config.channels, config.width, config.size // 8
        self.encoder = nn.Sequential(
            *_block(nn.Conv2d(channels, width, 4, 2, 1, bias=False)),
            *_block(nn.Conv2d(width, 2 * width, 4, 2, 1, bias=False)),
            *_block(nn.Conv2d(2 * width, 4 * width, 4, 2, 1, bias=False)),
            nn.Flatten(),
            nn.Linear(4 * width * side * side, 2 * config.latent),  # both heads in one product
        )
        self.decoder = nn.Sequential(
            nn.Unflatten(1, (config.latent, 1, 1)),
            *_block(nn.ConvTranspose2d(config.latent, 4 * width, side, bias=False)),
            *_block(nn.ConvTranspose2d(4 * width, 2 * width, 4, 2, 1, bias=False)),
            *_block(nn.ConvTranspose2d(2 * width, width, 4, 2, 1, bias=False)),
            nn.ConvTranspose2d(width, channels, 4, 2, 1),
            nn.Sigmoid(),
        )

    def encode(self, images: Tensor) -> tuple[Tensor, Tensor]:
        """(B, C, H, W) in [0, 1] to the latent mean and log-variance, each (B, latent)."""
        mean, log_variance = self.encoder(images).chunk(2, dim=1)
        return mean, log_variance.clamp(*LOG_VARIANCE_RANGE)

    def decode(self, latent: Tensor) -> Tensor:
        images: Tensor = self.decoder(latent)
        return images

    def weights(self) -> Weights:
        return {name: value.cpu().numpy().copy(order="C") for name, value in self.state_dict().items()}

    def load_weights(self, weights: Weights) -> None:
        self.load_state_dict({name: torch.tensor(value) for name, value in weights.items()})

    def place(self, device: torch.device) -> None:
        self.to(device, memory_format=torch.channels_last)  # type: ignore[call-overload]


def to_images(pixels: Tensor) -> Tensor:
    """uint8 (B, H, W, C) to float (B, C, H, W) in [0, 1], channels-last in memory."""
    return pixels.permute(0, 3, 1, 2).float() / 255


def _block(convolution: nn.Conv2d | nn.ConvTranspose2d) -> list[nn.Module]:
    return [convolution, nn.BatchNorm2d(convolution.out_channels), nn.ReLU(inplace=True)]

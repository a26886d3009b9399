"""Defines the DCGAN-style VAE that the LPath paper uses."""

from itertools import pairwise

from torch import Tensor, nn

from lpath_stream.features.config import SIZES, NetworkConfig
from lpath_stream.features.vae.likelihoods import LIKELIHOODS, LearnedVariance

# Keeps exp() finite on inputs that are nothing like the training images.
LOG_VARIANCE_RANGE = (-30.0, 20.0)
INNER_SIDE = 4


class VAE(nn.Module):
    typical_error: Tensor  # the Gaussian decoder's variance

    def __init__(self, config: NetworkConfig) -> None:
        super().__init__()
        self.likelihood = LIKELIHOODS[config.decoder]
        width = config.width
        # A larger input gets one more stage in front for each doubling.
        widths = [width] * SIZES.index(config.size) + [width, 2 * width, 4 * width]
        down = pairwise([config.channels, *widths])
        up = pairwise(reversed(widths))
        self.encoder = nn.Sequential(
            *(layer for pair in down for layer in _block(nn.Conv2d(*pair, 4, 2, 1, bias=False))),
            nn.Flatten(),
        )
        self.heads = nn.Linear(4 * width * INNER_SIDE**2, 2 * config.latent)  # both in one product
        self.decoder = nn.Sequential(
            nn.Linear(config.latent, 4 * width * INNER_SIDE**2, bias=False),
            nn.Unflatten(1, (4 * width, INNER_SIDE, INNER_SIDE)),
            nn.BatchNorm2d(4 * width),
            nn.ReLU(inplace=True),
            *(layer for pair in up for layer in _block(nn.ConvTranspose2d(*pair, 4, 2, 1, bias=False))),
            nn.ConvTranspose2d(width, config.channels * self.likelihood.outputs, 4, 2, 1),
        )
        self.register_buffer("typical_error", self.heads.bias.new_ones(()))

    def encode(self, images: Tensor, draws: Tensor | None = None) -> tuple[Tensor, Tensor]:
        """Maps (B, C, H, W) in [0, 1] to the latent mean and log-variance, each (B, latent).

        Give the `draws` from N(0, I) with which they will be sampled, since some latents may depend on others.
        """
        return self.posterior(images, self.encoder(images), draws)

    def posterior(self, images: Tensor, hidden: Tensor, draws: Tensor | None = None) -> tuple[Tensor, Tensor]:
        mean, log_variance = self.heads(hidden).chunk(2, dim=1)
        return mean, log_variance.clamp(*LOG_VARIANCE_RANGE)

    def decode(self, latent: Tensor) -> Tensor:
        """Returns the parameters of `likelihood`."""
        output: Tensor = self.decoder(latent)
        return output

    def misfit(self, images: Tensor, latent: Tensor) -> tuple[Tensor, Tensor | None]:
        """Returns the residual, and the decoder's sigma if it learns one. The order of their values is unspecified."""
        output = self.decode(latent)
        likelihood = self.likelihood
        residual = (images - likelihood.mean(output)).permute(0, 2, 3, 1)  # in memory order, to flatten with no copy
        return residual, likelihood.log_sigma(output).exp() if isinstance(likelihood, LearnedVariance) else None

    def laid_out(self, images: Tensor) -> Tensor:
        """Returns the images in the memory layout of `decode`'s output, since mixing layouts is much slower."""
        return images

    def clamp_latent(self, latent: Tensor) -> Tensor:
        """Limits the latents to their normal range, for a reconstruction that shows what was expected."""
        return latent


def to_images(pictures: Tensor) -> Tensor:
    """Converts uint8 (B, H, W, C) to float (B, C, H, W) in [0, 1], channels-last in memory."""
    return pictures.permute(0, 3, 1, 2).float() / 255


def _block(convolution: nn.Conv2d | nn.ConvTranspose2d) -> list[nn.Module]:
    return [convolution, nn.BatchNorm2d(convolution.out_channels), nn.ReLU(inplace=True)]

"""Defines a VAE that starts as probabilistic PCA, the optimum of a linear VAE (Tipping and Bishop 1999).

Most latents lie along the images' principal axes. The convolutional network has a few latents of its own, with which it
learns what a single Gaussian can't express: each image's mean and variance along each axis, and where it is noisy.
"""

from dataclasses import replace

import torch
from torch import Tensor, nn
from torch.nn.functional import interpolate

from lpath_stream.features.config import NetworkConfig
from lpath_stream.features.vae.axes import Axes
from lpath_stream.features.vae.likelihoods import UNSQUASHED, LearnedVariance, log_sigma_of
from lpath_stream.features.vae.network import VAE

OPEN_LOG_VARIANCE = -4.0
USUAL_SPREADS = 2.0
MOST_LOG_GAIN = 4.0
PRIOR_UNITS_A_WIDTH, IMAGES_TO_TRUST = 8, 5000
LAST_TWO_STAGES = 4  # layers


class PrincipalVAE(VAE):
    """A VAE whose latent vector holds the linear latents, followed by the learnt ones."""

    noise: Tensor  # the variance of a pixel value that the axes leave
    trust: Tensor  # the weight of the per-axis predictions, which would overfit a small training set

    def __init__(self, config: NetworkConfig) -> None:
        super().__init__(replace(config, latent=config.learnt_latent))
        self.likelihood = UNSQUASHED[config.decoder]
        self.linear = config.linear_latent or 0
        self.axes = Axes()
        units = PRIOR_UNITS_A_WIDTH * config.width
        self.prior = nn.Sequential(
            nn.Linear(config.learnt_latent, units), nn.ReLU(inplace=True), nn.Linear(units, 2 * self.linear + 2)
        )
        # The convolutions give a spread to each 4 x 4 pixels. They can't guess the fine detail that the axes leave.
        coarse = self.decoder[:-LAST_TWO_STAGES]
        finer = self.decoder[-LAST_TWO_STAGES]
        spreads = (*coarse, nn.Conv2d(len(finer.get_parameter("weight")), config.channels, 1))
        self.decoder = nn.Sequential(*spreads if isinstance(self.likelihood, LearnedVariance) else ())
        for name in ("noise", "trust"):
            self.register_buffer(name, torch.ones(()))

    @torch.no_grad()
    def start_from(self, axes: Axes, noise: float, images: int) -> None:
        """Initialises the model as probabilistic PCA, with the learnt latents at their prior and without effect."""
        self.axes = axes
        self.noise.fill_(noise)
        self.trust.fill_(min(1, images / IMAGES_TO_TRUST))
        for layer in (self.heads, self.prior[-1], self.decoder[-1:]):
            for parameter in layer.parameters():
                parameter.zero_()
        if self.decoder:
            self.decoder[-1].get_parameter("bias").fill_(LearnedVariance.output_for(noise**0.5))

    @torch.no_grad()
    def open_latents(self, generator: torch.Generator) -> None:
        """Moves the learnt latents off their prior, where they carry no information and get no gradient."""
        weights = torch.randn(self.heads.weight.shape, generator=generator).chunk(2)[0]
        self.heads.weight.chunk(2)[0].copy_(weights / self.heads.in_features**0.5)
        self.heads.bias.chunk(2)[1].fill_(OPEN_LOG_VARIANCE)

    def posterior(self, images: Tensor, hidden: Tensor, draws: Tensor | None = None) -> tuple[Tensor, Tensor]:
        """Returns the posterior of all latents. Given the learnt ones, that of the linear ones has a closed form."""
        mean, log_variance = super().posterior(images, hidden)
        learnt = mean if draws is None else mean + draws[..., self.linear :] * (log_variance / 2).exp()
        centres, loadings, noise = self._along_axes(learnt)
        variances = loadings.square() + noise
        linear_mean = (self.axes.project(images) - centres) * loadings / variances
        return torch.cat([linear_mean, mean], dim=1), torch.cat([(noise / variances).log(), log_variance], dim=1)

    def decode(self, latent: Tensor) -> Tensor:
        if not self.decoder:
            return self._picture(latent)
        spreads = interpolate(self.decoder(latent[:, self.linear :]).contiguous(), scale_factor=4)
        return torch.cat([self._picture(latent), spreads], dim=1)

    def misfit(self, images: Tensor, latent: Tensor) -> tuple[Tensor, Tensor | None]:
        sigma = log_sigma_of(self.decoder(latent[:, self.linear :])).exp().permute(0, 2, 3, 1) if self.decoder else None
        return self.laid_out(images) - self._picture(latent), sigma

    def laid_out(self, images: Tensor) -> Tensor:
        return images.contiguous()

    def clamp_latent(self, latent: Tensor) -> Tensor:
        """Clamps the latents, since this decoder is accurate enough to reconstruct a fault too."""
        return latent.clamp(-USUAL_SPREADS, USUAL_SPREADS)

    def _picture(self, latent: Tensor) -> Tensor:
        centres, loadings, _ = self._along_axes(latent[:, self.linear :])
        return self.axes.restore(centres + latent[:, : self.linear] * loadings)

    def _along_axes(self, learnt: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """Returns the mean and the scale along each axis, and the noise variance, that the learnt latents predict."""
        by_axis, for_all = torch.split(self.prior(learnt), [2 * self.linear, 2], dim=1)
        (shifts, log_gains) = (self.trust * by_axis).chunk(2, 1)
        (log_gain, log_noise_gain) = for_all.chunk(2, 1)
        usual = (self.axes.variances - self.noise).clamp_min(0).sqrt()
        return shifts * usual, _gain(log_gains + log_gain) * usual, _gain(log_noise_gain).square() * self.noise


def _gain(logarithm: Tensor) -> Tensor:
    return logarithm.clamp(-MOST_LOG_GAIN, MOST_LOG_GAIN).exp()

"""The paper's statistics: what a VAE computes on its way to a likelihood."""

from collections.abc import Mapping

from torch import Tensor

from lpath_stream.features.likelihoods import LearnedVariance
from lpath_stream.features.norms import Columns, log_norms
from lpath_stream.features.objectives import divergence
from lpath_stream.features.vae import VAE


def encoder_norms(mean: Tensor, log_variance: Tensor, orders: Mapping[str, float]) -> Columns:
    """v and w."""
    return log_norms("latent_mean", mean, orders) | log_norms("latent_sigma", (log_variance / 2).exp(), orders)


def decoder_norms(vae: VAE, images: Tensor, mean: Tensor, orders: Mapping[str, float]) -> Columns:
    """u, and s where the decoder learns its variance. With one variance for all, s is constant."""
    output = vae.decode(mean)
    residual = (images - vae.likelihood.mean(output)).permute(0, 2, 3, 1)  # in memory order, to flatten with no copy
    columns = log_norms("residual", residual, orders)
    if isinstance(vae.likelihood, LearnedVariance):
        columns |= log_norms("decoder_sigma", vae.likelihood.log_sigma(output).exp(), orders)
    return columns


def negative_elbo(vae: VAE, images: Tensor, mean: Tensor, log_variance: Tensor, draw: Tensor) -> Tensor:
    """In nats a pixel value, less a constant. Every image gets the same draw, so no verdict is left to chance."""
    errors = vae.likelihood.errors(vae.decode(mean + draw * (log_variance / 2).exp()), images)
    return vae.likelihood.loss(errors, vae.typical_error) + divergence(mean, log_variance) / images[0].numel()

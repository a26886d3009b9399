"""Computes the negative ELBO, the likelihood baseline that the paper compares its method with."""

from torch import Tensor

from lpath_stream.features.group import Group, Inputs
from lpath_stream.features.norms import Columns
from lpath_stream.features.vae.network import VAE
from lpath_stream.features.vae.objectives import divergence

WORDS = {"negative_elbo": ("less like the fitted images", "a plainer picture")}


def measure(inputs: Inputs) -> Columns:
    return negative_elbo(inputs.vaes["main"], inputs.images, inputs.hidden, inputs.draw)


def negative_elbo(vae: VAE, images: Tensor, hidden: Tensor, draw: Tensor) -> Columns:
    """Returns the negative ELBO in nats per pixel value, up to a constant."""
    mean, log_variance = vae.posterior(images, hidden, draw)
    errors = vae.likelihood.errors(vae.decode(mean + draw * (log_variance / 2).exp()), images)
    penalty = divergence(mean, log_variance) / images[0].numel()
    return {"negative_elbo": vae.likelihood.loss(errors, vae.typical_error) + penalty}


GROUP = Group(lambda config: WORDS, measure, heat_map=Inputs.reconstruction_error, uses_vae=True)

"""Computes the latent penalties of the paper's four training objectives, in nats per image."""

import torch
from torch import Tensor


def latent_penalty(objective: str, mean: Tensor, log_variance: Tensor, prior_draws: Tensor) -> Tensor:
    terms = objective.split("+")
    penalty = divergence(mean, log_variance, typical="typical" in terms).mean()
    return penalty + mmd(mean, prior_draws) if "mmd" in terms else penalty


def divergence(mean: Tensor, log_variance: Tensor, typical: bool = False) -> Tensor:
    """Returns the KL divergence from N(0, I), (B,).

    With `typical`, it pulls the mean towards the sphere on which N(0, I) concentrates.
    """
    squared_length = mean.square().sum(dim=1)
    if typical:
        squared_length = (squared_length - mean.shape[1]).abs()
    return (squared_length + (log_variance.exp() - log_variance - 1).sum(dim=1)) / 2


def mmd(first: Tensor, second: Tensor) -> Tensor:
    """Returns the squared maximum mean discrepancy of two batches, under a Gaussian kernel as wide as N(0, I)."""

    def similarity(left: Tensor, right: Tensor) -> Tensor:
        squared = left.square().sum(dim=1, keepdim=True) + right.square().sum(dim=1) - 2 * left @ right.T
        return torch.exp(-squared / (2 * left.shape[1])).mean()

    return similarity(first, first) + similarity(second, second) - 2 * similarity(first, second)

"""Defines the decoder's distributions over pixel values. Their parameters are its output, (B, outputs x C, H, W)."""

import math
from dataclasses import dataclass
from typing import Protocol

import torch
from torch import Tensor
from torch.nn.functional import cross_entropy

LEVELS = 256
# The variance of rounding to 8 bits: no reconstruction is better than that.
LEAST_VARIANCE = 1 / (12 * 255**2)
# Unbounded, a flat background's variance would fall to zero and dominate the loss.
LOG_SIGMA_RANGE = (math.log(1 / 255), 0.0)


class Likelihood(Protocol):
    @property
    def outputs(self) -> int:
        """Returns the number of parameters for each pixel value."""

    def mean(self, output: Tensor) -> Tensor: ...

    def errors(self, output: Tensor, images: Tensor) -> Tensor:
        """Returns each image's mean error, (B,)."""

    def loss(self, error: Tensor, typical_error: Tensor) -> Tensor:
        """Returns the negative log-likelihood of a pixel value, up to a constant."""


@dataclass(frozen=True)
class Gaussian:
    """A Gaussian with one variance, set to the typical squared error.

    A variance of 1 would cause posterior collapse.
    """

    squashed: bool = True
    outputs = 1

    def mean(self, output: Tensor) -> Tensor:
        return output.sigmoid() if self.squashed else output

    def errors(self, output: Tensor, images: Tensor) -> Tensor:
        return (images - self.mean(output)).square().mean(dim=(1, 2, 3))

    def loss(self, error: Tensor, typical_error: Tensor) -> Tensor:
        variance = typical_error + LEAST_VARIANCE
        return (variance.log() + (error - typical_error) / variance) / 2


@dataclass(frozen=True)
class LearnedVariance:
    """A Gaussian with a variance for each pixel value. Its sigma is the paper's s."""

    squashed: bool = True
    outputs = 2

    def mean(self, output: Tensor) -> Tensor:
        return Gaussian(self.squashed).mean(output.chunk(2, dim=1)[0])

    def errors(self, output: Tensor, images: Tensor) -> Tensor:
        centres, spreads = output.chunk(2, dim=1)
        log_sigma = log_sigma_of(spreads)
        residual = images - Gaussian(self.squashed).mean(centres)
        return (log_sigma + (residual / log_sigma.exp()).square() / 2).mean(dim=(1, 2, 3))

    def loss(self, error: Tensor, typical_error: Tensor) -> Tensor:
        return error

    @staticmethod
    def log_sigma(output: Tensor) -> Tensor:
        return log_sigma_of(output.chunk(2, dim=1)[1])

    @staticmethod
    def output_for(sigma: float) -> float:
        """Inverts `log_sigma`, staying away from the ends of its range, where the gradient vanishes."""
        low, high = LOG_SIGMA_RANGE
        return float(torch.tensor((math.log(sigma) - low) / (high - low)).logit(eps=0.02))


def log_sigma_of(outputs: Tensor) -> Tensor:
    low, high = LOG_SIGMA_RANGE
    return low + (high - low) * outputs.sigmoid()


class Categorical:
    """A distribution with 256 classes for each pixel value. The paper defines no mean, so this uses the expectation."""

    outputs = LEVELS

    def mean(self, output: Tensor) -> Tensor:
        levels = torch.linspace(0, 1, LEVELS, device=output.device)
        return (self._logits(output).softmax(dim=-1) @ levels).permute(0, 3, 1, 2)

    def errors(self, output: Tensor, images: Tensor) -> Tensor:
        classes = (images * (LEVELS - 1)).round().long().permute(0, 2, 3, 1)
        losses = cross_entropy(self._logits(output).reshape(-1, LEVELS), classes.flatten(), reduction="none")
        return losses.view(len(images), -1).mean(dim=1)

    def loss(self, error: Tensor, typical_error: Tensor) -> Tensor:
        return error

    @staticmethod
    def _logits(output: Tensor) -> Tensor:
        """Returns the logits as (B, H, W, C, 256), which is their order in memory."""
        logits: Tensor = output.permute(0, 2, 3, 1).unflatten(3, (-1, LEVELS))  # type: ignore[no-untyped-call]
        return logits


LIKELIHOODS: dict[str, Likelihood] = {
    "gaussian": Gaussian(),
    "learned-variance": LearnedVariance(),
    "categorical": Categorical(),
}
# For a linear path, whose output is the mean itself. A categorical decoder has no linear optimum.
UNSQUASHED: dict[str, Likelihood] = {"gaussian": Gaussian(False), "learned-variance": LearnedVariance(False)}

"""Classifies an image's fault from long feature vectors, given few normal images to train on.

A network on such vectors overfits the normal images, and new ones then look faulty. So a linear discriminant, which has
a closed form, reduces each vector to one number for each fault, and a small network only combines those numbers.
"""

import torch
from torch import Tensor

from lpath_stream.features.contrast import Examples, Learnt, Training, log_odds
from lpath_stream.features.distances import LEAST_SPREAD, log_root, whitener_of

TRAINING = Training(units=96, steps=500, rate=0.01, jitter=0.3, mixing=0, normal_share=0.35)
# A normal image can lie far out along a discriminant. So the fewer images there are, the more noise those inputs get,
# and the more the network relies on the numbers that measure a fault itself.
JITTER, MOST_JITTER = 20.0, 0.8  # in standard errors, and in standard deviations
SHRINKAGE, LEAST_VARIANCE = 0.1, 1e-3
LINEAR_RANGE = 4  # standard deviations, past which a discriminant grows only as its logarithm
EXPLAINED_SHARE = 0.98


class FaultClassifier(Learnt):
    """Gives the log odds of any fault against none, and then those of each."""

    mean: Tensor
    directions: Tensor
    centre: Tensor
    spread: Tensor
    inner: Tensor
    bias: Tensor
    outer: Tensor
    priors: Tensor

    def __init__(self, direct: int, exact: int, shrinkage: float = SHRINKAGE) -> None:
        """Sets which features skip the discriminant.

        The network also reads the last `direct` features of a vector. The last `exact` of those measure a fault
        directly.
        """
        super().__init__()
        self._direct = direct
        self._exact = exact
        self._shrinkage = shrinkage

    def forward(self, vectors: Tensor) -> Tensor:
        inputs = self._inputs((vectors - self.mean) @ self.directions, vectors)
        return self._with_total(log_odds(self._compressed(inputs), self.inner, self.bias, self.outer))

    def cross_learn(self, examples: Examples, folds: Tensor) -> Tensor:
        self.mean = examples.normal.mean(dim=0)
        scale = examples.vectors.std(dim=0).clamp_min(LEAST_SPREAD)
        standard = examples._replace(vectors=(examples.vectors - self.mean).div_(scale))
        discriminant = _Discriminant(standard, self._shrinkage)
        unseen = torch.empty(len(examples.labels), len(examples.priors))
        for held_out in examples.held_out(folds):
            centre, directions = discriminant.without(held_out)
            unseen[held_out] = (standard.vectors[held_out] - centre) @ directions
        self.directions = discriminant.without(torch.zeros_like(held_out))[1] / scale[:, None]
        inputs = examples._replace(vectors=self._inputs(unseen, examples.vectors))
        self.centre = inputs.normal.mean(dim=0)
        self.spread = inputs.normal.std(dim=0).clamp_min(2 * LEAST_SPREAD)
        jitter = torch.ones_like(self.centre) * TRAINING.jitter
        jitter[: -self._exact].clamp_min_(min(JITTER / len(examples.normal) ** 0.5, MOST_JITTER))
        compressed = inputs._replace(vectors=self._compressed(inputs.vectors))
        (self.inner, self.bias, self.outer), odds = TRAINING._replace(jitter=jitter).cross_learn(compressed, folds)
        self.priors = examples.priors
        return self._with_total(odds)

    def _with_total(self, odds: Tensor) -> Tensor:
        return torch.cat([(odds + self.priors).logsumexp(dim=1, keepdim=True), odds], dim=1)

    def _inputs(self, discriminants: Tensor, vectors: Tensor) -> Tensor:
        return torch.cat([discriminants, vectors[:, -self._direct :]], dim=1)

    def _compressed(self, inputs: Tensor) -> Tensor:
        standard = (inputs - self.centre) / (LINEAR_RANGE * self.spread)
        return LINEAR_RANGE * standard.sign() * (standard.abs() + (standard.square() + 1).sqrt()).log()  # asinh


class FaultMisfit(Learnt):
    """Gives the log of an image's distance to the nearest class, relative to that class's own spread.

    A classifier names a fault for any image at all. Above 0, the image resembles no class, and the name is a guess.
    """

    whitener: Tensor
    centres: Tensor  # (kinds, length), whitened
    limits: Tensor  # (kinds,)

    def forward(self, vectors: Tensor) -> Tensor:
        return (self._log_distances(vectors) - self.limits).amin(dim=1)

    def cross_learn(self, examples: Examples, folds: Tensor) -> Tensor:
        distances = torch.empty(len(examples.labels), int(examples.labels.max()) + 1)
        for held_out in examples.held_out(folds):
            self._fit(examples, ~held_out)
            distances[held_out] = self._log_distances(examples.vectors[held_out])
        self._fit(examples, torch.ones_like(held_out))
        by_kind = (column[examples.labels == kind] for kind, column in enumerate(distances.T))
        self.limits = torch.stack([own.quantile(EXPLAINED_SHARE) for own in by_kind])
        return (distances[: len(examples.normal)] - self.limits).amin(dim=1)

    def _fit(self, examples: Examples, used: Tensor) -> None:
        scale = examples.normal.std(dim=0).clamp_min(LEAST_SPREAD)
        means = _means(examples, used)
        deviations = (examples.vectors[used] - means[examples.labels[used]]) / scale
        covariance = deviations.T @ deviations / len(deviations) + SHRINKAGE * torch.eye(len(scale))
        self.whitener = whitener_of(covariance.double()) / scale[:, None]
        self.centres = means @ self.whitener

    def _log_distances(self, vectors: Tensor) -> Tensor:
        return log_root(((vectors @ self.whitener)[:, None] - self.centres).square().mean(dim=2))


class _Discriminant:
    """Fits Fisher's discriminant of each fault against the normal images, which weigh as much as all the copies."""

    def __init__(self, examples: Examples, shrinkage: float) -> None:
        self._examples, self._shrinkage = examples, shrinkage
        is_normal = examples.labels == 0
        weights = torch.where(is_normal, 0.5 / is_normal.sum(), 0.5 / (~is_normal).sum())
        self._means = _means(examples, torch.ones_like(is_normal))
        self._weighted = (examples.vectors - self._means[examples.labels]).mul_(weights.sqrt()[:, None])
        self._scatter = self._weighted.T @ self._weighted

    def without(self, held_out: Tensor) -> tuple[Tensor, Tensor]:
        """Fits without `held_out`, and returns the normal mean, (length,), and the directions, (length, faults)."""
        left_out = self._weighted[held_out]
        covariance = (self._scatter - left_out.T @ left_out) / (1 - held_out.float().mean())
        covariance.diagonal().mul_(1 + self._shrinkage).add_(LEAST_VARIANCE)
        means = _means(self._examples, ~held_out)
        return means[0], torch.cholesky_solve((means[1:] - means[0]).T, torch.linalg.cholesky(covariance))


def _means(examples: Examples, used: Tensor) -> Tensor:
    """Returns the class means, (classes, length).

    Each is the normal mean plus the copies' mean difference from their sources, so it doesn't matter which images were
    copied.
    """
    vectors, labels, sources, _ = examples
    members = ((labels == torch.arange(int(labels.max()) + 1)[:, None]) & used).float()
    shares = members / members.sum(dim=1, keepdim=True).clamp_min(1)
    of_sources = torch.zeros_like(shares).index_add_(1, sources, shares)
    return (shares - of_sources + shares[0]) @ vectors

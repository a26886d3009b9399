"""Learns statistics by classifying normal images against synthetic corruptions of them.

A distance raises false alarms on any unusual normal image. A classifier raises them only on those that look corrupted.
"""

from collections.abc import Iterator
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn.functional import cross_entropy

from lpath_stream.features.distances import LEAST_SPREAD, Distance

FOLDS = 5
BATCH_SIZE = 256
WARM_UP_STEPS = 20
WEIGHT_DECAY = 0.1
UNITS, LEARNING_RATE = 96, 0.005
IMAGES_A_STEP = 6
LEAST_STEPS = 400
MOST_STEPS = 1500
# Input noise in standard errors, capped at one standard deviation. It prevents overfitting to a small training set.
JITTER = 22.0
MIXING = 0.3


class Examples(NamedTuple):
    """Holds a classifier's training set: the normal images in order, followed by their corrupted copies."""

    vectors: Tensor
    labels: Tensor  # 0 for a normal image, and for a copy the number of its corruption
    sources: Tensor  # the normal image that each is, or was made from
    priors: Tensor  # of each corruption: see `Corruption.prior`

    @property
    def normal(self) -> Tensor:
        return self.vectors[: int((self.labels == 0).sum())]

    def held_out(self, folds: Tensor) -> Iterator[Tensor]:
        """Yields a mask of each fold's examples.

        A copy shares its source's fold, or it would leak that image into training.
        """
        groups = (torch.unique(folds, return_inverse=True)[1] % FOLDS)[self.sources]
        return (groups == group for group in groups.unique())


class Learnt(Distance):
    """A statistic that is trained on corrupted copies as well as on normal images."""

    def cross_learn(self, examples: Examples, folds: Tensor) -> Tensor:
        """Fits the statistic, and returns its out-of-fold values for the normal images."""
        raise NotImplementedError


class CorruptionClassifier(Learnt):
    """Gives the log odds that an image is corrupted, using a network with one hidden layer."""

    mean: Tensor
    inner: Tensor
    bias: Tensor
    outer: Tensor

    def forward(self, vectors: Tensor) -> Tensor:
        return log_odds(vectors - self.mean, self.inner, self.bias, self.outer[:, None])[:, 0]

    def cross_learn(self, examples: Examples, folds: Tensor) -> Tensor:
        self.mean = examples.vectors.mean(dim=0)
        spread = examples.vectors.std(dim=0).clamp_min(LEAST_SPREAD)
        standard = examples._replace(vectors=(examples.vectors - self.mean).div_(spread))
        count = len(examples.normal)
        steps = min(max(count // IMAGES_A_STEP, LEAST_STEPS), MOST_STEPS)
        training = Training(UNITS, steps, LEARNING_RATE, min(JITTER / count**0.5, 1), MIXING, normal_share=0.5)
        (inner, self.bias, outer), odds = training.cross_learn(standard, folds)
        self.inner = inner / spread[:, None]
        self.outer = outer[:, 0]
        return odds[:, 0]


class Training(NamedTuple):
    """Trains a network with one hidden layer, which gives the log odds of each corruption against a normal image."""

    units: int
    steps: int
    rate: float
    jitter: float | Tensor  # the noise added to each input, in standard deviations of the normal images
    mixing: float  # how much of another normal image's deviation is added
    normal_share: float  # of each batch

    def cross_learn(self, examples: Examples, folds: Tensor) -> tuple[list[Tensor], Tensor]:
        """Returns the folds' networks merged into one ensemble, and each normal image's out-of-fold log odds.

        A separate network trained on all the images would have an offset of its own. If the normal images are very
        similar, that alone could put all of them past the threshold.
        """
        normal, networks = examples.normal, []
        odds = torch.empty(len(normal), len(examples.priors))
        for held_out in examples.held_out(folds):
            networks.append(self._learn(examples, ~held_out))
            unseen = held_out[: len(normal)]
            odds[unseen] = log_odds(normal[unseen], *networks[-1])
        inners, biases, outers = zip(*networks, strict=True)
        return [torch.cat(inners, dim=1), torch.cat(biases), torch.cat(outers) / len(networks)], odds

    @torch.enable_grad()
    def _learn(self, examples: Examples, used: Tensor) -> list[Tensor]:
        generator = torch.Generator().manual_seed(0)
        vectors = examples.vectors
        labels = examples.labels
        length = vectors.shape[1]
        normal_count = int(self.normal_share * BATCH_SIZE)
        inner = torch.randn(length, self.units, generator=generator) / length**0.5
        weights = [inner, torch.zeros(self.units), torch.zeros(self.units, int(labels.max()))]
        optimizer = torch.optim.AdamW(
            [part.requires_grad_() for part in weights], weight_decay=WEIGHT_DECAY, fused=True
        )

        def drawn(is_candidate: Tensor, count: int) -> Tensor:
            candidates = (is_candidate & used).nonzero()[:, 0]
            return candidates[torch.randint(len(candidates), (self.steps, count), generator=generator)]

        batches = torch.cat([drawn(labels == 0, normal_count), drawn(labels > 0, BATCH_SIZE - normal_count)], dim=1)
        # Each step takes the next window of one long draw, which costs far less than a draw of its own.
        others = examples.normal[drawn(labels == 0, BATCH_SIZE).flatten()[: self.steps + BATCH_SIZE]]
        noise = self.jitter * others.std(dim=0) * torch.randn(others.shape, generator=generator)
        noise += self.mixing * (others - others.mean(dim=0))
        for step, batch in enumerate(batches):
            optimizer.param_groups[0]["lr"] = self.rate * min((step + 1) / WARM_UP_STEPS, 1) * (1 - step / self.steps)
            optimizer.zero_grad()
            odds = log_odds(vectors[batch].add_(noise[step : step + BATCH_SIZE]), *weights)
            cross_entropy(torch.nn.functional.pad(odds, (1, 0)), labels[batch]).backward()  # type: ignore[no-untyped-call]
            optimizer.step()
        return [part.detach() for part in weights]


def log_odds(vectors: Tensor, inner: Tensor, bias: Tensor, outer: Tensor) -> Tensor:
    return torch.addmm(bias, vectors, inner).relu() @ outer

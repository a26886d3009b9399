"""A statistic that is learnt by telling the normal images from spoilt copies of them.

A distance spends its false alarms on every odd normal image. This spends them on those that look spoilt.
"""

from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn.functional import softplus

from lpath_stream.features.distances import Distance
from lpath_stream.features.spoiling import Spoiler

UNITS, BATCH_SIZE = 64, 64
LEAST_STEPS, MOST_STEPS = 120, 1500
LEARNING_RATE, WEIGHT_DECAY = 0.01, 0.1
LEAST_SPREAD = 0.02
JITTER = 3.0  # noise of so many standard errors keeps a few images from being learnt by heart
TOO_MANY_TO_FLATTER = 5000


class Spoilt(NamedTuple):
    vectors: Tensor
    sources: Tensor  # the normal image that each was made from


class Contrast(Distance):
    """The log odds that an image is a spoilt one, by a network of one hidden layer."""

    mean: Tensor
    inner: Tensor
    bias: Tensor
    outer: Tensor

    def __init__(self, spoil: Spoiler) -> None:
        super().__init__()
        self.spoil = spoil
        for name in ("mean", "inner", "bias", "outer"):
            self.register_buffer(name, torch.empty(0))

    def forward(self, vectors: Tensor) -> Tensor:
        return _odds(vectors - self.mean, self.inner, self.bias, self.outer)

    def cross_learn(self, vectors: Tensor, folds: Tensor, spoilt: Spoilt) -> Tensor:
        """As `cross_fit`, but by halves, since each takes as long as the whole."""
        odds, halves = torch.empty(len(vectors)), folds.unique(return_inverse=True)[1] % 2
        for half in (0, 1) if len(vectors) < TOO_MANY_TO_FLATTER else ():
            self.learn(vectors[halves != half], spoilt.vectors[halves[spoilt.sources] != half])
            odds[halves == half] = self(vectors[halves == half].float())
        self.learn(vectors, spoilt.vectors)
        return odds if len(vectors) < TOO_MANY_TO_FLATTER else self(vectors.float())

    @torch.enable_grad()
    def learn(self, normal: Tensor, spoilt: Tensor) -> None:
        generator, both = torch.Generator().manual_seed(0), torch.cat([normal, spoilt]).float()
        mean, spread = both.mean(dim=0), both.std(dim=0).clamp_min(LEAST_SPREAD)
        both = (both - mean) / spread
        jitter = JITTER * len(normal) ** -0.5 * both[: len(normal)].std(dim=0)
        inner = torch.randn(len(mean), UNITS, generator=generator) / len(mean) ** 0.5
        weights = [tensor.requires_grad_() for tensor in (inner, torch.zeros(UNITS), torch.zeros(UNITS))]
        optimizer = torch.optim.AdamW(weights, weight_decay=WEIGHT_DECAY, fused=True)
        steps = min(max(len(normal) // 4, LEAST_STEPS), MOST_STEPS)
        draws = [torch.randint(len(side), (steps, BATCH_SIZE), generator=generator) for side in (normal, spoilt)]
        signs = torch.tensor([1.0, -1.0]).repeat_interleave(BATCH_SIZE)
        noise = jitter * torch.randn(2 * BATCH_SIZE, len(mean), generator=generator)
        for step, batch in enumerate(torch.cat([draws[0], draws[1] + len(normal)], dim=1)):
            optimizer.param_groups[0]["lr"] = LEARNING_RATE * (1 - step / steps)
            optimizer.zero_grad()
            softplus(signs * _odds(both[batch] + noise.roll(step, 0), *weights)).mean().backward()
            optimizer.step()
        inner, self.bias, self.outer = (tensor.detach() for tensor in weights)
        self.mean, self.inner = mean, inner / spread[:, None]


def _odds(vectors: Tensor, inner: Tensor, bias: Tensor, outer: Tensor) -> Tensor:
    return (torch.addmm(bias, vectors, inner).relu() @ outer[:, None])[:, 0]

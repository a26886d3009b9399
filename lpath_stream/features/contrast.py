"""A statistic that is learnt by telling the normal images from spoilt copies of them.

A distance spends its false alarms on every odd normal image. This spends them on those that look spoilt.
"""

from collections.abc import Callable
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn.functional import softplus

from lpath_stream.features.distances import Distance
from lpath_stream.features.spoiling.copies import Copier
from lpath_stream.images.recipe import Pixels

UNITS, BATCH_SIZE = 96, 128
IMAGES_A_STEP, ENOUGH_STEPS, MOST_STEPS, MOST_STEPS_AN_IMAGE = 4, 300, 3000, 5
LEARNING_RATE, WEIGHT_DECAY = 0.01, 0.1
LEAST_SPREAD = 0.02
JITTER = 8.0  # noise of so many standard errors keeps a few images from being learnt by heart


class Spoilt(NamedTuple):
    vectors: Tensor
    sources: Tensor  # the normal image that each was made from


class Contrast(Distance):
    """The log odds that an image is a spoilt one, by a network of one hidden layer."""

    mean: Tensor
    inner: Tensor
    bias: Tensor
    outer: Tensor

    def __init__(self, spoil: Callable[[Copier, Pixels], Pixels]) -> None:
        super().__init__()
        self.spoil = spoil
        for name in ("mean", "inner", "bias", "outer"):
            self.register_buffer(name, torch.empty(0))

    def forward(self, vectors: Tensor) -> Tensor:
        return _odds(vectors - self.mean, self.inner, self.bias, self.outer)

    def cross_learn(self, vectors: Tensor, folds: Tensor, spoilt: Spoilt) -> Tensor:
        """Takes the mean of a network for each half of the folds, and gives each image's odds by the other half's."""
        both = torch.cat([vectors.float(), spoilt.vectors])
        self.mean, spread = both.mean(dim=0), both.std(dim=0).clamp_min(LEAST_SPREAD)
        normal, copies = torch.split(both.sub_(self.mean).div_(spread), [len(vectors), len(spoilt.vectors)])
        odds, halves, networks = torch.empty(len(vectors)), torch.unique(folds, return_inverse=True)[1] % 2, []
        for half in (0, 1):
            networks.append(_learn(normal[halves != half], copies[halves[spoilt.sources] != half], seed=half))
            odds[halves == half] = _odds(normal[halves == half], *networks[-1])
        inner, self.bias, outer = (torch.cat(parts, dim=-1) for parts in zip(*networks, strict=True))
        self.inner, self.outer = inner / spread[:, None], outer / 2
        return odds


@torch.enable_grad()
def _learn(normal: Tensor, spoilt: Tensor, seed: int) -> list[Tensor]:
    generator, (count, length) = torch.Generator().manual_seed(seed), normal.shape
    inner = torch.randn(length, UNITS, generator=generator) / length**0.5
    weights = [tensor.requires_grad_() for tensor in (inner, torch.zeros(UNITS), torch.zeros(UNITS))]
    optimizer = torch.optim.AdamW(weights, weight_decay=WEIGHT_DECAY, fused=True)
    steps = min(max(count // IMAGES_A_STEP, ENOUGH_STEPS), MOST_STEPS, MOST_STEPS_AN_IMAGE * count)
    draws = [torch.randint(len(side), (steps, BATCH_SIZE), generator=generator) for side in (normal, spoilt)]
    signs = torch.tensor([1.0, -1.0]).repeat_interleave(BATCH_SIZE)
    noise = JITTER / count**0.5 * normal.std(dim=0) * torch.randn(2 * BATCH_SIZE, length, generator=generator)
    for step, (normal_ones, spoilt_ones) in enumerate(zip(*draws, strict=True)):
        optimizer.param_groups[0]["lr"] = LEARNING_RATE * (1 - step / steps)
        optimizer.zero_grad()
        batch = torch.cat([normal[normal_ones], spoilt[spoilt_ones]]) + noise.roll(step, 0)
        softplus(signs * _odds(batch, *weights)).mean().backward()  # type: ignore[no-untyped-call]
        optimizer.step()
    return [tensor.detach() for tensor in weights]


def _odds(vectors: Tensor, inner: Tensor, bias: Tensor, outer: Tensor) -> Tensor:
    return (torch.addmm(bias, vectors, inner).relu() @ outer[:, None])[:, 0]

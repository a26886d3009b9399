"""Draws random strengths and masks for a batch of planes, (B, C, H, W)."""

import numpy as np
import torch
from numpy.random import Generator
from torch import Tensor


def region(planes: Tensor, rng: Generator) -> Tensor:
    """Draws a mask, (B, 1, H, W), of rows, a box, scattered blocks, everything after some block, or waves."""
    count, _, side, _ = planes.shape
    rows = torch.arange(side)[:, None]
    block = side // int(rng.choice((4, 8)))
    form = rng.integers(7)
    fraction = torch.tensor(rng.random((count, 1, 1, 1), np.float32))
    if form < 3:
        return lines(planes, rng) & (lines(planes, rng).mT if form == 0 else True)
    if form == 3:
        blocks = normal(rng, count, 1, side // block, side // block) > 0.7
        return blocks.repeat_interleave(block, dim=2).repeat_interleave(block, dim=3)
    if form == 4:
        order = (rows // block * side + rows.T // block * block) * block / side**2
        return order > 0.15 + 0.7 * fraction
    slopes = normal(rng, count, 1, 1, 1)
    places = rows + rows.T * (slopes if rng.random() < 0.3 else torch.zeros_like(slopes))
    return (1 + (2 * torch.pi * (places * between(planes, rng, 2.5, 12) / side + fraction)).sin()) / 2


def lines(planes: Tensor, rng: Generator) -> Tensor:
    """Draws a mask of rows, (B, 1, H, 1): one, a run, those at one or both edges, every nth, or random ones."""
    count, _, side, _ = planes.shape
    rows = torch.arange(side)[:, None]
    start = torch.tensor(rng.integers(0, side, (count, 1, 1, 1)))
    length = between(planes, rng, side / 8, side * 0.7)
    period = int(rng.integers(2, side // 4 + 1))
    chosen = (
        rows == start,
        (rows - start).abs() < length / 2,
        (rows if rng.integers(2) else side - 1 - rows) < length,
        torch.minimum(rows, side - 1 - rows) < length / 2,
        (rows + start) % period == 0,
        (normal(rng, count, 1, side // 4, 1) > 0.5).repeat_interleave(4, dim=2) | (rows // 4 == start // 4),
    )
    return chosen[rng.integers(len(chosen))]


def between(planes: Tensor, rng: Generator, low: float, high: float) -> Tensor:
    """Draws one value for each image from a log-uniform distribution."""
    return torch.tensor(low * (high / low) ** rng.random((len(planes), 1, 1, 1), np.float32))


def normal(rng: Generator, *shape: int) -> Tensor:
    return torch.tensor(rng.standard_normal(shape, np.float32))


def uniform(rng: Generator, low: float, high: float, *shape: int) -> Tensor:
    return torch.tensor(rng.uniform(low, high, shape).astype(np.float32))

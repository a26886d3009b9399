"""Computes the norms that turn a vector into a statistic."""

from collections.abc import Mapping
from typing import TypeAlias

from torch import Tensor

Columns: TypeAlias = dict[str, Tensor]  # by name, each with the batch's axis first

# Keeps the logarithm of a zero vector's norm finite, and far below that of any real image.
NORM_FLOOR = 1e-6


def log_norms(name: str, vectors: Tensor, orders: Mapping[str, float]) -> Columns:
    """Returns the log of each row's power mean, which is its norm scaled so as not to grow with the length."""
    sizes = vectors.flatten(1).abs()
    peak = sizes.amax(dim=1, keepdim=True).clamp_min(NORM_FLOOR)
    relative = sizes / peak  # at most 1, so that a large order can't overflow
    means = {norm: _power(relative, order).mean(dim=1).pow(1 / order) for norm, order in orders.items()}
    return {f"log_{name}_{norm}": (mean * peak.squeeze(1) + NORM_FLOOR).log() for norm, mean in means.items()}


def _power(values: Tensor, order: float) -> Tensor:
    """Raises to a power, with fast paths for the default orders.

    On a CPU, `pow` costs ten times as much as three squarings, and the root of 0 four times as much as any other.
    """
    if order == 0.5:
        return values.clamp_min(1e-30).sqrt_()
    return values.square().square_().square_() if order == 8 else values.pow(order)

"""Applies pixel-level corruptions. Each takes the tiles of images, (B, tiles, side, side), from 0 to 255."""

import torch
from numpy.random import Generator
from torch import Tensor

from lpath_stream.features.corruptions import families, named

MARGIN = 8


def blur(tiles: Tensor, rng: Generator) -> Tensor:
    """Blurs tiles after extrapolating their edges, since a real blur mixes in the neighbouring pixels."""
    return named.blur(_extrapolated(_extrapolated(tiles).mT).mT, rng, least=0.8)[..., MARGIN:-MARGIN, MARGIN:-MARGIN]


def noise(tiles: Tensor, rng: Generator) -> Tensor:
    return named.noise(tiles.flatten(1, 2)[:, None], rng).view(tiles.shape)


def compression(tiles: Tensor, rng: Generator) -> Tensor:
    return named.compression(tiles.flatten(1, 2)[:, None], rng).view(tiles.shape)


def other(tiles: Tensor, rng: Generator) -> Tensor:
    return families.damaged_finely(tiles.flatten(0, 1)[:, None], rng).reshape(tiles.shape)


def _extrapolated(tiles: Tensor) -> Tensor:
    before = 2 * tiles[..., :1] - tiles[..., 1 : MARGIN + 1].flip(-1)
    after = 2 * tiles[..., -1:] - tiles[..., -MARGIN - 1 : -1].flip(-1)
    return torch.cat([before, tiles, after], dim=-1)

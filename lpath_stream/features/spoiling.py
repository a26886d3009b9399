"""Random damage to normal pictures, from which a `Contrast` learns what sets the normal ones apart.

These are wide families, and no list of faults: whatever changes values, mixes colours, filters, adds noise,
overwrites, displaces or quantises. Each takes planes (B, C, H, W) from 0 to 255, and draws its form once a batch.
"""

from collections.abc import Callable
from typing import TypeAlias

import numpy as np
import torch
from numpy.random import Generator
from torch import Tensor
from torch.nn.functional import interpolate

from lpath_stream.features.traits import cosines
from lpath_stream.images.recipe import Pixels, Recipe
from lpath_stream.images.tiles import JPEG_BLOCK

Spoiler: TypeAlias = Callable[[Tensor, Generator], Tensor]

ALIKE = 12  # pictures that are spoilt in one form


def spoil_pictures(recipe: Recipe, pixels: Pixels, spoil: Spoiler, rng: Generator) -> Pixels:
    """Only the network's input is changed, and not the recipe's other parts."""
    pictures, spoilt = torch.tensor(recipe.parts(pixels).picture), pixels.copy()
    planes = torch.cat([spoil(few, rng) for few in torch.split(pictures.permute(0, 3, 1, 2).float(), ALIKE)])
    spoilt[:, : planes[0].numel()] = planes.round().clamp(0, 255).permute(0, 2, 3, 1).flatten(1).numpy()
    return spoilt


def damaged(planes: Tensor, rng: Generator) -> Tensor:
    family = FAMILIES[rng.integers(len(FAMILIES))]
    return family(planes.mT, rng).mT if rng.integers(2) else family(planes, rng)


def turned(planes: Tensor, rng: Generator) -> Tensor:
    """Mirrored, upside down, or on its side."""
    flipped = planes.flip([(2,), (3,), (2, 3)][rng.choice(3, p=(0.4, 0.4, 0.2))])
    return flipped.mT if rng.random() < 0.2 else flipped


def _tone(planes: Tensor, rng: Generator) -> Tensor:
    if rng.random() < 0.15:
        return 255 - planes
    strength = _between(planes, rng, 1.8, 6).pow(int(rng.choice((-1, 1))))
    if rng.random() < 0.25:
        return 255 * (planes / 255).pow(strength)
    pivot = float(rng.choice((0, 0, rng.uniform(0, 255))))
    stretched = pivot + strength * (planes - pivot)
    return stretched.remainder(256) if rng.random() < 0.15 else stretched


def _colours(planes: Tensor, rng: Generator) -> Tensor:
    if planes.shape[1] == 1:
        return _tone(planes, rng)
    if rng.random() < 0.4:
        return planes[:, [(0, 2, 1), (1, 0, 2), (1, 2, 0), (2, 0, 1), (2, 1, 0)][rng.integers(5)]]
    matrix = torch.eye(3) + 0.6 * _normal(rng, len(planes), 3, 3) * (torch.eye(3) if rng.integers(2) else 1)
    middle = 128 * int(rng.integers(2))
    return (matrix @ (planes - middle).flatten(2)).view(planes.shape) + middle


def _filtered(planes: Tensor, rng: Generator) -> Tensor:
    side = planes.shape[3]
    if rng.random() < 0.25:
        small = tuple(max(2, round(side / rng.uniform(1.5, 5))) for _ in range(2))
        reduced = interpolate(planes, small, mode="bilinear", antialias=bool(rng.integers(2)))
        return interpolate(reduced, (side, side), mode=str(rng.choice(("nearest", "bilinear", "bicubic"))))
    places = torch.arange(side)
    blur = (-(((places[:, None] - places) / _between(planes, rng, 0.55, 2)) ** 2) / 2).softmax(dim=3)
    soft = blur @ planes @ blur.mT if rng.random() < 0.7 else blur @ planes
    return soft if rng.random() < 0.6 else planes + _between(planes, rng, 1, 5) * (planes - soft)


def _noisy(planes: Tensor, rng: Generator) -> Tensor:
    count, channels, height, width = planes.shape
    noise = _normal(rng, count, rng.choice((1, channels)), height, rng.choice((1, width, width)))
    if rng.random() < 0.35:  # rare and strong
        return planes + 100 * noise * (noise.abs() > _between(planes, rng, 1.8, 3))
    return planes + _between(planes, rng, 4, 40) * noise


def _overwritten(planes: Tensor, rng: Generator) -> Tensor:
    count, channels, side, _ = planes.shape
    mask = _lines(planes, rng) & (_lines(planes, rng).mT if rng.random() < 0.3 else True)
    fills = (
        torch.tensor(rng.choice((0, 0, 128, 255, 255), (count, 1, 1, 1))),
        torch.tensor(rng.integers(0, 256, (count, rng.choice((1, channels)), 1, 1))),
        planes.roll(1, dims=0),
        planes[:, :, rng.integers(side), None],
        128 + 70 * _normal(rng, *planes.shape),
    )
    # A thin line in a large picture is only a part of a line here.
    opacity = _between(planes, rng, 0.15, 1) if rng.random() < 0.15 else 1
    return planes + opacity * mask * (fills[rng.choice(len(fills), p=(0.5, 0.2, 0.1, 0.1, 0.1))] - planes)


def _displaced(planes: Tensor, rng: Generator) -> Tensor:
    """Each row is rolled sideways."""
    count, channels, side, _ = planes.shape
    rows, sign = torch.arange(side)[:, None], rng.choice((-1, 1))
    offsets = (
        rows * _between(planes, rng, 0.4, 4),
        _lines(planes, rng) * _between(planes, rng, 2, side / 2),
        _normal(rng, count, 1, side, 1) * _between(planes, rng, 0.7, 4),
        _between(planes, rng, side / 8, side / 2),
        torch.tensor(rng.permutation(channels)).view(-1, 1, 1) * _between(planes, rng, 0.7, 3),
    )[rng.choice(5 if channels > 1 else 4)]
    return planes.gather(3, ((torch.arange(side) + sign * offsets.round().long()) % side).expand(planes.shape))


def _quantised(planes: Tensor, rng: Generator) -> Tensor:
    """The values, or the cosine patterns of each block, as a codec does."""
    step = _between(planes, rng, 16, 80)
    if rng.random() < 0.4:
        return (planes / step).floor() * step
    blocks = planes.shape[3] // JPEG_BLOCK
    basis = torch.kron(torch.eye(blocks), cosines(JPEG_BLOCK, planes.device))
    frequency = (torch.arange(JPEG_BLOCK) / JPEG_BLOCK).repeat(blocks)
    step = step * (0.4 + 2 * (frequency[:, None] + frequency))
    luma = planes.mean(dim=1, keepdim=True)
    parts = ((luma, step), (planes - luma, 1.5 * step))
    return sum((basis @ ((basis.T @ part @ basis / s).round() * s) @ basis.T for part, s in parts), torch.zeros(()))


def _lines(planes: Tensor, rng: Generator) -> Tensor:
    """Which rows, (B, 1, H, 1): one, a run, those at one edge or both, every so many, or some at random."""
    count, _, side, _ = planes.shape
    rows, start = torch.arange(side)[:, None], torch.tensor(rng.integers(0, side, (count, 1, 1, 1)))
    length, period = _between(planes, rng, side / 8, side * 0.7), int(rng.integers(2, side // 4 + 1))
    chosen = (
        rows == start,
        (rows - start).abs() < length / 2,
        (rows if rng.integers(2) else side - 1 - rows) < length,
        torch.minimum(rows, side - 1 - rows) < length / 2,
        (rows + start) % period == 0,
        (_normal(rng, count, 1, side // 4, 1) > 0.5).repeat_interleave(4, dim=2) | (rows // 4 == start // 4),
    )
    return chosen[rng.integers(len(chosen))]


def _between(planes: Tensor, rng: Generator, low: float, high: float) -> Tensor:
    """One for each picture, evenly in the logarithm."""
    return torch.tensor(low * (high / low) ** rng.random((len(planes), 1, 1, 1), np.float32))


def _normal(rng: Generator, *shape: int) -> Tensor:
    return torch.tensor(rng.standard_normal(shape, np.float32))


FAMILIES: tuple[Spoiler, ...] = (
    *(_tone, _colours, _noisy, _displaced, _quantised),
    *(_filtered, _overwritten) * 2,  # these have the most forms
)

"""Applies random corruptions, from which a `CorruptionClassifier` learns what sets normal images apart.

The families are broad, and are not a list of known faults. They change values, mix colours, filter, add noise,
overwrite, displace, warp or quantise, in the whole image or a part of it. Each takes planes (B, C, H, W) from 0 to 255,
and draws its form once for each batch.
"""

from collections.abc import Callable
from typing import TypeAlias

import torch
from numpy.random import Generator
from torch import Tensor
from torch.nn.functional import affine_grid, grid_sample, interpolate

from lpath_stream.features.corruptions.draws import between, lines, normal, region
from lpath_stream.features.tile_spectra import block_cosines
from lpath_stream.inputs.tiles import JPEG_BLOCK

CorruptionFunction: TypeAlias = Callable[[Tensor, Generator], Tensor]


def damaged(planes: Tensor, rng: Generator) -> Tensor:
    return _along_either_axis(FAMILIES[rng.integers(len(FAMILIES))], planes, rng)


def damaged_finely(planes: Tensor, rng: Generator) -> Tensor:
    """Applies an unnamed corruption that is visible within a few pixels."""
    return _along_either_axis((_quantised, _displaced, _displaced)[rng.integers(3)], planes, rng)


def _along_either_axis(family: CorruptionFunction, planes: Tensor, rng: Generator) -> Tensor:
    return family(planes.mT, rng).mT if rng.integers(2) else family(planes, rng)


def _exposed(planes: Tensor, rng: Generator) -> Tensor:
    return planes * between(planes, rng, 2, 8).pow(int(rng.choice((-1, -1, 1))))


def _tone(planes: Tensor, rng: Generator) -> Tensor:
    if rng.random() < 0.15:
        return 255 - planes
    strength = between(planes, rng, 1.8, 6).pow(int(rng.choice((-1, 1))))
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
    matrix = torch.eye(3) + 0.6 * normal(rng, len(planes), 3, 3) * (torch.eye(3) if rng.integers(2) else 1)
    middle = 128 * int(rng.integers(2))
    return (matrix @ (planes - middle).flatten(2)).view(planes.shape) + middle


def _filtered(planes: Tensor, rng: Generator) -> Tensor:
    side = planes.shape[3]
    if rng.random() < 0.25:
        small = tuple(max(2, round(side / rng.uniform(1.5, 5))) for _ in range(2))
        reduced = interpolate(planes, small, mode="bilinear", antialias=bool(rng.integers(2)))
        return interpolate(reduced, (side, side), mode=str(rng.choice(("nearest", "bilinear", "bicubic"))))
    places = torch.arange(side)
    blur = (-(((places[:, None] - places) / between(planes, rng, 0.55, 2)) ** 2) / 2).softmax(dim=3)
    soft = blur @ planes @ blur.mT if rng.random() < 0.7 else blur @ planes
    return soft if rng.random() < 0.6 else planes + between(planes, rng, 1, 5) * (planes - soft)


def _noisy(planes: Tensor, rng: Generator) -> Tensor:
    count, channels, height, width = planes.shape
    noise = normal(rng, count, rng.choice((1, channels)), height, rng.choice((1, width, width)))
    if rng.random() < 0.35:  # rare and strong
        return planes + 100 * noise * (noise.abs() > between(planes, rng, 1.8, 3))
    return planes + between(planes, rng, 4, 40) * noise


def _overwritten(planes: Tensor, rng: Generator) -> Tensor:
    count, channels, side, _ = planes.shape
    mask = lines(planes, rng) & (lines(planes, rng).mT if rng.random() < 0.3 else True)
    fills = (
        torch.tensor(rng.choice((0, 0, 128, 255, 255), (count, 1, 1, 1))),
        torch.tensor(rng.integers(0, 256, (count, rng.choice((1, channels)), 1, 1))),
        planes.roll(1, dims=0),
        planes[:, :, rng.integers(side), None],
        128 + 70 * normal(rng, *planes.shape),
    )
    # A thin line in a large picture is only a part of a line here.
    opacity = between(planes, rng, 0.15, 1) if rng.random() < 0.15 else 1
    return planes + opacity * mask * (fills[rng.choice(len(fills), p=(0.5, 0.2, 0.1, 0.1, 0.1))] - planes)


def _displaced(planes: Tensor, rng: Generator) -> Tensor:
    """Rolls each row sideways by its own offset."""
    count, channels, side, _ = planes.shape
    rows = torch.arange(side)[:, None]
    sign = rng.choice((-1, 1))
    offsets = (
        rows * between(planes, rng, 0.4, 4),
        lines(planes, rng) * between(planes, rng, 2, side / 2),
        normal(rng, count, 1, side, 1) * between(planes, rng, 0.7, 4),
        between(planes, rng, side / 8, side / 2),
        torch.tensor(rng.permutation(channels)).view(-1, 1, 1) * between(planes, rng, 0.7, 3),
    )[rng.choice(5 if channels > 1 else 4)]
    return planes.gather(3, ((torch.arange(side) + sign * offsets.round().long()) % side).expand(planes.shape))


def _warped(planes: Tensor, rng: Generator) -> Tensor:
    """Rotates or shrinks the image, and fills the border with a constant, the edge pixels or repeats of the image."""
    count = len(planes)
    rotates = bool(rng.integers(2))
    angles = torch.tensor(rng.uniform(0.15, 1.4, count) * rng.choice((-1, 1), count)).float()
    scales = between(planes, rng, 1.15, 2.5).view(-1, 1).pow(torch.tensor([1, rng.integers(2)]))
    if rotates:
        scales = torch.ones_like(scales)
    else:
        angles = torch.zeros_like(angles)
    shifts = (scales - 1) * int(rng.integers(-1, 2))
    cos, sin = angles.cos(), angles.sin()
    rotations = torch.stack([cos, -sin, sin, cos], dim=1).view(-1, 2, 2)
    grid = affine_grid(torch.cat([rotations * scales[..., None], shifts[..., None]], 2), list(planes.shape), False)
    outside = rng.choice(("zeros", "zeros", "border", "copies"))
    fill = float(rng.choice((0, 0, 128, 255)))
    if outside == "copies":
        grid, outside = (grid + 1) % 2 - 1, "border"
    return grid_sample(planes - fill, grid, padding_mode=outside, align_corners=False) + fill


def _shifted_levels(planes: Tensor, rng: Generator) -> Tensor:
    """Applies a gain or an offset, either to all channels or to each separately."""
    count, channels, _, _ = planes.shape
    signs = torch.tensor(rng.choice((-1, 1), (count, rng.choice((1, channels)), 1, 1)))
    strengths = signs * between(planes, rng, 0.35, 1.2) * torch.tensor(rng.uniform(0.4, 1, signs.shape)).float()
    return planes * strengths.exp() if rng.integers(2) else planes + 100 * strengths


def _in_part(planes: Tensor, rng: Generator) -> Tensor:
    """Corrupts only a part of the image. The seam reveals changes that could otherwise pass for a normal scene."""
    others = (_shifted_levels, _shifted_levels, _shifted_levels, _tone, _colours, _noisy, _displaced, _filtered)
    changed = others[rng.integers(len(others))](planes, rng).clamp(0, 255)
    return planes + region(planes, rng) * (changed - planes)


def _quantised(planes: Tensor, rng: Generator) -> Tensor:
    """Quantises either the pixel values or, as a codec does, the DCT coefficients of each block."""
    step = between(planes, rng, 16, 80)
    if rng.random() < 0.4:
        return (planes / step).floor() * step
    basis = block_cosines(planes.shape[3], planes.device)
    frequency = (torch.arange(JPEG_BLOCK) / JPEG_BLOCK).repeat(len(basis) // JPEG_BLOCK)
    step = step * (0.4 + 2 * (frequency[:, None] + frequency))
    luma = planes.mean(dim=1, keepdim=True)
    parts = ((luma, step), (planes - luma, 1.5 * step))
    return sum((basis @ ((basis.T @ part @ basis / s).round() * s) @ basis.T for part, s in parts), torch.zeros(()))


FAMILIES: tuple[CorruptionFunction, ...] = (
    *(_tone, _colours, _quantised, _warped),
    *(_filtered, _overwritten, _noisy, _displaced) * 2,  # these have the most forms
    *(_in_part,) * 4,
    _exposed,
)

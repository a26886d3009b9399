"""Applies named synthetic faults in many strengths and forms, so that a classifier can learn to name them.

They share no code with `inputs/faults.py`, whose faults test the classifier. Each takes planes (B, C, H, W) from 0 to
255.
"""

import io

import numpy as np
import torch
from numpy.random import Generator
from PIL import Image
from torch import Tensor
from torch.nn.functional import interpolate

from lpath_stream.features.corruptions.draws import between, normal, uniform


def dark(planes: Tensor, rng: Generator) -> Tensor:
    gain = between(planes, rng, 0.1, 0.45)
    if rng.random() < 0.25:  # a wrong gamma also crushes the shadows
        return 255 * (2 * gain) * (planes / 255).pow(between(planes, rng, 1.5, 3))
    return planes * gain


def glare(planes: Tensor, rng: Generator) -> Tensor:
    """Blends or adds a soft bright spot."""
    strength = (between(planes, rng, 0.9, 2.5) * (-_squared_distances(planes, rng, 0.17, 0.42)).exp()).clamp_max(1)
    tint = 25 * uniform(rng, 0, 1, len(planes), planes.shape[1], 1, 1)
    light = 255 - tint if rng.random() < 0.3 else 255
    return planes + strength * (light - planes if rng.random() < 0.65 else light)


def occlusion(planes: Tensor, rng: Generator) -> Tensor:
    """Covers a box, a band or an ellipse, usually in black and otherwise in a random flat colour."""
    count, channels, side, _ = planes.shape
    places = (torch.arange(side) + 0.5) / side
    form = rng.random()
    if form < 0.7:
        lengths = uniform(rng, 0.3, 0.7, 2, count, 1, 1, 1)
        if form < 0.15:
            lengths[rng.integers(2)] = 1
        starts = (1 - lengths) * uniform(rng, -0.3, 1.3, *lengths.shape).clamp(0, 1)
        down, across = (places > starts) & (places < starts + lengths)
        covered = (down.mT & across).float()
    else:
        covered = ((1 - _squared_distances(planes, rng, 0.22, 0.4)) * between(planes, rng, 3, 30)).clamp(0, 1)
    fill = uniform(rng, 0, 255, count, int(rng.choice((1, channels))), 1, 1) * float(rng.choice((0, 0, 0.1, 0.8)))
    return torch.add(planes, covered * (fill - planes))


def blur(planes: Tensor, rng: Generator, least: float = 0.6) -> Tensor:
    """Applies defocus, motion blur along one axis, or downscaling followed by upscaling."""
    side, form = planes.shape[3], rng.random()
    if form < 0.2:
        small = max(2, round(side / rng.uniform(1.8, 5)))
        reduced = interpolate(planes, (small, small), mode="bilinear", antialias=True)
        return interpolate(reduced, (side, side), mode=str(rng.choice(("bilinear", "bicubic"))))
    offsets = torch.arange(side)[:, None] - torch.arange(side)
    spread = between(planes, rng, least, 2) * (2 if form < 0.35 else 1)
    kernel = (-((offsets / spread).square() / 2).clamp_max(30)).softmax(dim=3)
    if form < 0.35:
        return kernel @ planes if rng.integers(2) else planes @ kernel.mT
    return kernel @ planes @ kernel.mT


def noise(planes: Tensor, rng: Generator) -> Tensor:
    count, channels, height, width = planes.shape
    values = normal(rng, count, rng.choice((1, channels)), height, width)
    if rng.random() < 0.2:  # rare and strong
        return planes + 100 * values * (values.abs() > between(planes, rng, 1.8, 3))
    return planes + between(planes, rng, 3.5, 25) * values


def compression(planes: Tensor, rng: Generator) -> Tensor:
    """Encodes each image as a low-quality JPEG."""
    compressed = []
    for picture in planes.byte().permute(0, 2, 3, 1).numpy():
        file = io.BytesIO()
        Image.fromarray(picture.squeeze()).save(file, "JPEG", quality=int(rng.integers(5, 33)))
        compressed.append(np.asarray(Image.open(file)).reshape(picture.shape))
    return torch.tensor(np.array(compressed)).permute(0, 3, 1, 2).float()


def hflip(planes: Tensor, rng: Generator) -> Tensor:
    return planes.flip(3)


def vflip(planes: Tensor, rng: Generator) -> Tensor:
    return planes.flip(2) if rng.random() < 0.75 else planes.flip(2, 3)


def rotated(planes: Tensor, rng: Generator) -> Tensor:
    return planes.rot90(int(rng.choice((1, 3))), (2, 3))


def swapped_channels(planes: Tensor, rng: Generator) -> Tensor:
    return planes.flip(1)


def dead_channel(planes: Tensor, rng: Generator) -> Tensor:
    """Nearly zeroes one channel. It keeps a trace of the image, as it would after lossy encoding."""
    is_dead = torch.arange(3).view(3, 1, 1) == torch.tensor(rng.integers(0, 3, (len(planes), 1, 1, 1)))
    return torch.where(is_dead, planes * uniform(rng, 0, 0.04, len(planes), 1, 1, 1), planes)


def _squared_distances(planes: Tensor, rng: Generator, least: float, most: float) -> Tensor:
    """Returns squared distances, (B, 1, H, W), from the centre of a random ellipse.

    They are 1 at its edge. Its radii lie between `least` and `most`, as fractions of the side.
    """
    count, _, side, _ = planes.shape
    middles = uniform(rng, 0.15, 0.85, 2, count, 1, 1, 1)
    radii = uniform(rng, least, most, 2, count, 1, 1, 1)
    down, across = (((torch.arange(side) + 0.5) / side - middles) / radii).square()
    return torch.add(down.mT, across)

"""What lies on a lens, or spoils part of a picture. Each trial has a pattern of its own, which stays in place."""

from functools import lru_cache, partial
from typing import Any, cast

import numpy as np
from PIL import Image, ImageDraw, ImageFilter, ImageStat

from benchmarks.cameras.faults import Fault


def _trial_of(rng: np.random.Generator) -> int:
    return int(cast(Any, rng.bit_generator.seed_seq).entropy)


def _laid_over(picture: Image.Image, sheet: Image.Image, mask: Image.Image, rng: np.random.Generator) -> Image.Image:
    """The sensor's noise lies over the sheet, too."""
    noisy = np.asarray(sheet) + rng.integers(-2, 3, (picture.height, picture.width, 1), np.int16)
    return Image.composite(Image.fromarray(noisy.clip(0, 255).astype(np.uint8)), picture, mask)


def _lit(picture: Image.Image, colour: tuple[float, float, float]) -> Image.Image:
    """Makes a sheet that is lit by the scene."""
    light = ImageStat.Stat(picture.reduce(8).convert("L")).mean[0]
    return Image.new("RGB", picture.size, tuple(min(255, round(light * share)) for share in colour))


@lru_cache(maxsize=4)
def _spots(size: tuple[int, int], trial: int) -> Image.Image:
    """Spots cover about a tenth to a fifth of the view."""
    rng, mask, (width, height) = np.random.default_rng(trial), Image.new("L", size), size
    radius, share = rng.uniform(0.02, 0.05) * width, rng.uniform(0.1, 0.2)
    for _ in range(round(share * width * height / (np.pi * radius**2))):
        x, y, across, down = *rng.uniform(0, size), *rng.uniform(0.6, 1.4, 2) * radius
        ImageDraw.Draw(mask).ellipse((x - across, y - down, x + across, y + down), int(rng.integers(170, 256)))
    return mask.filter(ImageFilter.GaussianBlur(rng.uniform(0.003, 0.015) * width))


def dirt(picture: Image.Image, grown: float, rng: np.random.Generator) -> Image.Image:
    return _laid_over(picture, _lit(picture, (0.4, 0.33, 0.25)), _spots(picture.size, _trial_of(rng)), rng)


def drops(picture: Image.Image, grown: float, rng: np.random.Generator) -> Image.Image:
    """A drop shows a blur of what lies around it."""
    mask = _spots(picture.size, _trial_of(rng)).point(lambda level: min(255, 3 * level))
    blur = picture.reduce(picture.width // 12).resize(picture.size, Image.Resampling.BICUBIC)
    return Image.composite(blur.point(lambda level: min(255, round(1.1 * level + 5))), picture, mask)


@lru_cache(maxsize=4)
def _threads(size: tuple[int, int], trial: int) -> Image.Image:
    rng, mask, width = np.random.default_rng(trial), Image.new("L", size), size[0]
    draw, centre = ImageDraw.Draw(mask), rng.uniform(0.2, 0.8, 2) * size
    angles = np.sort(rng.uniform(0, 2 * np.pi, rng.integers(8, 15)))
    spokes = np.column_stack([np.cos(angles), np.sin(angles)])
    opacity, thickness = int(rng.integers(130, 220)), max(1, round(rng.uniform(0.004, 0.01) * width))
    for spoke in spokes:
        draw.line([*centre, *(centre + width * spoke)], opacity, thickness)
    for radius in np.arange(1, 7) * rng.uniform(0.05, 0.09) * width:
        draw.polygon((centre + radius * spokes).ravel().tolist(), outline=opacity, width=thickness)
    return mask.filter(ImageFilter.GaussianBlur(rng.uniform(0.002, 0.005) * width))


def web(picture: Image.Image, grown: float, rng: np.random.Generator) -> Image.Image:
    return Image.composite(Image.new("RGB", picture.size, (215,) * 3), picture, _threads(picture.size, _trial_of(rng)))


@lru_cache(maxsize=4)
def _patch(size: tuple[int, int], trial: int) -> Image.Image:
    """A rectangle over a tenth to a quarter of the view, which often reaches an edge."""
    rng, mask = np.random.default_rng(trial), Image.new("L", size)
    extent = np.sqrt(rng.uniform(0.1, 0.25)) * rng.uniform(0.75, 1.33) ** np.array([1, -1])
    corner = rng.uniform(-0.4, 1.4, 2).clip(0, 1) * (1 - extent)
    ImageDraw.Draw(mask).rectangle([*(corner * size), *((corner + extent) * size)], 255)
    return mask.filter(ImageFilter.GaussianBlur(rng.uniform(0, 0.015) * size[0]))


def small_cover(picture: Image.Image, grown: float, rng: np.random.Generator, level: int | None = None) -> Image.Image:
    """With no `level` it is brown, and lit by the scene."""
    sheet = _lit(picture, (0.6, 0.5, 0.3)) if level is None else Image.new("RGB", picture.size, (level,) * 3)
    return _laid_over(picture, sheet, _patch(picture.size, _trial_of(rng)), rng)


def stripes(picture: Image.Image, grown: float, rng: np.random.Generator, share: float = 1) -> Image.Image:
    """In a `share` of the frames, the last row that arrived is repeated down to the bottom."""
    pixels, last = np.array(picture), round(0.7 * picture.height)
    if rng.random() < share:
        pixels[last:] = pixels[last]
    return Image.fromarray(pixels)


LENS = {
    "scattered dirt": Fault("obstructed", dirt),
    "drops": Fault("obstructed", drops),
    "a spider's web": Fault("obstructed", web),
    "a small cover, lit by the scene": Fault("obstructed", small_cover),
    "a small cover, dark": Fault("obstructed", partial(small_cover, level=40)),
    "a small cover, light": Fault("obstructed", partial(small_cover, level=170)),
    "stripes": Fault("obstructed", stripes),
    "stripes in half of the frames": Fault("obstructed", partial(stripes, share=0.5)),
}

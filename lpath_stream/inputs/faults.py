"""Applies synthetic pipeline faults. Each takes a picture of mode L or RGB, at its own resolution."""

import io
from collections.abc import Callable
from itertools import product
from typing import TypeAlias

import numpy as np
from PIL import Image, ImageDraw, ImageFilter, ImageOps

Fault: TypeAlias = Callable[[Image.Image, np.random.Generator], Image.Image]

LONGEST_JPEG_SIDE = 65_488  # a line-scan camera's pictures can be longer


def _blur(picture: Image.Image, rng: np.random.Generator) -> Image.Image:
    return picture.filter(ImageFilter.GaussianBlur(radius=1))


def _noise(picture: Image.Image, rng: np.random.Generator) -> Image.Image:
    values = np.asarray(picture)
    noisy = values + 10 * rng.standard_normal(values.shape, np.float32)
    return Image.fromarray(noisy.round().clip(0, 255).astype(np.uint8))


def _dark(picture: Image.Image, rng: np.random.Generator) -> Image.Image:
    return picture.point(lambda value: round(value * 0.3))


def _glare(picture: Image.Image, rng: np.random.Generator) -> Image.Image:
    """Adds a soft white spot, half as wide as the picture."""
    places = np.linspace(0, 1, 64)
    across, down = (np.exp(-(((places - middle) / 0.25) ** 2)) for middle in rng.uniform(0.25, 0.75, 2))
    strength = np.minimum(1.5 * np.outer(down, across), 1)
    mask = Image.fromarray(np.rint(255 * strength).astype(np.uint8)).resize(picture.size, Image.Resampling.BILINEAR)
    return Image.composite(Image.new(picture.mode, picture.size, "white"), picture, mask)


def _compression(picture: Image.Image, rng: np.random.Generator) -> Image.Image:
    compressed = picture.copy()
    for left, top in product(*(range(0, side, LONGEST_JPEG_SIDE) for side in picture.size)):
        file = io.BytesIO()
        right = min(left + LONGEST_JPEG_SIDE, picture.width)
        bottom = min(top + LONGEST_JPEG_SIDE, picture.height)
        picture.crop((left, top, right, bottom)).save(file, "JPEG", quality=20)
        compressed.paste(Image.open(file), (left, top))
    return compressed


def _occlusion(picture: Image.Image, rng: np.random.Generator) -> Image.Image:
    """Covers a quarter of the picture with a black box."""
    left, top = (int(rng.integers(side // 2 + 1)) for side in picture.size)
    covered = picture.copy()
    covered.paste("black", (left, top, left + picture.width // 2, top + picture.height // 2))
    return covered


def _scratch(picture: Image.Image, rng: np.random.Generator) -> Image.Image:
    """Draws a line a fifth as long as the picture and a 150th as wide, 64 levels off the pixels under it."""
    side = (picture.width * picture.height) ** 0.5
    angle = rng.uniform(0, np.pi)
    middle = rng.uniform(0.25, 0.75, 2) * picture.size
    reach = side / 10 * np.array([np.cos(angle), np.sin(angle)])
    mask = Image.new("L", picture.size)
    ImageDraw.Draw(mask).line([*(middle - reach), *(middle + reach)], 255, max(1, round(side / 150)))
    return Image.composite(picture.point(lambda value: value - 64 if value >= 96 else value + 64), picture, mask)


def _swapped_channels(picture: Image.Image, rng: np.random.Generator) -> Image.Image:
    return Image.merge("RGB", picture.convert("RGB").split()[::-1])


def _dead_channel(picture: Image.Image, rng: np.random.Generator) -> Image.Image:
    channels = list(picture.convert("RGB").split())
    channels[rng.integers(3)] = Image.new("L", picture.size)
    return Image.merge("RGB", channels)


def _blank(picture: Image.Image, rng: np.random.Generator) -> Image.Image:
    """Fills the picture with black, white or its own mean colour."""
    mean = picture.resize((1, 1), Image.Resampling.BOX).getpixel((0, 0))
    return Image.new(picture.mode, picture.size, ("black", "white", mean)[rng.integers(3)])


def _moved(picture: Image.Image, shift: float = 0, degrees: float = 0, zoom: float = 1) -> Image.Image:
    """Shifts, rotates or zooms the view. The edge is mirrored, so that no black border reveals the move."""
    width, height = picture.size
    left, top = (side // 8 + 1 for side in picture.size)
    padding = [(top, top), (left, left)]
    if picture.mode == "RGB":
        padding.append((0, 0))
    padded = np.pad(np.asarray(picture), padding, "symmetric")
    turned = Image.fromarray(padded).rotate(degrees, Image.Resampling.BICUBIC)
    x = left + width / 2 + round(shift * width)
    y = top + height / 2
    across, down = width / zoom, height / zoom
    box = (x - across / 2, y - down / 2, x + across / 2, y + down / 2)
    return turned.resize(picture.size, Image.Resampling.BICUBIC, box)


FAULTS: dict[str, Fault] = {
    "blur": _blur,
    "noise": _noise,
    "dark": _dark,
    "glare": _glare,
    "compression": _compression,
    "occlusion": _occlusion,
    "hflip": lambda picture, rng: ImageOps.mirror(picture),
    "vflip": lambda picture, rng: ImageOps.flip(picture),
    "rotated": lambda picture, rng: picture.rotate(int(rng.choice((90, 270))), expand=True),
    "swapped-channels": _swapped_channels,
    "dead-channel": _dead_channel,
    "blank": _blank,
    "shift": lambda picture, rng: _moved(picture, shift=0.06),
    "tilt": lambda picture, rng: _moved(picture, degrees=8),
    "zoom": lambda picture, rng: _moved(picture, zoom=1.15),
    "scratch": _scratch,
}

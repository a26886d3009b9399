"""Synthetic pipeline faults. Each takes a picture of mode L or RGB."""

import io
from collections.abc import Callable

import numpy as np
from PIL import Image, ImageFilter


def _blur(picture: Image.Image, rng: np.random.Generator) -> Image.Image:
    return picture.filter(ImageFilter.GaussianBlur(radius=1))


def _noise(picture: Image.Image, rng: np.random.Generator) -> Image.Image:
    values = np.asarray(picture)
    noisy = values + rng.normal(scale=10, size=values.shape)
    return Image.fromarray(noisy.round().clip(0, 255).astype(np.uint8))


def _dark(picture: Image.Image, rng: np.random.Generator) -> Image.Image:
    return picture.point(lambda value: round(value * 0.3))


def _compression(picture: Image.Image, rng: np.random.Generator) -> Image.Image:
    file = io.BytesIO()
    picture.save(file, "JPEG", quality=20)
    return Image.open(file)


def _blank(picture: Image.Image, rng: np.random.Generator) -> Image.Image:
    return Image.new(picture.mode, picture.size)


FAULTS: dict[str, Callable[[Image.Image, np.random.Generator], Image.Image]] = {
    "blur": _blur,
    "noise": _noise,
    "dark": _dark,
    "compression": _compression,
    "blank": _blank,
}

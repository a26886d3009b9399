"""Faults of sensors, transport and preprocessing that anyone sees at once. Each takes and gives (H, W, 3) uint8."""

from collections.abc import Callable
from typing import Any, TypeAlias

import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray
from PIL import Image, ImageDraw, ImageFilter

Values: TypeAlias = NDArray[Any]
Fault: TypeAlias = Callable[[Values, Generator], Values]


def _filled(values: Values, where: Any, value: Any) -> Values:
    filled = values.copy()
    filled[where] = value
    return filled


def _letterbox(values: Values, rng: Generator) -> Values:
    height, width, _ = values.shape
    bar = height // 8
    return np.pad(np.asarray(Image.fromarray(values).resize((width, height - 2 * bar))), ((bar, bar), (0, 0), (0, 0)))


def _wrong_stride(values: Values, rng: Generator) -> Values:
    height, width, _ = values.shape
    return np.resize(values, (height, width + 1, 3))[:, :width]


def _raw_bayer(values: Values, rng: Generator) -> Values:
    colours: Values = (np.indices(values.shape[:2]) % 2).sum(axis=0)
    return np.where(np.arange(3) == colours[..., None], values, 0)


def _flicker(values: Values, rng: Generator) -> Values:
    waves = np.sin(np.linspace(0, 2 * np.pi * rng.uniform(3, 6), len(values)) + rng.uniform(0, 2 * np.pi))
    return values * (0.65 + 0.35 * waves[:, None, None])


def _bit_errors(values: Values, rng: Generator) -> Values:
    return values ^ np.packbits(rng.random((*values.shape, 8)) < 0.01, axis=3)[..., 0]


def _corrupt_jpeg(values: Values, rng: Generator) -> Values:
    """From a random block on, the differences between blocks are summed from a wrong start."""
    layers = np.array(Image.fromarray(values).convert("YCbCr"), np.float64)
    rows, columns = np.indices(values.shape[:2]) // 8
    order = rows * (columns.max() + 1) + columns
    layers[order > order.max() * rng.uniform(0.2, 0.7)] += rng.choice((-1, 1), 3) * rng.uniform(25, 60, 3)
    content = layers.clip(0, 255).astype(np.uint8).tobytes()
    return np.asarray(Image.frombytes("YCbCr", values.shape[1::-1], content).convert("RGB"))


def _normalised(values: Values, rng: Generator) -> Values:
    return 255 * (values / 255 - (0.485, 0.456, 0.406)) / (0.229, 0.224, 0.225)


def _combed(values: Values, rng: Generator) -> Values:
    return _filled(values, np.s_[1::2], np.roll(values, values.shape[1] // 8, axis=1)[1::2])


def _lost_packets(values: Values, rng: Generator) -> Values:
    side = len(values) // 8
    rows, columns = np.indices(values.shape[:2]) // side
    order, first = rows * 8 + columns, rng.integers(56)
    return _filled(values, (order >= first) & (order < first + rng.integers(3, 9)), (0, 135, 0))


def _smeared(values: Values, rng: Generator) -> Values:
    last = int(len(values) * rng.uniform(0.4, 0.75))
    return _filled(values, np.s_[last:], values[last])


def _captioned(picture: Image.Image) -> Image.Image:
    middle, size = (picture.width / 2, picture.height / 2), picture.width / 4
    ImageDraw.Draw(picture).text(middle, "ERROR", "white", anchor="mm", font_size=size, stroke_width=1, stroke_fill=0)
    return picture


def _interference(values: Values, rng: Generator) -> Values:
    rows, columns = np.indices(values.shape[:2]) / len(values)
    angle, waves = rng.uniform(0, np.pi), rng.uniform(6, 12)
    stripes = np.sin(2 * np.pi * waves * (rows * np.cos(angle) + columns * np.sin(angle)))
    return np.asarray(values + 35 * stripes[..., None])


def _by_pillow(change: Callable[[Image.Image], Image.Image]) -> Fault:
    return lambda values, rng: np.asarray(change(Image.fromarray(values)).convert("RGB"))


# These were at hand while the views were designed.
KNOWN: dict[str, Fault] = {
    "a stuck white column": lambda values, rng: _filled(values, np.s_[:, rng.integers(values.shape[1])], 255),
    "a torn frame's grey bottom": lambda v, rng: _filled(v, np.s_[int(len(v) * rng.uniform(0.4, 0.85)) :], 128),
    "letterbox bars": _letterbox,
    "a wrong row stride": _wrong_stride,
    "hot pixels, 1 in 200": lambda values, rng: _filled(values, rng.random(values.shape[:2]) < 0.005, 255),
    "a raw Bayer mosaic": _raw_bayer,
    "bands of mains flicker": _flicker,
    "one half at half the gain": lambda v, rng: v * np.where(np.arange(v.shape[1]) < v.shape[1] // 2, 1, 0.5)[:, None],
    "bit errors, 1 in 100": _bit_errors,
    "a lost field": lambda values, rng: _filled(values, np.s_[1::2], 0),
    "a JPEG's colours off from some block on": _corrupt_jpeg,
    "planes read as interleaved": lambda values, rng: values.transpose(2, 0, 1).reshape(values.shape),
    "YCbCr read as RGB": lambda values, rng: np.asarray(Image.fromarray(values).convert("YCbCr")),
    "normalised, and then clipped": _normalised,
    "dithered to the web's palette": _by_pillow(lambda picture: picture.convert("P")),
    "turned by 30°, with black corners": _by_pillow(lambda picture: picture.rotate(30, Image.Resampling.BILINEAR)),
}
# These were written afterwards. Whoever changes the views with them in sight needs new ones.
LATER: dict[str, Fault] = {
    "a dead row": lambda values, rng: _filled(values, np.s_[rng.integers(len(values))], 0),
    "two fields of different moments": _combed,
    "lost packets, as green blocks": _lost_packets,
    "the last good row drawn downwards": _smeared,
    "a sum that overflows 8 bits": lambda values, rng: (values.astype(int) + 100) % 256,
    "three bits a value": lambda values, rng: values & 0b11100000,
    "columns with gains of their own": lambda v, rng: v * rng.normal(1, 0.12, (1, v.shape[1], 1)),
    "a frame that starts in its middle": lambda v, rng: np.roll(v, int(len(v) * rng.uniform(0.25, 0.75)), axis=0),
    "colour planes out of step": lambda v, rng: np.dstack([np.roll(v[..., c], c * len(v) // 12, 1) for c in range(3)]),
    "a thumbnail, enlarged": _by_pillow(
        lambda picture: picture.reduce(8).resize(picture.size, Image.Resampling.NEAREST)
    ),
    "an error message over the picture": _by_pillow(_captioned),
    "interference stripes": _interference,
}
OTHERS: dict[str, Fault] = {"blur of radius 1": _by_pillow(lambda picture: picture.filter(ImageFilter.GaussianBlur(1)))}

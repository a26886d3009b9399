"""Cuts crops from good parts, and paints cracks, pits and stains on them."""

import math
from collections.abc import Sequence
from itertools import pairwise
from typing import NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageDraw, ImageFilter

from lpath_stream.features.flaws.network import FLAW_KINDS
from lpath_stream.inputs.preprocessing import Pixels

Plane: TypeAlias = NDArray[np.float32]

CROP_SIDE, SUPERSAMPLING = 64, 2
CRACK, PIT, STAIN = range(len(FLAW_KINDS))
MOST_FLAWS = 2  # in a crop
THIN_CRACKS, WIDE_CRACKS, WIDE_SHARE = (1, 5), (5, 20), 0.25  # widths, in pixels
LARGEST_PIT = 6  # a radius, in pixels
DARK_SHARE, PASTED_SHARE = 0.8, 0.5
# As a share of the surface's brightness. A flaw must also stand out of the grain, or the network would learn grain.
LEAST_CONTRAST, MOST_CONTRAST, CONTRAST_RANGE, OVER_GRAIN = 0.08, 0.92, 6, 1.1
FLOOR = 10  # added to a brightness, so that black can be painted on
VISIBLE_CHANGE = 3  # in grey levels


class Shape(NamedTuple):
    kind: int
    cover: Plane  # from 0 to 1


class Painter:
    def __init__(self, pictures: Sequence[Pixels], shapes: int, rng: np.random.Generator) -> None:
        self._rng, self._pictures = rng, [_at_least_a_crop(picture) for picture in pictures]
        self._shapes = [_crack(rng) if index % 2 else _blot(rng) for index in range(shapes)]

    def example(self) -> tuple[Plane, Plane]:
        """Returns a crop, and how far each kind of flaw covers each of its pixels."""
        crop, covers = self._crop(), np.zeros((len(FLAW_KINDS), CROP_SIDE, CROP_SIDE), np.float32)
        for _ in range(self._rng.integers(MOST_FLAWS + 1)):
            kind, cover = self._shapes[self._rng.integers(len(self._shapes))]
            cover = np.rot90(cover, int(self._rng.integers(4)))
            change = (self._paint(crop, kind).clip(0, 255) - crop) * cover[..., None]
            crop += change
            covers[kind] += cover * min(1, np.abs(change).sum() / 3 / (cover.sum() + 1) / VISIBLE_CHANGE) ** 2
        return (crop * math.exp(self._rng.normal(0, 0.15))).clip(0, 255), covers

    def _crop(self) -> Plane:
        picture = self._pictures[self._rng.integers(len(self._pictures))]
        # Drawn from past the edges, or few crops would hold the corners.
        overshoot, ends = CROP_SIDE // 4, [side - CROP_SIDE for side in picture.shape[:2]]
        top, left = (min(max(self._rng.integers(-overshoot, end + overshoot + 1), 0), end) for end in ends)
        return picture[top : top + CROP_SIDE, left : left + CROP_SIDE].astype(np.float32)

    def _paint(self, crop: Plane, kind: int) -> Plane:
        """Returns what the flaw would look like if it covered the whole crop."""
        if kind == STAIN and self._rng.random() < PASTED_SHARE:
            other = np.rot90(self._crop(), int(self._rng.integers(4)))
            return other + np.float32(crop.mean() * self._rng.uniform(0.7, 1.3) - other.mean())
        grain = sum(np.abs(np.diff(crop[::2, ::2, 1], axis=axis)).mean() for axis in (0, 1)) / (crop.mean() + FLOOR)
        least = min(max(LEAST_CONTRAST, OVER_GRAIN * grain) * (1.5 if kind == PIT else 1), 0.4)
        contrast = _log_uniform(self._rng, least, min(MOST_CONTRAST, CONTRAST_RANGE * least))
        if self._rng.random() < DARK_SHARE:
            return crop * np.float32(1 - contrast)
        return crop + (crop + FLOOR) * np.float32(1.3 * contrast)


def _at_least_a_crop(picture: Pixels) -> Pixels:
    missing = [(0, max(0, CROP_SIDE - side)) for side in picture.shape[:2]]
    return np.pad(picture, [*missing, (0, 0)], "edge")


def _crack(rng: np.random.Generator) -> Shape:
    count, width = rng.integers(7, 20), _log_uniform(rng, *(WIDE_CRACKS if rng.random() < WIDE_SHARE else THIN_CRACKS))
    bends, jags = (rng.normal(0, rng.uniform(0, most), count) for most in (0.25, 0.4))
    corners = _placed(rng, np.cumsum(5 * np.exp(1j * (bends.cumsum() + jags))))
    canvas = _canvas()
    for start, end in pairwise(corners):
        thickness = max(1, round(SUPERSAMPLING * width * rng.uniform(0.6, 1.3)))
        ImageDraw.Draw(canvas).line([start, end], 255, thickness)
        ImageDraw.Draw(canvas).circle(end, (thickness - 1) / 2, 255)
    return Shape(CRACK, _softened(canvas, min(width, 4) * rng.uniform(0.2, 0.5)))


def _blot(rng: np.random.Generator) -> Shape:
    radius, stretch = _log_uniform(rng, 2.5, 20), _log_uniform(rng, 1, 2)
    angles = np.linspace(0, 2 * math.pi, 12, endpoint=False)
    outline = (np.cos(angles) * stretch + 1j * np.sin(angles) / stretch) * radius * rng.uniform(0.7, 1.2, len(angles))
    ImageDraw.Draw(canvas := _canvas()).polygon(_placed(rng, outline), 255)
    return Shape(PIT if radius <= LARGEST_PIT else STAIN, _softened(canvas, rng.uniform(0, 1.5)))


def _canvas() -> Image.Image:
    return Image.new("L", (SUPERSAMPLING * CROP_SIDE, SUPERSAMPLING * CROP_SIDE))


def _placed(rng: np.random.Generator, points: NDArray[np.complex128]) -> list[tuple[float, float]]:
    """Turns a shape at random, and moves it to a random place on the canvas."""
    centre = complex(*rng.uniform(8, CROP_SIDE - 8, 2))
    placed = SUPERSAMPLING * ((points - points.mean()) * np.exp(1j * rng.uniform(0, 2 * math.pi)) + centre)
    return [(point.real, point.imag) for point in placed.tolist()]


def _softened(canvas: Image.Image, blur: float) -> Plane:
    cover = np.asarray(canvas.reduce(SUPERSAMPLING).filter(ImageFilter.GaussianBlur(blur)), np.float32)
    return cover / np.float32(max(cover.max(), 1))


def _log_uniform(rng: np.random.Generator, low: float, high: float) -> float:
    return math.exp(rng.uniform(math.log(low), math.log(high)))

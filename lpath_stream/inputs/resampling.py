"""Resizes pictures with matrix products. The result may differ from Pillow's by one level.

Stored bundles and camera state depend on these exact pixels, so Pillow's resize can't replace this one without a new
preprocessing version.

Levels are integers and weights are multiples of 2⁻¹⁶, so float32 holds every sum exactly. The pixels are therefore the
same on every machine, in whatever order its BLAS adds.
"""

from collections.abc import Callable
from functools import lru_cache
from typing import NamedTuple, Self, TypeAlias

import numpy as np
from numpy.typing import NDArray
from PIL import Image

Floats: TypeAlias = NDArray[np.float32]
Kernel: TypeAlias = Callable[[NDArray[np.float64]], NDArray[np.float64]]  # of distances from 0 to 1

WEIGHT_STEPS = 2**16
WORKSPACE_BYTES = 2**25  # that OpenBLAS maps at its first product, and hardly touches
BAND_INPUTS, LEAST_BAND_OUTPUTS = 28, 4  # wider bands multiply more zeros, and narrower ones take more calls


def triangle(distance: NDArray[np.float64]) -> NDArray[np.float64]:
    return 1 - distance


def hamming(distance: NDArray[np.float64]) -> NDArray[np.float64]:
    return np.sinc(distance) * (0.54 + 0.46 * np.cos(np.pi * distance))


class Reduced(NamedTuple):
    """Holds a picture that was downscaled by an integer factor, ready for the final resize."""

    picture: Image.Image
    extent: tuple[float, float]  # its size, with the last column and row counted by how full they are

    @classmethod
    def of(cls, picture: Image.Image, least_width: int, least_height: int) -> Self:
        across = picture.width // least_width or 1
        down = picture.height // least_height or 1
        extent = picture.width / across, picture.height / down
        return cls(picture.reduce((across, down)) if across * down > 1 else picture, extent)


def resampled(
    luma: NDArray[np.uint8], extent: tuple[float, float], size: tuple[int, int], kernel: Kernel
) -> NDArray[np.uint8]:
    """Resizes horizontally and then vertically, rounding after each pass as Pillow does."""
    columns = _rounded(_down(luma.astype(np.float32).T, _bands(extent[0], size[0], kernel)))
    return _rounded(_down(columns.T, _bands(extent[1], size[1], kernel))).astype(np.uint8)


def resized(picture: Image.Image, side: int) -> Image.Image:
    """Resizes a grey or RGB picture to a square, as Pillow's bilinear filter does but in half the time.

    It doesn't round between its passes, so a rare pixel may differ by a level between machines.
    """
    if picture.size == (side, side):
        return picture
    picture, (width, height) = Reduced.of(picture, 2 * side, 2 * side)
    values = np.frombuffer(picture.tobytes(), np.uint8).reshape(picture.height, -1).astype(np.float32)
    columns = _down_and_turned(values, _bands(height, side, triangle)).reshape(picture.width, -1)
    planes = _down_and_turned(columns, _bands(width, side, triangle)).reshape(-1, side, side)
    planes += 0.5
    greys = [Image.frombuffer("L", (side, side), plane, "raw", "L", 0, 1) for plane in planes.astype(np.uint8)]
    return Image.merge(picture.mode, greys)


def luma_of(picture: Image.Image) -> NDArray[np.uint8]:
    grey = picture if picture.mode == "L" else picture.convert("L")
    return np.frombuffer(grey.tobytes(), np.uint8).reshape(grey.height, grey.width)


def reserve_workspace() -> None:
    """Makes OpenBLAS allocate its workspace now.

    It would abort the process if a large image had left no room for it.
    """
    square = np.ones((128, 128), np.float32)
    np.matmul(square, square.copy())


class _Band(NamedTuple):
    outputs: slice
    inputs: slice
    weights: Floats


def _down(values: Floats, bands: list[_Band]) -> Floats:
    resized = np.empty((bands[-1].outputs.stop, values.shape[1]), np.float32)
    for outputs, inputs, weights in bands:
        np.matmul(weights, values[inputs], out=resized[outputs])
    return resized


def _down_and_turned(values: Floats, bands: list[_Band]) -> Floats:
    turned = np.empty((values.shape[1], bands[-1].outputs.stop), np.float32)
    for outputs, inputs, weights in bands:
        np.matmul(values[inputs].T, weights.T, out=turned[:, outputs])
    return turned


def _rounded(values: Floats) -> Floats:
    values += 0.5
    return np.floor(values, out=values)


@lru_cache(maxsize=256)
def _bands(extent: float, count: int, kernel: Kernel) -> list[_Band]:
    """Returns the matrix that resizes `extent` lines to `count`, as bands that omit most of its zeros."""
    scale = extent / count
    length = int(np.ceil(extent))
    reach = max(scale, 1)
    middles = (np.arange(count)[:, None] + 0.5) * scale
    lines = (middles - reach + 0.5).astype(int).clip(0) + np.arange(int(2 * reach) + 1)
    distances = np.abs(lines + 0.5 - middles) / reach
    totals = np.where((distances < 1) & (lines < length), kernel(distances), 0).cumsum(axis=1)
    # Rounding the running totals keeps their sum at 1.
    steps = np.diff(np.rint(totals / totals[:, -1:] * WEIGHT_STEPS), axis=1, prepend=0)
    matrix = np.zeros((count, lines[-1, -1] + 1), np.float32)
    np.put_along_axis(matrix, lines, steps / WEIGHT_STEPS, axis=1)
    bands = []
    step = max(LEAST_BAND_OUTPUTS, int(BAND_INPUTS / scale))
    for start in range(0, count, step):
        outputs = slice(start, min(start + step, count))
        inputs = slice(int(lines[start, 0]), min(int(lines[outputs.stop - 1, -1]) + 1, length))
        bands.append(_Band(outputs, inputs, matrix[outputs, inputs].copy()))
    return bands

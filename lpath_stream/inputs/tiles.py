"""Cuts small squares of luma at a picture's own resolution, where its noise and sharpness are visible."""

from functools import lru_cache
from itertools import product

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from lpath_stream.inputs.resampling import luma_of

TILE_SIDE, USUAL_TILES_A_SIDE = 16, 4
JPEG_BLOCK = 8
MOST_CONVERTED = 2**19  # pixels; up to here that is quicker than cutting the tiles out


def tiles_in(luma: NDArray[np.uint8], a_side: int) -> NDArray[np.uint8]:
    """Returns the tiles of a luma plane as (tile row, tile column, y, x)."""
    if luma.shape[1] % JPEG_BLOCK == 0 and min(luma.shape) >= TILE_SIDE:  # then eight pixels move as one number
        eights = luma.ravel().view(np.uint64).take(_eights(*luma.shape, a_side))
        return eights.view(np.uint8)
    rows, columns = (_lines(length, a_side) for length in luma.shape)
    return luma.take(rows, axis=0).take(columns, axis=2).transpose(0, 2, 1, 3)


def tiles_of(picture: Image.Image, a_side: int) -> NDArray[np.uint8]:
    """Returns a picture's tiles. Of a large picture, it converts only the tiles to luma."""
    if picture.width * picture.height <= MOST_CONVERTED or min(picture.size) < TILE_SIDE:
        return tiles_in(luma_of(picture), a_side)
    lefts, tops = (_lines(length, a_side)[:, 0].tolist() for length in picture.size)
    stack = Image.new(picture.mode, (TILE_SIDE, TILE_SIDE * a_side**2))
    for index, (top, left) in enumerate(product(tops, lefts)):
        stack.paste(picture.crop((left, top, left + TILE_SIDE, top + TILE_SIDE)), (0, index * TILE_SIDE))
    return luma_of(stack).reshape(a_side, a_side, TILE_SIDE, TILE_SIDE)


@lru_cache
def _eights(height: int, width: int, a_side: int) -> NDArray[np.int64]:
    rows, columns = _lines(height, a_side), _lines(width, a_side)[:, ::JPEG_BLOCK]
    return np.ascontiguousarray((rows[:, None, :, None] * width + columns[None, :, None, :]) // JPEG_BLOCK)


@lru_cache
def _lines(length: int, count: int) -> NDArray[np.int64]:
    """Returns the indices of evenly spread tiles that start on JPEG's grid.

    A picture smaller than a tile repeats its edge.
    """
    middles = (2 * np.arange(count) + 1) * length // (2 * count)
    starts = np.maximum(np.minimum(middles - TILE_SIDE // 2, length - TILE_SIDE), 0) // JPEG_BLOCK * JPEG_BLOCK
    lines: NDArray[np.int64] = np.minimum(starts[:, None] + np.arange(TILE_SIDE), length - 1)
    return lines

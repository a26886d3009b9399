"""Runs the embedding over pictures of any shape, a tile at a time, in torch or in NumPy."""

import math
from collections.abc import Callable
from itertools import pairwise, product
from typing import Generic, NamedTuple

from lpath_stream.inputs.patch_grid import grid_in
from lpath_stream.inputs.preprocessing import Array, Parts

# In patches. DINOv2 was trained on 37 a side at most, and attention costs the square of a tile's area.
LONGEST_TILE, MARGIN = 35, 1
# Each is the mean of two blocks' outputs, counted in twelfths of the model.
DEPTHS = ((3, 5), (7, 9), (10, 12))


class Tokens(NamedTuple, Generic[Array]):
    whole: Array  # (B, D): the mean of the tiles' vectors
    patches: Array  # (depths, B, patches, D), row by row. Those past a picture's last are zero
    flaws: Array  # (B, patches): the flaw networks' odds, in the same order
    grids: list[tuple[int, int]]  # each picture's rows and columns


def grids_of(parts: Parts[Array]) -> list[tuple[int, int]]:
    return [grid_in(header) for header in parts.grid[:, :, 0, 0].tolist()]


def pictures_of(parts: Parts[Array]) -> list[Array]:
    """Returns each picture in its own shape, (H, W, 3)."""
    side, grids = math.isqrt(parts.patches.shape[2]), zip(parts.patches, grids_of(parts), strict=True)
    return [flat[: rows * columns].reshape(rows * side, columns * side, 3) for flat, (rows, columns) in grids]


def blank_tokens(zeros: Callable[[tuple[int, ...]], Array], count: int, most: int, width: int) -> Tokens[Array]:
    shapes = (count, width), (len(DEPTHS), count, most, width), (count, most)
    whole, patches, flaws = map(zeros, shapes)
    return Tokens(whole, patches, flaws, [])


def tokens_of(
    of_tile: Callable[[Array], tuple[Array, Array, Array]],
    parts: Parts[Array],
    zeros: Callable[[tuple[int, ...]], Array],
    width: int,
) -> Tokens[Array]:
    """`of_tile` is that of `Extractor`, and `width` is D."""
    count, most, area, _ = parts.patches.shape
    tokens, side = blank_tokens(zeros, count, most, width)._replace(grids=grids_of(parts)), math.isqrt(area)
    for index, (picture, (rows, columns)) in enumerate(zip(pictures_of(parts), tokens.grids, strict=True)):
        # These two are views.
        patches = tokens.patches[:, index, : rows * columns].reshape(len(DEPTHS), rows, columns, -1)
        flaws = tokens.flaws[index, : rows * columns].reshape(rows, columns)
        tiles = list(product(_spans(rows, side), _spans(columns, side)))
        for down, across in tiles:
            vector, layers, odds = of_tile(picture[down.pixels, across.pixels])
            patches[:, down.kept, across.kept] = layers[:, down.inner, across.inner]
            flaws[down.kept, across.kept] = odds[down.inner, across.inner]
            tokens.whole[index] += vector / len(tiles)
    return tokens


class _Span(NamedTuple):
    pixels: slice  # with a margin, so that a defect on a seam is seen with what surrounds it
    kept: slice  # in patches of the picture
    inner: slice  # the same, in patches of the tile


def _spans(length: int, side: int) -> list[_Span]:
    count = math.ceil(length / LONGEST_TILE)
    spans = []
    for start, end in pairwise(length * step // count for step in range(count + 1)):
        first = max(start - MARGIN, 0)
        last = min(end + MARGIN, length)
        pixels = slice(first * side, last * side)
        spans.append(_Span(pixels, slice(start, end), slice(start - first, end - first)))
    return spans

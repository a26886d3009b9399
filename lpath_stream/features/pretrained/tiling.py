"""Runs the embedding over pictures of any shape, a tile at a time, in torch or in NumPy."""

import math
from collections.abc import Callable
from itertools import pairwise, product
from typing import Generic, NamedTuple

from lpath_stream.inputs.patch_grid import PATCH_SIDE, grid_in
from lpath_stream.inputs.preprocessing import Array, Parts

# In patches. DINOv2 was trained on 37 a side at most, and attention costs the square of a tile's area.
LONGEST_TILE, MARGIN = 35, 1
# Each is the mean of two blocks' outputs, counted in twelfths of the model.
DEPTHS = ((3, 5), (7, 9), (10, 12))


class Tokens(NamedTuple, Generic[Array]):
    whole: Array  # (B, D): the mean of the tiles' vectors
    patches: Array  # (depths, B, patches, D), row by row. Those past a picture's last are zero
    grids: list[tuple[int, int]]  # each picture's rows and columns


def grids_of(parts: Parts[Array]) -> list[tuple[int, int]]:
    return [grid_in(header) for header in parts.grid[:, :, 0, 0].tolist()]


def tokens_of(
    by_depth: Callable[[Array], tuple[Array, Array]], parts: Parts[Array], zeros: Callable[..., Array]
) -> Tokens[Array]:
    """`by_depth` is that of `Embedding`. `zeros` makes an array of the given sizes, with a last axis of D."""
    count, most = parts.patches.shape[:2]
    grids = grids_of(parts)
    whole, patches = zeros(count), zeros(len(DEPTHS), count, most)
    for index, (rows, columns) in enumerate(grids):
        picture = parts.patches[index, : rows * columns].reshape(rows * PATCH_SIDE, columns * PATCH_SIDE, 3)
        found = patches[:, index, : rows * columns].reshape(len(DEPTHS), rows, columns, -1)  # a view
        tiles = list(product(_spans(rows), _spans(columns)))
        for down, across in tiles:
            vector, layers = by_depth(picture[down.pixels, across.pixels])
            found[:, down.kept, across.kept] = layers[:, down.inner, across.inner]
            whole[index] += vector / len(tiles)
    return Tokens(whole, patches, grids)


class _Span(NamedTuple):
    pixels: slice  # with a margin, so that a defect on a seam is seen with what surrounds it
    kept: slice  # in patches of the picture
    inner: slice  # the same, in patches of the tile


def _spans(length: int) -> list[_Span]:
    count = math.ceil(length / LONGEST_TILE)
    spans = []
    for start, end in pairwise(length * step // count for step in range(count + 1)):
        first = max(start - MARGIN, 0)
        last = min(end + MARGIN, length)
        pixels = slice(first * PATCH_SIDE, last * PATCH_SIDE)
        spans.append(_Span(pixels, slice(start, end), slice(start - first, end - first)))
    return spans

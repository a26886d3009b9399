"""Runs the embedding over pictures of any shape, a tile at a time."""

import math
from itertools import pairwise, product
from typing import NamedTuple

import torch
from torch import Tensor

from lpath_stream.features.pretrained.embedding import DEPTHS, Embedding
from lpath_stream.inputs.patch_grid import PATCH_SIDE, grid_in
from lpath_stream.inputs.preprocessing import Parts

# In patches. DINOv2 was trained on 37 a side at most, and attention costs the square of a tile's area.
LONGEST_TILE, MARGIN = 35, 1


class Tokens(NamedTuple):
    whole: Tensor  # (B, D): the mean of the tiles' vectors
    patches: Tensor  # (depths, B, patches, D), row by row. Those past a picture's last are zero
    grids: list[tuple[int, int]]  # each picture's rows and columns


def tokens_of(embedding: Embedding, parts: Parts[Tensor]) -> Tokens:
    count, most = parts.patches.shape[:2]
    grids = [grid_in(header) for header in parts.grid.flatten(1).tolist()]
    width = embedding.model.config.hidden_size
    whole = torch.zeros(count, width, device=parts.patches.device)
    patches = whole.new_zeros(len(DEPTHS), count, most, width)
    for index, (rows, columns) in enumerate(grids):
        picture = parts.patches[index, : rows * columns].reshape(rows * PATCH_SIDE, columns * PATCH_SIDE, 3)
        found = patches[:, index, : rows * columns].view(len(DEPTHS), rows, columns, width)
        tiles = list(product(_spans(rows), _spans(columns)))
        for down, across in tiles:
            vector, layers = embedding.by_depth(picture[down.pixels, across.pixels])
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

"""The one way from an image to the pixels that its statistics are taken from, shared by fit and the worker."""

import math
from dataclasses import dataclass
from functools import cached_property, lru_cache
from typing import Any, Generic, NamedTuple, TypeAlias, TypeVar

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from lpath_stream.images.decode import ImageLike, decode
from lpath_stream.images.levels import Levels, Rules
from lpath_stream.images.looks import LONGEST_SIDE, LOOK_BYTES, look_of
from lpath_stream.images.patch_grid import GRID_BYTES, PATCH_SIDE, gridded
from lpath_stream.stored import stored_as

# All the parts of one image, end to end, or a batch of such rows: one array is one copy to a GPU.
Pixels: TypeAlias = NDArray[np.uint8]
Array = TypeVar("Array", bound=Any)  # NumPy's or torch's

# Any change to the pixels that an image gives changes every statistic, and needs a new version.
RECIPE_VERSION = 2
# A quick reduction, by whole pixels or inside the JPEG decoder, stops here: then a JPEG resizes as a PNG would.
LEAST_REDUCED_SIDE = 128
TILE_SIDE, TILES_A_SIDE = 16, 4
JPEG_BLOCK = 8


class Parts(NamedTuple, Generic[Array]):
    """Each has the batch's axis first. One that the recipe lacks is empty."""

    picture: Array  # (size, size, channels): the VAE's input
    tiles: Array  # (tiles, TILE_SIDE, TILE_SIDE): luma at the image's own resolution
    plane: Array  # (plane_size, plane_size, 1): luma of the whole picture, in which small defects still show
    large: Array  # (embedding_size, embedding_size, 3): the embedding's input
    grid: Array  # (GRID_BYTES, 1, 1): how many rows and columns of patches the next part holds
    patches: Array  # (patches, PATCH_SIDE², 3): as many bytes, with the picture in its own aspect ratio first
    look: Array  # (LOOK_BYTES, 1, 1): what a fixed camera's tests need


@stored_as(
    "size channels tiles plane_size embedding_size bit_depth version", optional="look patches black_level white_level"
)
@dataclass(frozen=True)
class Recipe:
    size: int
    channels: int
    tiles: bool = False
    plane_size: int = 0
    embedding_size: int = 0
    bit_depth: int | None = None  # 16-bit images hold at least so many bits; None where `fit` saw no such image
    version: int = RECIPE_VERSION
    look: bool = False
    patches: int = 0
    black_level: float | None = None  # these two take the place of every rule for images that are not of 8 bits
    white_level: float | None = None

    @cached_property
    def rules(self) -> Rules:
        black, white = self.black_level, self.white_level
        return Rules(
            self.bit_depth, None if black is None or white is None else Levels(black, white), self.version == 1
        )

    @property
    def shapes(self) -> list[tuple[int, int, int]]:
        return [
            (self.size, self.size, self.channels),
            (TILES_A_SIDE**2 if self.tiles else 0, TILE_SIDE, TILE_SIDE),
            (self.plane_size, self.plane_size, 1),
            (self.embedding_size, self.embedding_size, 3),
            (GRID_BYTES if self.patches else 0, 1, 1),
            (self.patches, PATCH_SIDE**2, 3),
            (LOOK_BYTES * self.look, 1, 1),
        ]

    @property
    def length(self) -> int:
        return sum(map(math.prod, self.shapes))

    def decode_to_show(self, image: ImageLike, side: int) -> Image.Image:
        return decode(image, side, self.rules)

    def decode(self, image: ImageLike) -> Image.Image:
        """A JPEG that is reduced while decoding has lost its noise and its sharpness, which tiles are for."""
        least_side = max(LEAST_REDUCED_SIDE, 2 * self.size, self.embedding_size, LONGEST_SIDE * self.look)
        return decode(image, None if self.tiles or self.patches else least_side, self.rules)

    def pixels(self, image: ImageLike) -> Pixels:
        return self.pixels_of(self.decode(image))

    def pixels_of(self, picture: Image.Image) -> Pixels:
        plane = _resize(picture, self.plane_size, Image.Resampling.BILINEAR) if self.plane_size else None
        # Reducing a large photo takes a quarter as long as decoding it, so it is done once.
        source = plane if plane and min(picture.size) > self.plane_size >= self.size else picture
        small = _resize(source, self.size, Image.Resampling.BILINEAR)
        mode = "L" if self.channels == 1 else "RGB"
        parts = [(small if small.mode == mode else small.convert(mode)).tobytes()]
        if self.tiles:
            parts.append(_tiles(picture).tobytes())
        if plane:
            parts.append(plane.convert("L").tobytes())
        if self.embedding_size:
            parts.append(_resize(picture, self.embedding_size, Image.Resampling.BICUBIC).convert("RGB").tobytes())
        if self.patches:
            parts.append(gridded(picture, self.patches))
        if self.look:
            parts.append(look_of(picture if picture.mode == "RGB" else picture.convert("RGB")).tobytes())
        return np.frombuffer(b"".join(parts), np.uint8)

    def looks(self, batch: Pixels) -> Pixels:
        return batch[:, self.length - LOOK_BYTES * self.look :]

    def parts(self, batch: Array) -> Parts[Array]:
        parts, start = [], 0
        for shape in self.shapes:
            parts.append(batch[:, start : start + math.prod(shape)].reshape(batch.shape[0], *shape))
            start += math.prod(shape)
        return Parts(*parts)


def _resize(picture: Image.Image, side: int, kernel: Image.Resampling) -> Image.Image:
    if picture.size == (side, side):
        return picture
    return picture.resize((side, side), kernel, reducing_gap=max(1.0, LEAST_REDUCED_SIDE / side))


def _tiles(picture: Image.Image) -> NDArray[np.uint8]:
    """(tile row, tile column, y, x). Only the strips that hold tiles are converted, which spares a large photo."""
    rows, columns = _tile_lines(picture.height), _tile_lines(picture.width)
    strips = Image.new(picture.mode, (picture.width, rows.size))
    for index, top in enumerate(rows[:, 0].tolist()):
        strips.paste(picture.crop((0, top, picture.width, top + TILE_SIDE)), (0, index * TILE_SIDE))
    luma = np.asarray(strips.convert("L")).reshape(*rows.shape, -1)[:, rows[0] - rows[0, 0]]
    return luma[:, :, columns].transpose(0, 2, 1, 3)


@lru_cache
def _tile_lines(length: int) -> NDArray[np.int64]:
    """The lines of evenly spread tiles that start on JPEG's grid. A picture too small for one repeats its edge."""
    middles = (2 * np.arange(TILES_A_SIDE) + 1) * length // (2 * TILES_A_SIDE)
    starts = np.maximum(np.minimum(middles - TILE_SIDE // 2, length - TILE_SIDE), 0) // JPEG_BLOCK * JPEG_BLOCK
    lines: NDArray[np.int64] = np.minimum(starts[:, None] + np.arange(TILE_SIDE), length - 1)
    return lines

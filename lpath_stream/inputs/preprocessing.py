"""Turns an image into the pixels that its statistics are computed from. `fit` and the worker share this code."""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Generic, NamedTuple, TypeAlias, TypeVar

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from lpath_stream.common.stored import stored_as
from lpath_stream.inputs.decode import ImageLike, decode
from lpath_stream.inputs.descriptors import DESCRIPTOR_BYTES, DESCRIPTOR_NEEDS, descriptor_of
from lpath_stream.inputs.formats.needs import Needs
from lpath_stream.inputs.levels import Levels, Rules
from lpath_stream.inputs.patch_grid import GRID_BYTES, PLAIN_PATCH_SIDE, gridded
from lpath_stream.inputs.resampling import Reduced, luma_of, resampled, resized, triangle
from lpath_stream.inputs.tiles import TILE_SIDE, USUAL_TILES_A_SIDE, tiles_in, tiles_of

# All the parts of one image, end to end, or a batch of such rows: one array is one copy to a GPU.
Pixels: TypeAlias = NDArray[np.uint8]
Array = TypeVar("Array", bound=Any)  # NumPy's or torch's

# A quick reduction, by whole pixels or inside the JPEG decoder, stops here: then a JPEG resizes as a PNG would.
LEAST_REDUCED_SIDE = 128
PHOTO_SIDE = 256
REDUCING_GAP = 3  # resizing by so much hides that whole pixels were averaged before


class Parts(NamedTuple, Generic[Array]):
    """Holds the parts of a preprocessed batch, each with the batch axis first. A part that is not in use is empty."""

    picture: Array  # (size, size, channels): the VAE's input
    tiles: Array  # (tiles, TILE_SIDE, TILE_SIDE): luma at the image's own resolution
    plane: Array  # (plane_size, plane_size, 1): luma of the whole picture, in which small defects still show
    large: Array  # (embedding_size, embedding_size, 3): the embedding's input
    grid: Array  # (GRID_BYTES, 1, 1): how many rows and columns of patches the next part holds
    patches: Array  # (patches, patch_side², 3): as many bytes, with the picture in its own aspect ratio first
    descriptor: Array  # (DESCRIPTOR_BYTES, 1, 1): the frame descriptor, for the camera detector


@stored_as(
    "size channels tiles plane_size embedding_size bit_depth",
    optional="look patches black_level white_level tiles_a_side picture_from_large applies_colour_profile "
    "stretches_narrow_band bit_depth_covers_small_integers truncates_16_bit_with_alpha always_smooths_colour "
    "resizes_plane_in_luma patch_side",
    look="has_descriptor",
)
@dataclass(frozen=True)
class Preprocessing:
    """Holds the settings that turn an image into pixels.

    Any change to the pixels that an image gives changes every statistic, and needs a new version in `model.migrations`.
    """

    size: int
    channels: int
    tiles: bool = False
    plane_size: int = 0
    embedding_size: int = 0
    bit_depth: int | None = None  # 16-bit images hold at least so many bits; None where `fit` saw no such image
    has_descriptor: bool = False
    patches: int = 0
    black_level: float | None = None  # these two take the place of every rule for images that are not of 8 bits
    white_level: float | None = None
    tiles_a_side: int = USUAL_TILES_A_SIDE
    picture_from_large: bool = False  # the VAE's input is reduced from the embedding's, which spares a second pass
    patch_side: int = PLAIN_PATCH_SIDE
    # `fit` leaves these at their defaults. `model.migrations` changes them for a bundle of an older release.
    applies_colour_profile: bool = True  # an embedded ICC profile converts the picture to sRGB
    stretches_narrow_band: bool = True  # with no `bit_depth`, a narrow range far from black fills the grey scale
    bit_depth_covers_small_integers: bool = True  # otherwise integers up to 255 count as 8 bits, unless in uint16
    truncates_16_bit_with_alpha: bool = False  # such a file keeps its high bytes, instead of being rounded
    always_smooths_colour: bool = False  # a full-size JPEG's chroma is interpolated, even where no patches need it
    resizes_plane_in_luma: bool = True  # see `_from_luma`

    @cached_property
    def rules(self) -> Rules:
        black, white = self.black_level, self.white_level
        return Rules(
            bit_depth=self.bit_depth,
            levels=None if black is None or white is None else Levels(black, white),
            applies_colour_profile=self.applies_colour_profile,
            stretches_narrow_band=self.stretches_narrow_band,
            bit_depth_covers_small_integers=self.bit_depth_covers_small_integers,
            truncates_16_bit_with_alpha=self.truncates_16_bit_with_alpha,
        )

    @cached_property
    def needs(self) -> Needs:
        """Returns the resolution to decode at.

        Tiles need the full one, since downscaling removes noise and sharpness. But a photo is watched at about the size
        that a model takes it in: grain that vanishes there does the model no harm.
        """
        if self.picture_from_large:
            return Needs(max(PHOTO_SIDE, self.embedding_size), smooth_colour=False)
        if self.tiles or self.patches:
            return Needs(smooth_colour=self.always_smooths_colour or self.patches > 0)
        least = DESCRIPTOR_NEEDS if self.has_descriptor else Needs(LEAST_REDUCED_SIDE)
        return least._replace(shorter_side=max(least.shorter_side, 2 * self.size, self.embedding_size))

    @property
    def shapes(self) -> list[tuple[int, int, int]]:
        return [
            (self.size, self.size, self.channels),
            (self.tiles_a_side**2 if self.tiles else 0, TILE_SIDE, TILE_SIDE),
            (self.plane_size, self.plane_size, 1),
            (self.embedding_size, self.embedding_size, 3),
            (GRID_BYTES if self.patches else 0, 1, 1),
            (self.patches, self.patch_side**2, 3),
            (DESCRIPTOR_BYTES if self.has_descriptor else 0, 1, 1),
        ]

    @property
    def length(self) -> int:
        return sum(map(math.prod, self.shapes))

    def decode_to_show(self, image: ImageLike, side: int) -> Image.Image:
        return decode(image, Needs(side), self.rules)

    def decode(self, image: ImageLike) -> Image.Image:
        return decode(image, self.needs, self.rules)

    def pixels(self, image: ImageLike) -> Pixels:
        return self.pixels_of(self.decode(image))

    def pixels_of(self, picture: Image.Image) -> Pixels:
        if self.picture_from_large:
            return self._through_large(picture)
        is_large = min(picture.size) > self.plane_size >= max(self.size, LEAST_REDUCED_SIDE)
        small, texture = (
            self._from_luma(picture) if is_large and self.resizes_plane_in_luma else self._from_colour(picture)
        )
        mode = "L" if self.channels == 1 else "RGB"
        parts = [(small if small.mode == mode else small.convert(mode)).tobytes(), *texture]
        if self.embedding_size:
            parts.append(_resize(picture, self.embedding_size, Image.Resampling.BICUBIC).convert("RGB").tobytes())
        if self.patches:
            parts.append(gridded(picture, self.patches, self.patch_side))
        if self.has_descriptor:
            parts.append(descriptor_of(picture).tobytes())
        return np.frombuffer(b"".join(parts), np.uint8)

    def picture_of(self, large: Image.Image) -> Image.Image:
        """Derives the VAE's input from the embedding's input."""
        return large.resize((self.size, self.size), Image.Resampling.BILINEAR, reducing_gap=2).convert(
            "L" if self.channels == 1 else "RGB"
        )

    def descriptors(self, batch: Pixels) -> Pixels:
        start = self.length - DESCRIPTOR_BYTES if self.has_descriptor else self.length
        return batch[:, start:]

    def parts(self, batch: Array) -> Parts[Array]:
        parts, start = [], 0
        for shape in self.shapes:
            parts.append(batch[:, start : start + math.prod(shape)].reshape(batch.shape[0], *shape))
            start += math.prod(shape)
        return Parts(*parts)

    def _through_large(self, picture: Image.Image) -> Pixels:
        if (reduction := self.needs.reduction(picture.size)) > 1:  # as a JPEG of it would have been
            picture = picture.reduce(reduction)
        large = resized(picture, self.embedding_size)
        parts = [self.picture_of(large).tobytes()]
        if self.tiles:
            parts.append(tiles_of(picture, self.tiles_a_side).tobytes())
        if self.plane_size:
            parts.append(resized(large.convert("L"), self.plane_size).tobytes())
        return np.frombuffer(b"".join([*parts, large.convert("RGB").tobytes()]), np.uint8)

    def _from_colour(self, picture: Image.Image) -> tuple[Image.Image, list[bytes]]:
        """Returns the VAE's input, and the bytes of the tiles and the plane."""
        texture = [tiles_of(picture, self.tiles_a_side).tobytes()] if self.tiles else []
        if self.plane_size:
            plane = _resize(picture, self.plane_size, Image.Resampling.BILINEAR)
            texture.append(plane.convert("L").tobytes())
            picture = plane if min(picture.size) > self.plane_size >= self.size else picture
        return _resize(picture, self.size, Image.Resampling.BILINEAR), texture

    def _from_luma(self, picture: Image.Image) -> tuple[Image.Image, list[bytes]]:
        """Computes `_from_colour` to within about a level, in half the time, by resizing the plane only in luma."""
        # Reducing a large photo takes a quarter as long as decoding it, so it is done once.
        reduced, extent = Reduced.of(picture, self.plane_size, self.plane_size)
        luma = luma_of(reduced)
        texture = []
        if self.tiles:
            a_side = self.tiles_a_side
            texture.append((tiles_in(luma, a_side) if reduced is picture else tiles_of(picture, a_side)).tobytes())
        texture.append(resampled(luma, extent, (self.plane_size, self.plane_size), triangle).tobytes())
        return reduced.resize((self.size, self.size), Image.Resampling.BILINEAR, (0, 0, *extent), REDUCING_GAP), texture


def _resize(picture: Image.Image, side: int, kernel: Image.Resampling) -> Image.Image:
    if picture.size == (side, side):
        return picture
    return picture.resize((side, side), kernel, reducing_gap=max(1.0, LEAST_REDUCED_SIDE / side))

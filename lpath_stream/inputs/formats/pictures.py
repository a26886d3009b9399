"""Represents a picture as its file stores it, before any preprocessing."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray
from PIL import ExifTags, Image, UnidentifiedImageError

from lpath_stream.errors import ImageError
from lpath_stream.inputs.limits import MAX_PIXELS

# Keys of a picture's `info`.
PROFILE_KEY, TRANSPARENCY_KEY = "icc_profile", "transparency"  # Pillow's
FURTHER_PAGES_KEY = "lpath_further_pages"  # how many pictures of its file were not read
FURTHER_BANDS_KEY = "lpath_further_bands"  # how many of its own bands were not

_UPRIGHT = {
    2: Image.Transpose.FLIP_LEFT_RIGHT,
    3: Image.Transpose.ROTATE_180,
    4: Image.Transpose.FLIP_TOP_BOTTOM,
    5: Image.Transpose.TRANSPOSE,
    6: Image.Transpose.ROTATE_270,
    7: Image.Transpose.TRANSVERSE,
    8: Image.Transpose.ROTATE_90,
}


@dataclass(frozen=True)
class Samples:
    """Holds pixel values that have yet to be scaled to 8 bits."""

    values: NDArray[Any]  # (H, W, C): grey or RGB, and then perhaps alpha
    info: dict[Any, Any] = field(default_factory=dict)
    depth: int | None = None  # where the file declares one
    orientation: int = 1
    zero_is_white: bool = False
    is_premultiplied: bool = False
    is_from_file: bool = True

    @property
    def has_alpha(self) -> bool:
        return self.values.shape[2] in (2, 4)

    @property
    def colours(self) -> NDArray[Any]:
        return self.values[..., :-1] if self.has_alpha else self.values


# An `Image` here has 8 bits and is upright, and its `info` has only the keys above.
Stored: TypeAlias = Image.Image | Samples


def stored_in(image: Image.Image, copy: bool) -> Stored:
    """Returns the current frame of a Pillow image. Without `copy`, the image itself may be changed and returned."""
    tiles = getattr(image, "tile", ())  # loading empties them
    image.load()
    info: dict[Any, Any] = {
        key: image.info[key] for key in (PROFILE_KEY, TRANSPARENCY_KEY) if image.info.get(key) is not None
    }
    is_bare_jpeg = image.format == "JPEG" and not copy and image.info.keys().isdisjoint(("exif", "xmp"))
    orientation = 1 if is_bare_jpeg else orientation_of(image)  # reading EXIF slows a small JPEG by a tenth
    if image.mode.startswith(("I", "F")):  # `convert` would clip these to white instead of scaling them
        values = np.asarray(image)[..., None]
        tags = getattr(image, "tag_v2", {})
        if image.format == "PPM" and image.mode == "I":  # its 16 bits come in 32
            values = values.astype(np.uint16)
        is_scaled = any(tile.codec_name.startswith("ppm") for tile in tiles)  # by its header's maximum
        depth = None
        if is_scaled:
            depth = 16
        elif tags.get(ExifTags.Base.BitsPerSample) == (12,):
            depth = 12
        return Samples(values, info, depth, orientation, tags.get(ExifTags.Base.PhotometricInterpretation) == 0)
    picture = upright(image, orientation)
    picture = picture.copy() if copy and picture is image else picture
    picture.info = info
    return picture


def orientation_of(image: Image.Image) -> int:
    try:
        orientation = image.getexif().get(ExifTags.Base.Orientation, 1)
        return int(orientation) if orientation in _UPRIGHT else 1
    except Exception:  # whatever is wrong with the metadata, the pixels may be whole
        return 1


def upright(picture: Image.Image, orientation: int) -> Image.Image:
    """Applies an EXIF orientation.

    Pillow's `exif_transpose` also rewrites the metadata, and fails on malformed tags.
    """
    return picture.transpose(_UPRIGHT[orientation]) if orientation in _UPRIGHT else picture


@contextmanager
def translate_codec_errors() -> Iterator[None]:
    try:
        yield
    except Image.DecompressionBombError as error:
        raise ImageError("too_large", f"it has over {MAX_PIXELS:,} pixels; downscale it") from error
    except UnidentifiedImageError as error:
        message = "its header is damaged, cut short or of a rare kind; save it again"
        raise ImageError("corrupt_image", message) from error
    except (ImageError, MemoryError):
        raise
    except ModuleNotFoundError as error:  # one rare file must not stop a light worker
        cure = f"add the extra {error.name} to this install, or use the full one, and send it again"
        raise ImageError("not_an_image", f"its codec is in {error.name}, which is missing; {cure}") from error
    except Exception as error:  # the libraries raise a dozen kinds on damaged data
        raise ImageError("corrupt_image", f"the image is damaged or cut short ({error}); get a whole copy") from error

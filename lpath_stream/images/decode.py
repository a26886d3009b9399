"""Anything that users call an image, to an upright, opaque, 8-bit picture."""

import io
import os
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageOps, UnidentifiedImageError

from lpath_stream.errors import ImageError
from lpath_stream.images.arrays import NPY_MAGIC, array_from_npy, image_from_array
from lpath_stream.images.envelope import unwrap
from lpath_stream.images.limits import MAX_PIXELS, check_bytes, check_pixels

ImageLike: TypeAlias = bytes | bytearray | memoryview | str | os.PathLike[str] | Image.Image | NDArray[Any]

# Pillow reads many more, but some of those readers are little tested and one runs Ghostscript.
FORMATS = ("PNG", "JPEG", "WEBP", "TIFF", "BMP", "GIF", "PPM")


def decode(image: ImageLike, least_side: int | None = None) -> Image.Image:
    """A picture of mode L or RGB. Given a `least_side`, a large JPEG may come back reduced that far."""
    if isinstance(image, str | os.PathLike):
        image = read_file(Path(image))
    if isinstance(image, bytes | bytearray | memoryview):
        image = _open(unwrap(bytes(image)), least_side)
    elif not isinstance(image, Image.Image):
        image = image_from_array(np.asarray(image))
    try:
        return _opaque_eight_bit(ImageOps.exif_transpose(image), image.format)
    except (ImageError, MemoryError):
        raise
    except Exception as error:  # Pillow's readers raise a dozen kinds on damaged data
        raise _corrupt(error) from error


def read_file(path: Path) -> bytes:
    try:
        check_bytes(path.stat().st_size)
        return path.read_bytes()
    except OSError as error:
        raise ImageError("unreadable_file", f"the file can't be read: {error.strerror}") from error


def _open(content: bytes, least_side: int | None) -> Image.Image:
    if not content:
        raise ImageError("empty", "there are no bytes; look at the step that wrote it")
    check_bytes(len(content))
    if content.startswith(NPY_MAGIC):
        return image_from_array(array_from_npy(content))
    try:
        image = Image.open(io.BytesIO(content), formats=FORMATS)
        if least_side:
            image.draft(None, (least_side, least_side))
    except UnidentifiedImageError as error:
        raise ImageError(
            "not_an_image",
            f"the {len(content):,} bytes are not {', '.join(FORMATS)} or .npy; convert it to one of these",
        ) from error
    except Image.DecompressionBombError as error:
        raise ImageError("too_large", f"it has over {MAX_PIXELS:,} pixels; downscale it") from error
    except MemoryError:
        raise
    except Exception as error:
        raise _corrupt(error) from error
    check_pixels(*image.size)
    return image


def _opaque_eight_bit(image: Image.Image, format: str | None) -> Image.Image:
    if 0 in image.size:
        raise ImageError("empty", "the picture has no pixels; look at the step that cropped it")
    # `convert` would clip these to white instead of scaling them.
    if image.mode == "I" and format == "PPM":  # its 16 bits come in 32
        return image_from_array(np.asarray(image).astype(np.uint16))
    if image.mode.startswith(("I", "F")):
        return image_from_array(np.asarray(image))
    if image.has_transparency_data:
        white = Image.new("RGBA", image.size, "white")
        return Image.alpha_composite(white, image.convert("RGBA")).convert("RGB")
    return image if image.mode in ("L", "RGB") else image.convert("RGB")


def _corrupt(error: Exception) -> ImageError:
    return ImageError("corrupt_image", f"the image is damaged or cut short ({error}); get a whole copy")

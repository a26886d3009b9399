"""Anything that users call an image, to an upright, opaque, 8-bit picture."""

import io
import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray
from PIL import ExifTags, Image, ImageOps, UnidentifiedImageError

from lpath_stream.errors import ImageError
from lpath_stream.images.arrays import NPY_MAGIC, array_from_npy, image_from_array
from lpath_stream.images.depth import DEPTH_KEY, declared_depth, deep_colour, has_deep_colour, zero_is_white
from lpath_stream.images.envelope import unwrap
from lpath_stream.images.limits import MAX_PIXELS, check_bytes, check_pixels
from lpath_stream.images.plain_png import plain_png

ImageLike: TypeAlias = bytes | bytearray | memoryview | str | os.PathLike[str] | Image.Image | NDArray[Any]

# Pillow reads many more, but some of those readers are little tested and one runs Ghostscript.
FORMATS = ("PNG", "JPEG", "WEBP", "TIFF", "BMP", "GIF", "PPM")
SIGNATURES = (b"\x89PNG", b"\xff\xd8\xff", b"II*\0", b"MM\0*", b"GIF8")


def decode(image: ImageLike, least_side: int | None = None, least_depth: int | None = None) -> Image.Image:
    """A picture of mode L or RGB. Given a `least_side`, a large JPEG may come back reduced that far."""
    given = image
    if isinstance(image, str | os.PathLike):
        image = read_file(Path(image))
    if isinstance(image, bytes | bytearray | memoryview):
        content = unwrap(bytes(image))
        check_bytes(len(content))
        if picture := plain_png(content):
            return picture
        image = array_from_npy(content) if content.startswith(NPY_MAGIC) else _open(content, least_side)
    if not isinstance(image, Image.Image):
        return _opaque(image_from_array(np.asarray(image), least_depth))
    with _blaming_the_image():
        if 0 in image.size:
            raise ImageError("empty", "the picture has no pixels; look at the step that cropped it")
        least_depth = declared_depth(image) or least_depth
        image.load()
        is_turned = image.getexif().get(ExifTags.Base.Orientation, 1) != 1
        upright = ImageOps.exif_transpose(image) if is_turned or image is given else image  # it always copies
        # `convert` would clip these to white instead of scaling them.
        return _opaque(_scale_grey(upright, image, least_depth) if image.mode.startswith(("I", "F")) else upright)


def read_file(path: Path) -> bytes:
    try:
        check_bytes(path.stat().st_size)
        return path.read_bytes()
    except OSError as error:
        raise ImageError("unreadable_file", f"the file can't be read: {error.strerror}") from error


def _open(content: bytes, least_side: int | None) -> Image.Image | NDArray[np.uint16]:
    if not content:
        raise ImageError("empty", "there are no bytes; look at the step that wrote it")
    with _blaming_the_image():
        try:
            image = Image.open(io.BytesIO(content), formats=FORMATS)
        except UnidentifiedImageError as error:
            raise _unidentified(content) from error
        check_pixels(*image.size)  # before a JPEG is reduced: a progressive one takes its full size in memory
        if has_deep_colour(image):
            return deep_colour(content, str(image.format))
        if least_side:
            image.draft(None, (least_side, least_side))
    return image


def _unidentified(content: bytes) -> ImageError:
    if content.startswith(SIGNATURES):
        return ImageError("corrupt_image", "its header is damaged, cut short or of a rare kind; save it again")
    hint = ", or set --message-format if it is Avro or Protobuf" if content.startswith(b"\0") else ""
    return ImageError(
        "not_an_image",
        f"the {len(content):,} bytes are not {', '.join(FORMATS)} or .npy; convert it to one of these{hint}",
    )


def _scale_grey(upright: Image.Image, file: Image.Image, least_depth: int | None) -> Image.Image:
    values = np.asarray(upright)
    if file.format == "PPM" and file.mode == "I":  # its 16 bits come in 32
        values = values.astype(np.uint16)
    picture = image_from_array(values, least_depth)
    if zero_is_white(file):
        picture = ImageOps.invert(picture)
    if "transparency" in file.info:
        picture.paste(255, Image.fromarray(values == file.info["transparency"]))
    return picture


def _opaque(image: Image.Image) -> Image.Image:
    if not image.has_transparency_data:
        return image if image.mode in ("L", "RGB") else image.convert("RGB")
    opaque = Image.alpha_composite(Image.new("RGBA", image.size, "white"), image.convert("RGBA")).convert("RGB")
    opaque.info[DEPTH_KEY] = image.info.get(DEPTH_KEY)
    return opaque


@contextmanager
def _blaming_the_image() -> Iterator[None]:
    try:
        yield
    except Image.DecompressionBombError as error:
        raise ImageError("too_large", f"it has over {MAX_PIXELS:,} pixels; downscale it") from error
    except (ImageError, MemoryError):
        raise
    except Exception as error:  # Pillow's readers raise a dozen kinds on damaged data
        raise ImageError("corrupt_image", f"the image is damaged or cut short ({error}); get a whole copy") from error

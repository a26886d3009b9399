"""Decodes anything that users pass as an image into an upright, opaque, 8-bit picture."""

import io
import os
from collections.abc import Callable
from dataclasses import replace
from functools import lru_cache
from pathlib import Path
from typing import Any, TypeAlias, cast

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from lpath_stream.errors import ImageError
from lpath_stream.inputs.arrays import NPY_MAGIC, array_from_npy, as_array, channels_last, files_in
from lpath_stream.inputs.envelope import unwrap
from lpath_stream.inputs.formats.needs import EVERYTHING, Needs
from lpath_stream.inputs.formats.opening import first_picture
from lpath_stream.inputs.formats.pictures import (
    FURTHER_PAGES_KEY,
    PROFILE_KEY,
    TRANSPARENCY_KEY,
    Samples,
    Stored,
    stored_in,
    translate_codec_errors,
    upright,
)
from lpath_stream.inputs.levels import DEPTH_KEY, Rules, levels_of, scaled
from lpath_stream.inputs.limits import BIT_DEPTHS, check_bytes

ImageLike: TypeAlias = bytes | bytearray | memoryview | str | os.PathLike[str] | Image.Image | NDArray[Any] | Samples

FORMATS = ("PNG", "JPEG", "WEBP", "TIFF", "BMP", "GIF", "PPM")  # that every Pillow writes, and the worker tries
# An alpha channel that stays this low would hide the whole picture. It is the X of a camera's RGBX.
MOST_PADDING = 1
NEWEST_RULES = Rules()


def decode(image: ImageLike, needs: Needs = EVERYTHING, rules: Rules = NEWEST_RULES) -> Image.Image:
    """Returns a picture of mode L or RGB. A large JPEG may be downscaled as far as `needs` allows."""
    stored = load(image, needs)
    picture = _in_8_bits(stored, rules) if isinstance(stored, Samples) else stored
    info = picture.info
    profile = picture.info.pop(PROFILE_KEY, None)
    if profile or picture.mode not in ("L", "RGB") or TRANSPARENCY_KEY in info:
        with translate_codec_errors():
            picture = _opaque(picture, profile if isinstance(profile, bytes) and rules.applies_colour_profile else None)
        info.pop(TRANSPARENCY_KEY, None)
        picture.info = info
    return picture


def load(image: ImageLike, needs: Needs = EVERYTHING) -> Stored:
    """Does the part of decoding that doesn't depend on the preprocessing settings."""
    if isinstance(image, str | os.PathLike):
        image = read_file(Path(image))
    if isinstance(image, bytes | bytearray | memoryview):
        content = unwrap(bytes(image))
        check_bytes(len(content))
        if not content.startswith(NPY_MAGIC):
            return first_picture(content, needs)
        image = array_from_npy(content)
    if isinstance(image, Samples):
        return image
    if isinstance(image, Image.Image):
        if 0 in image.size:
            raise ImageError("empty", "the picture has no pixels; look at the step that cropped it")
        with translate_codec_errors():
            return stored_in(image, copy=True)
    if not (files := files_in(array := as_array(image))):
        return Samples(channels_last(array), is_from_file=False)
    stored = first_picture(files[0], needs)
    if len(files) > 1:
        stored.info[FURTHER_PAGES_KEY] = further_pictures(stored) + len(files) - 1
    return stored


def further_pictures(picture: Stored) -> int:
    """Returns how many more pages or frames the file holds. A caller that uses only the first must report that."""
    return int(picture.info.get(FURTHER_PAGES_KEY, 0))


def read_file(path: Path) -> bytes:
    try:
        check_bytes(path.stat().st_size)
        return path.read_bytes()
    except OSError as error:
        raise ImageError("unreadable_file", f"the file can't be read: {error.strerror}") from error


def _in_8_bits(samples: Samples, rules: Rules) -> Image.Image:
    if samples.has_alpha and not samples.values[..., -1].any():  # or the empty channel would affect the levels
        samples = replace(samples, values=samples.colours)
    values = samples.values
    info = dict(samples.info)
    levels = levels_of(values, rules._replace(bit_depth=samples.depth or rules.bit_depth))
    keeps_high_byte = (
        rules.truncates_16_bit_with_alpha and samples.has_alpha and samples.is_from_file and levels.depth == 16
    )
    pixels = (values >> 8).astype(np.uint8) if keeps_high_byte else scaled(values, levels)
    if samples.has_alpha and levels is rules.levels:  # the black and white levels don't apply to alpha
        pixels[..., -1] = scaled(values[..., -1], levels_of(values[..., -1], Rules(BIT_DEPTHS[0])))
    if samples.zero_is_white:
        pixels = np.dstack([~pixels[..., :-1], pixels[..., -1]]) if samples.has_alpha else ~pixels
    if (transparent := info.pop(TRANSPARENCY_KEY, None)) is not None:
        pixels = np.where(values == transparent, 255, pixels)
    mode = ("L", "LA", "RGB", "RGBA")[pixels.shape[2] - 1]
    as_stored = mode.replace("A", "a") if samples.is_premultiplied else mode
    picture = Image.frombuffer(as_stored, pixels.shape[1::-1], np.ascontiguousarray(pixels), "raw", as_stored, 0, 1)
    picture = upright(picture if as_stored == mode else picture.convert(mode), samples.orientation)
    if levels.depth:
        info[DEPTH_KEY] = levels.depth
    picture.info = info
    return picture


def _opaque(picture: Image.Image, profile: bytes | None) -> Image.Image:
    if not picture.has_transparency_data:
        picture = picture if picture.mode in ("L", "RGB", "CMYK") else picture.convert("RGB")
        picture = in_srgb(picture, profile) if profile else picture
        return picture.convert("RGB") if picture.mode == "CMYK" else picture
    layers = picture if picture.mode == "RGBA" else picture.convert("RGBA")
    alpha = layers.getchannel("A")
    is_padded = picture.mode in ("LA", "RGBA") and cast(int, alpha.getextrema()[1]) <= MOST_PADDING
    if is_padded or profile:
        colours = layers.convert("L" if picture.mode in ("L", "LA") else "RGB")
        colours.info = {}
        colours = in_srgb(colours, profile) if profile else colours
        if is_padded:
            return colours
        layers = colours.convert("RGBA")
        layers.putalpha(alpha)
    return Image.alpha_composite(Image.new("RGBA", picture.size, "white"), layers).convert("RGB")


def in_srgb(picture: Image.Image, profile: bytes) -> Image.Image:
    """Converts an L, RGB or CMYK picture to sRGB.

    As in browsers, an ICC profile that is damaged or for another mode is ignored.
    """
    convert = _srgb_conversion(profile, picture.mode)
    return convert(picture) if convert else picture


@lru_cache(maxsize=8)
def _srgb_conversion(profile: bytes, mode: str) -> Callable[[Image.Image], Image.Image] | None:
    """Returns the conversion, or None if the profile is unusable or already sRGB.

    Converting takes longer than decoding, and most profiles are sRGB.
    """
    from PIL import ImageCms

    try:
        transform = ImageCms.buildTransform(io.BytesIO(profile), ImageCms.createProfile("sRGB"), mode, "RGB")
    except ImageCms.PyCMSError:
        return None
    if mode == "L":
        table = transform.apply(Image.frombytes("L", (256, 1), bytes(range(256)))).convert("L").tobytes()
        return lambda picture: picture.point(list(table))
    if mode == "RGB":
        cube = np.indices((16, 16, 16), np.uint8).reshape(3, 64, 64).transpose(1, 2, 0) * 17
        if np.abs(np.asarray(transform.apply(Image.fromarray(cube)), int) - cube).max() <= 1:
            return None
    return transform.apply

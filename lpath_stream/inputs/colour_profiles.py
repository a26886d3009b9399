"""A picture with an ICC profile, to sRGB."""

import io
from collections.abc import Callable
from functools import lru_cache

import numpy as np
from PIL import Image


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

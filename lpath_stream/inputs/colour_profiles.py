"""A picture with an ICC profile, to sRGB."""

import io
from collections.abc import Callable
from functools import lru_cache

import numpy as np
from PIL import Image


def in_srgb(picture: Image.Image, profile: bytes) -> Image.Image:
    """Of a picture of mode L, RGB or CMYK. As in browsers, a profile that is damaged or of other colours is ignored."""
    convert = _conversion(profile, picture.mode)
    return convert(picture) if convert else picture


@lru_cache(maxsize=8)
def _conversion(profile: bytes, mode: str) -> Callable[[Image.Image], Image.Image] | None:
    """None, too, for the many profiles that are sRGB already: converting takes longer than decoding."""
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

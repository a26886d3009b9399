"""Renders thumbnails and heat maps as data URIs, for people to look at."""

import base64
import io
import math
import re
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from PIL import Image

HOTTEST_ERROR = 96  # grey levels; fixed, so that two heat maps can be compared
COOL_SHARE = 0.3  # of a picture, which must be cool for its heat map to point anywhere
HEAT_STEPS = 16  # so few colours keep a large map to a few kilobytes


class Extent(NamedTuple):
    """Limits a preview's longer side and its number of pixels."""

    side: int
    pixels: int

    def fitted(self, size: tuple[int, int]) -> tuple[int, int]:
        scale = min(1, self.side / max(size), math.sqrt(self.pixels / math.prod(size)))
        return max(1, round(size[0] * scale)), max(1, round(size[1] * scale))


THUMBNAIL, ALERT_HEAT_MAP = Extent(96, 96**2), Extent(2048, 2048**2)
EVIDENCE_PICTURE = Extent(1024, 400**2)
EVIDENCE_HEAT_MAP = Extent(256, 100**2)


def preview(picture: Image.Image, extent: Extent) -> str:
    small = picture.resize(extent.fitted(picture.size), Image.Resampling.BILINEAR, reducing_gap=2)
    small.info = {}  # a comment or a profile may say more than the picture
    is_tiny = max(small.size) < THUMBNAIL.side  # then it is shown enlarged, and so would JPEG's blocks be
    return _data_uri(small, "JPEG", **({"quality": 95, "subsampling": 0} if is_tiny else {"quality": 80}))


def spread_heat(heat: NDArray[np.float32], size: tuple[int, int]) -> NDArray[np.float32]:
    """Resizes a heat map to `size`, with values from 0 to 1.

    One that exceeds 1 is scaled down, so that its peak still shows.
    """
    heat = np.nan_to_num(heat, posinf=1).clip(0)
    return np.asarray(Image.fromarray(heat / max(1, heat.max())).resize(size, Image.Resampling.BILINEAR))


def heat_map(heat: NDArray[np.float32], size: tuple[int, int]) -> str:
    """Renders a heat map in colours from black through red and yellow to white."""
    picture = Image.fromarray(np.rint(spread_heat(heat, size) * (HEAT_STEPS - 1)).astype(np.uint8))
    colours = (np.linspace(0, 3, HEAT_STEPS)[:, None] - np.arange(3)).clip(0, 1)
    picture.putpalette((255 * colours).astype(np.uint8).tobytes())
    return _data_uri(picture, "PNG")


def content_of(uri: object) -> tuple[str, bytes] | None:
    """Returns a preview's media type and bytes, or None for any other value, since a log may hold untrusted data."""
    found = (
        re.fullmatch(r"data:(image/(?:png|jpeg));base64,([A-Za-z0-9+/]+={0,2})", uri) if isinstance(uri, str) else None
    )
    return (found[1], base64.b64decode(found[2])) if found and len(found[2]) % 4 == 0 else None


def points_at_a_part(uri: object) -> bool:
    """Tells whether a heat map is much hotter somewhere than over most of the picture."""
    if (picture := _opened(uri)) is None:
        return False
    heat = np.asarray(picture.convert("RGB")).sum(axis=2)
    return bool(np.quantile(heat, COOL_SHARE) < heat.max() / 2)


def light_of(uri: object) -> tuple[float, float] | None:
    """Returns a preview's mean brightness and colourfulness, in grey levels. The second tells infrared from dusk."""
    if (picture := _opened(uri)) is None:
        return None
    pixels = np.asarray(picture.convert("RGB").resize((16, 16), Image.Resampling.BOX), np.float32)
    return float(pixels.mean()), float(np.ptp(pixels, axis=2).mean())


def _opened(uri: object) -> Image.Image | None:
    if not (found := content_of(uri)):
        return None
    try:
        picture = Image.open(io.BytesIO(found[1]), formats=("PNG", "JPEG"))
        picture.draft("RGB", (16, 16))
        return picture.copy() if math.prod(picture.size) <= ALERT_HEAT_MAP.pixels * 1.01 else None
    except (OSError, SyntaxError, ValueError, Image.DecompressionBombError):
        return None


def _data_uri(picture: Image.Image, format: str, **options: int) -> str:
    file = io.BytesIO()
    picture.save(file, format, **options)
    return f"data:image/{format.lower()};base64,{base64.b64encode(file.getvalue()).decode()}"

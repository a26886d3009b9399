"""Small pictures for people: a thumbnail, and a heat map of where the reconstruction fails."""

import base64
import io

import numpy as np
from numpy.typing import NDArray
from PIL import Image

THUMBNAIL_SIDE = 96
HOTTEST_ERROR = 96  # grey levels; fixed, so that two heat maps can be compared


def thumbnail(picture: Image.Image) -> str:
    scale = min(1, THUMBNAIL_SIDE / max(picture.size))
    size = (max(1, round(picture.width * scale)), max(1, round(picture.height * scale)))
    small = picture.resize(size, Image.Resampling.BILINEAR, reducing_gap=2)
    small.info = {}  # a comment or a profile may say more than the picture
    return _data_uri(small, "JPEG", quality=85)


def errors(picture: NDArray[np.uint8], reconstruction: NDArray[np.uint8]) -> NDArray[np.float64]:
    """(side, side), from 0 to 1."""
    heat: NDArray[np.float64] = np.abs(picture.astype(float) - reconstruction).mean(axis=2) / HOTTEST_ERROR
    return heat.clip(0, 1)


def heat_map(picture: NDArray[np.uint8], reconstruction: NDArray[np.uint8]) -> str:
    """From black through red and yellow to white."""
    colours = (3 * errors(picture, reconstruction)[..., None] - np.arange(3)).clip(0, 1)
    return _data_uri(Image.fromarray((255 * colours).astype(np.uint8)), "PNG")


def _data_uri(picture: Image.Image, format: str, **options: int) -> str:
    file = io.BytesIO()
    picture.save(file, format, **options)
    return f"data:image/{format.lower()};base64,{base64.b64encode(file.getvalue()).decode()}"

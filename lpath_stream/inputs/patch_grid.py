"""Resizes a picture to a grid of patches in its own aspect ratio, held in a fixed number of bytes."""

import math

from PIL import Image

PATCH_SIDE = 14
GRID_BYTES = 4  # the rows and the columns, two bytes each, the high one first
# 336 x 336 px. The cost grows faster than the count, and 250 images should fit in five minutes on two cores.
USUAL_PATCHES = 576
LEAST_PATCHES, MOST_PATCHES = 256, 4096
# Magnifying further shows nothing new, and reducing further loses a defect of 10 px.
MAX_ZOOM, MIN_ZOOM = 2.0, 0.5


def patches_for(area: float) -> int:
    """Returns the number of patches that suits pictures of `area` pixels."""
    native = area / PATCH_SIDE**2
    wanted = max(min(USUAL_PATCHES, native * MAX_ZOOM**2), native * MIN_ZOOM**2)
    return min(max(math.ceil(wanted), LEAST_PATCHES), MOST_PATCHES)


def grid_for(width: int, height: int, patches: int) -> tuple[int, int]:
    """Returns the rows and columns of a grid with nearly `patches` patches, and never more."""
    stretch = max(width, height) / min(width, height)
    short = max(1, min(round(math.sqrt(patches / stretch)), math.isqrt(patches)))
    long = min(patches // short, round(short * stretch))
    return (short, long) if width >= height else (long, short)


def gridded(picture: Image.Image, patches: int) -> bytes:
    """Returns the size of the grid, followed by the resized picture in RGB, padded with zeros."""
    rows, columns = grid_for(*picture.size, patches)
    resized = picture.resize((columns * PATCH_SIDE, rows * PATCH_SIDE), Image.Resampling.BICUBIC, reducing_gap=3)
    content = resized.convert("RGB").tobytes().ljust(patches * PATCH_SIDE**2 * 3, b"\0")
    return rows.to_bytes(2) + columns.to_bytes(2) + content


def grid_in(header: list[int]) -> tuple[int, int]:
    return int.from_bytes(header[:2]), int.from_bytes(header[2:])

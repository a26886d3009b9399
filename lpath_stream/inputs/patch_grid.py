"""Resizes a picture to a grid of patches in its own aspect ratio, held in a fixed number of bytes."""

import math

from PIL import Image

PATCH_SIDE = 24  # the flaw network sees all of these pixels, and the embedding a reduced copy
PLAIN_PATCH_SIDE = 14  # in a bundle without that network
GRID_BYTES = 4  # the rows and the columns, two bytes each, the high one first
# From 288 x 288 px. The embedding's cost is in step with the count.
USUAL_PATCHES, MOST_PATCHES = 144, 1400
LEAST_ZOOM = 0.5  # reducing further loses a defect of 10 px


def patches_for(area: float) -> int:
    """Returns the number of patches that suits pictures of `area` pixels."""
    return min(max(math.ceil(area * (LEAST_ZOOM / PATCH_SIDE) ** 2), USUAL_PATCHES), MOST_PATCHES)


def grid_for(width: int, height: int, patches: int) -> tuple[int, int]:
    """Returns the rows and columns of a grid with nearly `patches` patches, and never more."""
    stretch = max(width, height) / min(width, height)
    short = max(1, min(round(math.sqrt(patches / stretch)), math.isqrt(patches)))
    long = min(patches // short, round(short * stretch))
    return (short, long) if width >= height else (long, short)


def gridded(picture: Image.Image, patches: int, side: int) -> bytes:
    """Returns the size of the grid, followed by the resized picture in RGB, padded with zeros."""
    rows, columns = grid_for(*picture.size, patches)
    resized = picture.resize((columns * side, rows * side), Image.Resampling.BICUBIC, reducing_gap=3)
    content = resized.convert("RGB").tobytes().ljust(patches * side**2 * 3, b"\0")
    return rows.to_bytes(2) + columns.to_bytes(2) + content


def grid_in(header: list[int]) -> tuple[int, int]:
    return int.from_bytes(header[:2]), int.from_bytes(header[2:])

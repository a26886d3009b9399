"""Computes a frame descriptor: the 2 KB that the camera detector needs. It is logged, since replay has no images."""

import zlib

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from lpath_stream.inputs.formats.needs import Needs
from lpath_stream.inputs.resampling import Reduced, hamming, luma_of, resampled

HEIGHT, WIDTH = 36, 48
ROWS, COLUMNS = 6, 8  # of regions
TILES = 4  # a side; each tile has a checksum
STEPS_AN_OCTAVE = 16
DESCRIPTOR = np.dtype(
    [
        ("luma", np.uint8, (HEIGHT, WIDTH)),
        ("colour", np.uint8, (ROWS * COLUMNS, 3)),  # each region's mean
        ("detail", np.uint8, (3, ROWS * COLUMNS)),  # each region's log RMS Laplacian at 240, 120 and 48 px
        ("checksums", np.uint8, (TILES * TILES,)),  # 0 for a flat tile, which repeats on a live camera too
        ("side", np.uint8),  # a quarter of the longer side, up to LONGEST_SIDE
    ]
)
DESCRIPTOR_BYTES = DESCRIPTOR.itemsize
# Larger frames are reduced, by the decoder or here, so sizes above this say nothing about the camera.
LONGEST_SIDE = 480
DESCRIPTOR_NEEDS = Needs(256, LONGEST_SIDE)
_WORKING_SIZE = (5 * WIDTH, 5 * HEIGHT)
_FLAT_RANGE = 8


def descriptor_of(picture: Image.Image) -> NDArray[np.uint8]:
    """Returns the descriptor of a grey or RGB picture of any size and shape."""
    if (reduction := DESCRIPTOR_NEEDS.reduction(picture.size)) > 1:  # as a JPEG of it would have been
        picture = picture.reduce(reduction)
    reduced, extent = Reduced.of(picture.convert("L"), *(2 * side for side in _WORKING_SIZE))
    working = resampled(luma_of(reduced), extent, _WORKING_SIZE, hamming)
    grey = Image.frombuffer("L", _WORKING_SIZE, working, "raw", "L", 0, 1)
    scales = [working, luma_of(grey.reduce(2)), luma_of(grey.reduce(5))]
    colour = picture.resize((COLUMNS, ROWS), Image.Resampling.BOX, reducing_gap=8)
    descriptor = np.zeros(1, DESCRIPTOR)
    descriptor["luma"] = scales[-1]
    descriptor["colour"] = np.frombuffer(colour.tobytes(), np.uint8).reshape(ROWS * COLUMNS, -1)
    descriptor["detail"] = np.rint(STEPS_AN_OCTAVE / 2 * np.log2(1 + np.array([_energy(scale) for scale in scales])))
    descriptor["checksums"] = _checksums(scales[0])
    descriptor["side"] = min(max(picture.size), LONGEST_SIDE) // 4
    return descriptor.view(np.uint8)


def _energy(grey: NDArray[np.uint8]) -> NDArray[np.float32]:
    """Returns each region's mean squared Laplacian.

    It works on the flattened image, which is twice as fast in NumPy.
    """
    width = grey.shape[1]
    levels = grey.astype(np.int16).ravel()
    laplacian = np.zeros(grey.shape, np.float32)
    beside = levels[width - 1 : -width - 1] + levels[width + 1 : 1 - width]
    laplacian.ravel()[width:-width] = 4 * levels[width:-width] - levels[: -2 * width] - levels[2 * width :] - beside
    laplacian[:, :: width - 1] = 0
    rows = laplacian.reshape(ROWS, -1, width)
    sums: NDArray[np.float32] = np.einsum("ryx,ryx->rx", rows, rows).reshape(ROWS * COLUMNS, -1).sum(axis=1)
    sums /= grey.size // sums.size
    return sums


def _checksums(grey: NDArray[np.uint8]) -> list[int]:
    tiles = grey.reshape(TILES, grey.shape[0] // TILES, TILES, -1).swapaxes(1, 2).reshape(TILES * TILES, -1)
    is_flat = np.ptp(tiles, axis=1) < _FLAT_RANGE
    return [0 if flat else 1 + zlib.crc32(tile.tobytes()) % 255 for tile, flat in zip(tiles, is_flat, strict=True)]

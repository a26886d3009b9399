"""Derives a frame summary from a frame descriptor. A camera compares and remembers summaries.

A summary has edges in place of the descriptor's luma, because light changes them little.

Replay must agree to the bit on any machine. So throughout the package, whatever is summed is a whole number that its
type holds exactly, logarithms come from a table, and other floats see only +, -, *, / and square roots.
"""

from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from lpath_stream.inputs.descriptors import COLUMNS, DESCRIPTOR, HEIGHT, ROWS, WIDTH

Array: TypeAlias = NDArray[Any]
Summaries: TypeAlias = NDArray[np.void]  # of SUMMARY; a single one has no axes

REGIONS = ROWS * COLUMNS
REGION_OF = np.arange(REGIONS).reshape(ROWS, -1).repeat(HEIGHT // ROWS, 0).repeat(WIDTH // COLUMNS, 1).ravel()
COARSE = 2  # the last scale of `detail`
SUMMARY = np.dtype(
    [
        ("edges", np.int8, (HEIGHT * WIDTH,)),
        ("colour", DESCRIPTOR["colour"]),
        ("light", np.uint8, (REGIONS,)),  # each region's LOG luma
        ("detail", DESCRIPTOR["detail"]),
        ("side", np.uint8),
        ("peak", np.uint8),  # the luma of the brightest spots
        ("trough", np.uint8),  # the luma that the darkest 30% stays under
        ("is_in_new_light", bool),
        ("frame", "<i8"),
    ]
)
# A step is 1.4% of brightness. The offset keeps the noise of dark pixels from counting as contrast.
LOG = np.rint(72 * np.log1p(np.arange(256) / 10)).astype(np.int16)
_EDGE_LIMIT = 63  # so that the product of two edge maps is exact in float32
_EDGE_UNIT = 24
_CAPTION = 4  # rows at the top and the bottom, where a clock stays white on a black picture
_FAINT = 1.5  # LOG steps; weaker edges are not amplified


def _smoothing(size: int, taps: list[int]) -> Array:
    matrix = np.zeros((size, size))
    for offset, tap in enumerate(taps, -(len(taps) // 2)):
        matrix[np.arange(size), np.clip(np.arange(size) + offset, 0, size - 1)] += tap / sum(taps)
    return matrix


# The taps sum to powers of two, which keeps the products exact.
_NARROW, _WIDE = ((_smoothing(HEIGHT, taps), _smoothing(WIDTH, taps).T) for taps in ([1, 6, 1], [2, 4, 6, 8, 6, 4, 2]))


def summary_of(descriptor: Array, frame: int = 0) -> Summaries:
    parts = np.ascontiguousarray(descriptor).view(DESCRIPTOR)[0]
    summary = np.zeros((), SUMMARY)
    for name in ("colour", "detail", "side"):
        summary[name] = parts[name]
    luma = parts["luma"].ravel()
    ordered = np.sort(parts["luma"][_CAPTION:-_CAPTION], axis=None, kind="stable")
    summary["edges"] = _edges(LOG[parts["luma"]].astype(np.float64))
    summary["light"] = LOG[by_region(luma) * REGIONS // luma.size]
    summary["peak"] = ordered[-3]
    summary["trough"] = ordered[3 * ordered.size // 10]
    summary["frame"] = frame
    return summary


def luma_of(descriptor: Array) -> Array:
    return descriptor[: HEIGHT * WIDTH]


def checksums_of(descriptor: Array) -> Array:
    return np.array(np.ascontiguousarray(descriptor).view(DESCRIPTOR)["checksums"][0])


def joined(first: Summaries, second: Summaries) -> Summaries:
    # Through bytes, since NumPy joins records field by field, which is slow.
    return np.frombuffer(first.tobytes() + second.tobytes(), SUMMARY) if len(second) else first


def _edges(levels: Array) -> Array:
    band = _NARROW[0] @ levels @ _NARROW[1] - _WIDE[0] @ levels @ _WIDE[1]
    contrast = np.sqrt(_WIDE[0] @ np.rint(16 * band * band) @ _WIDE[1] / 16)
    return np.array(np.rint(_EDGE_UNIT * band / (contrast + _FAINT)).clip(-_EDGE_LIMIT, _EDGE_LIMIT).ravel())


def by_region(pixels: Array) -> Array:
    """Sums whole numbers over each region, from (..., HEIGHT * WIDTH) to (..., REGIONS)."""
    rows = pixels.reshape(-1, HEIGHT // ROWS, WIDTH).sum(axis=1, dtype=np.int32)
    return np.array(rows.reshape(*pixels.shape[:-1], REGIONS, -1).sum(axis=-1, dtype=np.int64))


def correlations(edges: Array, others: Array) -> Array:
    """Returns the correlation of each edge map in `edges` with each in `others`. Either may be a single map."""
    left, right = edges.astype(np.float32), others.astype(np.float32)
    left_energy, right_energy = (np.vecdot(side, side).astype(np.float64) for side in (left, right))
    return np.array((left @ right.T) / np.sqrt(np.multiply.outer(left_energy, right_energy) + 1))


def is_grey(colours: Array) -> Array:
    """Returns whether every region is grey, from (..., regions, 3) to (...)."""
    return np.array(np.abs(np.diff(colours.astype(np.int16))).max(axis=(-2, -1)) <= 1)


def upper_median(values: Array) -> Array:
    """Returns the upper median along the last axis, several times faster than NumPy's on arrays this small."""
    return np.array(np.sort(values)[..., values.shape[-1] // 2])

"""Chooses the black and white levels of an image whose values are not 8-bit."""

from collections.abc import Collection
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from lpath_stream.errors import ImageError
from lpath_stream.inputs.limits import BIT_DEPTHS

# A picture that was scaled by its bit depth has that under this key of its `info`.
DEPTH_KEY = "lpath_bit_depth"
# Cameras store their 10, 12 or 14 bits in the low end of 16. Unless `fit` saw the depth, more choices than these would
# brighten every dark image.
USUAL_DEPTHS = (12, 16)
# A range this narrow and far from black is sensor data, as from a thermal camera. As 16 bits it has under 16 greys.
NARROW_BAND = range(64, 4096)
ROUNDING_SLACK = 1e-3
# Fractions that peak between 1 and this are likelier normalised data than a nearly black 0-255 frame.
LEAST_BYTE_RANGE_PEAK = 16
# Bicubic and Lanczos resizing ring past black and white, but only at edges. These are shares of white.
MOST_OVERSHOOT, MOST_MEAN_OVERSHOOT = 0.5, 0.02
MOST_OVERSHOOT_OF_MEAN = 0.3  # values that are centred on zero have as much below it as above


class Levels(NamedTuple):
    black: float
    white: float
    depth: int | None = None  # where that is what gave them


class Rules(NamedTuple):
    """Holds the preprocessing settings that affect decoding."""

    bit_depth: int | None = None
    levels: Levels | None = None
    # `Preprocessing` describes these.
    applies_colour_profile: bool = True
    stretches_narrow_band: bool = True
    bit_depth_covers_small_integers: bool = True
    truncates_16_bit_with_alpha: bool = False


def levels_of(values: NDArray[Any], rules: Rules) -> Levels:
    if values.dtype.kind == "b":
        return Levels(0, 1)
    if values.dtype == np.uint8:
        return Levels(0, 255)
    low, high = _finite_range(values)
    if rules.levels:
        return rules.levels
    if values.dtype.kind == "f":
        if white := _white_of_floats(values, low, high):
            return Levels(0, white)
    elif low >= 0 and high < 2 ** BIT_DEPTHS[-1]:
        return _levels_of_integers(values, int(low), int(high), rules)
    raise ImageError(
        "ambiguous_range",
        f"{values.dtype} pixels from {low:g} to {high:g} don't tell which value is white; scale them to 0-1 or "
        "0-255, or fit on such images, if need be with --black-level and --white-level",
    )


def _finite_range(values: NDArray[Any]) -> tuple[float, float]:
    low, high = float(values.min()), float(values.max())
    if not np.isfinite([low, high]).all():
        raise ImageError("bad_array", "some pixels are NaN or infinite; look at the step that computed them")
    return low, high


def scaled(values: NDArray[Any], levels: Levels) -> NDArray[np.uint8]:
    if values.dtype == np.uint8:
        return values
    # A narrow range that is far from zero needs all its digits until black has been taken off.
    work = values.astype(np.result_type(values, np.float32) if levels.black else np.float32, order="C")
    if levels.black:
        work -= levels.black
    with np.errstate(over="ignore"):
        work *= np.float32(255 / (levels.white - levels.black))  # in place, as a large photo takes a gigabyte
    return np.rint(work, out=work).clip(0, 255, out=work).astype(np.uint8)


def _levels_of_integers(values: NDArray[Any], low: int, high: int, rules: Rules) -> Levels:
    is_16_bit = (values.dtype.kind, values.dtype.itemsize) == ("u", 2)
    if not is_16_bit and high <= 255 and (rules.bit_depth is None or not rules.bit_depth_covers_small_integers):
        return Levels(0, 255)
    is_narrow_band = high - low in NARROW_BAND and low >= NARROW_BAND.stop
    if is_narrow_band and rules.bit_depth is None and rules.stretches_narrow_band:
        return Levels(low, high)
    choices: Collection[int] = USUAL_DEPTHS if rules.bit_depth is None else BIT_DEPTHS
    needed = max(high.bit_length(), rules.bit_depth or 0)
    depth = needed if needed == rules.bit_depth else next(depth for depth in choices if depth >= needed)
    return Levels(0, 2**depth - 1, depth)


def _white_of_floats(values: NDArray[Any], low: float, high: float) -> int | None:
    if low >= -ROUNDING_SLACK and high <= 255 + ROUNDING_SLACK:
        if high <= 1 + ROUNDING_SLACK:
            return 1
        if high >= LEAST_BYTE_RANGE_PEAK or (values == np.rint(values)).all():
            return 255
    white = 255 if high >= LEAST_BYTE_RANGE_PEAK else 1
    if low < -MOST_OVERSHOOT * white or high > (1 + MOST_OVERSHOOT) * white:
        return None
    inside = values.clip(0, white)
    overshoot = np.abs(values - inside).mean(dtype=np.float64)
    mean = inside.mean(dtype=np.float64)
    return white if overshoot <= min(MOST_MEAN_OVERSHOOT * white, MOST_OVERSHOOT_OF_MEAN * mean) else None

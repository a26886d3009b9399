"""Learns which values are black and white, for measurements that no usual scale suits."""

import math
import os
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import reduce
from itertools import chain, islice
from typing import Any, NamedTuple, TypeGuard

import numpy as np
from numpy.typing import NDArray
from PIL import Image
from tqdm import tqdm

from lpath_stream.common.loggers import get_logger
from lpath_stream.errors import ImageError, UsageError
from lpath_stream.inputs.decode import load
from lpath_stream.inputs.formats.needs import Needs
from lpath_stream.inputs.formats.pictures import Samples, Stored
from lpath_stream.inputs.levels import Levels, Rules, levels_of
from lpath_stream.inputs.limits import BIT_DEPTHS
from lpath_stream.inputs.sources.reading import Item
from lpath_stream.model.fitting.settings import FitSettings

log = get_logger(__name__)

# The first images are held, since a source may be readable only once. A few of 8 bits are enough to end the survey.
FIRST_IMAGES, FIRST_BYTES, FIRST_PLAIN_IMAGES = 200, 2**28, 8
REDUCED_SIDE = 32  # a JPEG has 8 bits, at whatever size it is decoded
NARROW_SHARE = 1 / 4  # of the usual scale
OUTLIER_SHARE, LEAST_WITH_OUTLIERS = 0.02, 20  # of the images; these are ignored, and later clipped or refused
SAMPLED_VALUES = 1000


class _Range(NamedTuple):
    low: float
    high: float
    usual: Levels | None  # None where the image doesn't tell
    loses_detail: bool  # when it is scaled by those levels


def settle_levels(
    settings: FitSettings, items: Iterator[Item], read_again: Callable[[], Iterator[Item]] | None
) -> tuple[FitSettings, Iterator[Item]]:
    """Returns the settings with both levels or neither, and an iterator that still has all the items."""
    black, white = settings.black_level, settings.white_level
    is_asked = black is not None or white is not None
    if settings.bit_depth:
        if is_asked:
            raise UsageError("The setting bit_depth says which values are black and white, too. Leave one kind out.")
        return settings, items
    first, ranges = _first_images(items, FIRST_IMAGES if is_asked else FIRST_PLAIN_IMAGES)
    if is_asked and not ranges:
        raise UsageError(
            "The black and white levels would have no effect: the first images have 8 bits or can't be read."
        )
    if not (is_asked or _need_levels(ranges)):
        return settings, chain(first, items)
    if black is not None and white is not None:
        items = chain(first, items)
    elif read_again is None:
        items = _with_a_warning(first, items)
    else:
        rest = tqdm(items, "finding black and white", unit=" images", leave=False, disable=None, delay=1)
        ranges += filter(None, (_range_of(_loaded(item)) for item in rest))
        items = read_again()
        if not (is_asked or _need_levels(ranges)):
            return settings, items
    lows, highs = np.array([(found.low, found.high) for found in ranges]).T
    low, high = _without_outliers(np.append(lows, highs), *_trimmed_range(lows, highs))
    black = low if black is None else black
    white = high if white is None else white
    if not black < white:
        raise UsageError(f"The black level, {black:g}, must be below the white level, {white:g}. Give both.")
    log.info("Scaling the images that are not of 8 bits", black_level=black, white_level=white)
    return replace(settings, black_level=black, white_level=white), items


def _first_images(items: Iterator[Item], most_plain: int) -> tuple[list[Item], list[_Range]]:
    ranges: list[_Range] = []
    first, held_bytes, plain = [], 0, 0
    for item in items:
        stored = _loaded(item)
        ranges += filter(None, [_range_of(stored)])
        if stored is not None and not _is_measurement(stored):
            plain += 1
        if stored is not None and not isinstance(item.content, bytes | str | os.PathLike):
            # The caller may close its image, or fill its array with the next frame.
            item = Item(
                item.id, replace(stored, values=stored.values.copy()) if isinstance(stored, Samples) else stored
            )
        first.append(item)
        held_bytes += _size_of(item.content)
        if len(first) == FIRST_IMAGES or held_bytes > FIRST_BYTES or (plain >= most_plain and not ranges):
            break
    return first, ranges


def _with_a_warning(first: list[Item], rest: Iterator[Item]) -> Iterator[Item]:
    yield from first
    for item in islice(rest, 1):
        log.warning(
            f"These images can be read only once, so black and white are those of the first {len(first)}. "
            "If later ones are darker or brighter, give black_level and white_level."
        )
        yield item
    yield from rest


def _loaded(item: Item) -> Stored | None:
    """Loads the image, or returns None if that fails. The failure is reported when the image is read for the fit."""
    try:
        return load(item.image(), Needs(REDUCED_SIDE))
    except ImageError:
        return None


def _size_of(content: object) -> int:
    if isinstance(content, Image.Image):
        return 4 * content.width * content.height
    if isinstance(content, Samples):
        return content.values.nbytes
    return len(content) if isinstance(content, bytes) else 0


def _is_measurement(stored: Stored | None) -> TypeGuard[Samples]:
    return isinstance(stored, Samples) and stored.values.dtype not in (np.uint8, np.bool_)


def _range_of(stored: Stored | None) -> _Range | None:
    if not _is_measurement(stored):
        return None
    values = stored.colours
    low, high = float(values.min()), float(values.max())
    if not (np.isfinite([low, high]).all() and low < high):  # a blank frame says nothing of the scale
        return None
    try:
        usual = levels_of(stored.values, Rules(stored.depth or BIT_DEPTHS[0]))
    except ImageError:
        usual = None
    if min(values.shape[:2]) > 1:  # a dead or hot pixel, or a line of them, fills no square of four
        corners = (values[:-1, :-1], values[:-1, 1:], values[1:, :-1], values[1:, 1:])
        solid = float(reduce(np.maximum, corners).min()), float(reduce(np.minimum, corners).max())
        if solid[0] < solid[1]:
            low, high = _without_outliers(values, *solid)
    greys = values.flat[:: 1 + values.size // SAMPLED_VALUES].astype(float) * 255 / (usual.white if usual else 255)
    return _Range(low, high, usual, not np.allclose(greys, np.rint(greys), rtol=0, atol=0.01))


def _without_outliers(values: NDArray[Any], low: float, high: float) -> tuple[float, float]:
    """Returns the range of the values, ignoring those that lie further outside `low` to `high` than its width."""
    near = values[(values >= np.float64(2 * low - high)) & (values <= np.float64(2 * high - low))]
    return float(near.min()), float(near.max())


def _trimmed_range(lows: NDArray[np.float64], highs: NDArray[np.float64]) -> tuple[float, float]:
    outliers = _outliers_among(len(lows))
    return float(np.sort(lows)[outliers]), float(np.sort(highs)[-1 - outliers])


def _outliers_among(count: int) -> int:
    return math.ceil(OUTLIER_SHARE * count) if count >= LEAST_WITH_OUTLIERS else 0


def _need_levels(ranges: list[_Range]) -> bool:
    """Returns whether the usual scales refuse the images, or would compress them into a few grey levels."""
    usual = [(found, found.usual) for found in ranges if found.usual]
    if len(ranges) - len(usual) > _outliers_among(len(ranges)):
        return True
    if not any(found.loses_detail for found, _ in usual):
        return False
    deepest = max((levels.white for _, levels in usual if levels.depth), default=0)  # one depth serves them all
    shares = [np.divide((found.low, found.high), deepest if levels.depth else levels.white) for found, levels in usual]
    lows, highs = np.array(shares).T
    low, high = _without_outliers(np.append(lows, highs), *_trimmed_range(lows, highs))
    return high - low < NARROW_SHARE

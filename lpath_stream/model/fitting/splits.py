"""Which images train, validate and calibrate, and what false-alarm rate that many can keep."""

import math
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from lpath_stream.errors import UsageError
from lpath_stream.model.fitting.scenes import BETWEEN_SCENES
from lpath_stream.model.fitting.similarity import Indices
from lpath_stream.scoring.calibration import images_needed, lowest_rate

DEFAULT_RATE = 0.01
LEAST_IMAGES, LEAST_SCENES = 40, 20
CALIBRATION_SHARE = 0.2
VALIDATION_SHARE, LEAST_VALIDATION, MAX_VALIDATION = 0.1, 8, 5_000
FOLDS = 5
RECURRING_SHARE, RECURRING_TIMES_MEDIAN = 0.02, 10


@dataclass(frozen=True)
class Limits:
    calibration: int = 20_000
    reference: int = 50_000


@dataclass(frozen=True)
class Splits:
    train: Indices
    validation: Indices
    calibration: Indices  # one image of each scene that is held out
    held_out: Indices  # all the images of those scenes
    reference: Indices  # the images that the detectors are fitted on
    folds: Indices  # of the reference images


def choose_rate(scenes: int, images: int, asked: float | None) -> float:
    """Where the calibration images are held out."""
    short = _images_short(scenes, images, images_needed(asked or DEFAULT_RATE))
    return _rate_kept(scenes, images, asked, _most_calibrating(scenes, images), short, one_in=2)


def cross_rate(scene_of: Indices, asked: float | None) -> float:
    """Where every scene calibrates, but for those that recur."""
    sizes = np.bincount(scene_of[scene_of != BETWEEN_SCENES])
    scenes, images = len(sizes), len(scene_of)
    calibrating = scenes - int(recurring(sizes).sum()) if scenes else 0
    short = max(images_needed(asked or DEFAULT_RATE) - calibrating, LEAST_IMAGES - images, LEAST_SCENES - scenes)
    return _rate_kept(scenes, images, asked, calibrating, short, one_in=1)


def _rate_kept(scenes: int, images: int, asked: float | None, calibrating: int, short: int, one_in: int) -> float:
    """One image in `one_in` may calibrate, and `short` more would keep the rate that is asked for."""
    enough_to_fit = images >= LEAST_IMAGES and scenes >= LEAST_SCENES
    if enough_to_fit and (asked is None or calibrating >= images_needed(asked)):
        return asked or max(DEFAULT_RATE, lowest_rate(calibrating))
    enough = one_in * images_needed(asked or DEFAULT_RATE)
    if asked is None:
        what, needed = "Fitting", LEAST_IMAGES
        cure = f"Add images; {enough} are enough for a false-alarm rate of {DEFAULT_RATE:g}"
    else:
        what, needed = f"A false-alarm rate of {asked:g}", max(LEAST_IMAGES, enough)
        higher = f", or ask for a rate of {lowest_rate(calibrating):g} or more" if enough_to_fit else ""
        cure = f"Add {short} more{higher}"
    raise UsageError(
        f"{what} needs at least {needed} distinct images, and found {scenes}. {cure}.{about_scenes(scenes, images)}"
    )


def _images_short(scenes: int, images: int, calibrating: int) -> int:
    least_scenes = max(LEAST_SCENES, math.ceil(calibrating * 3 / 2), calibrating + LEAST_SCENES // 2)
    return max(max(LEAST_IMAGES, 2 * calibrating) - images, least_scenes - scenes)


def _most_calibrating(scenes: int, images: int) -> int:
    """Half of the images. A few near copies among them should not change the rate, so it may be more of the scenes."""
    return min(images // 2, scenes * 2 // 3, scenes - LEAST_SCENES // 2)


def about_scenes(scenes: int, images: int) -> str:
    """A sentence to append, or nothing when each image is a scene of its own."""
    if scenes == images:
        return ""
    return (
        f" Near copies and neighbouring video frames count as one, so these {images} images count as {scenes}. "
        "If the stream will keep showing these same scenes, as fixed cameras do, give --independent "
        "(independent=True in Python)."
    )


def split(scene_of: Indices, rate: float, seed: int, limits: Limits) -> Splits:
    """Whole scenes go to one split each."""
    count = int(scene_of.max()) + 1
    # Only multiples of 1 / rate, less one, flag at the full rate; any other count flags less often.
    wanted = min(count * CALIBRATION_SHARE, limits.calibration)
    multiples = max(1, int((wanted + 1) * rate))
    calibrating = min(images_needed(rate / multiples), _most_calibrating(count, len(scene_of)))
    rest = count - calibrating
    validating = min(int(np.clip(rest * VALIDATION_SHARE, LEAST_VALIDATION, MAX_VALIDATION)), int(rest * 0.4))

    rng = np.random.default_rng(seed)
    images = rng.permutation(np.flatnonzero(scene_of != BETWEEN_SCENES))
    ranks = _ranks(np.bincount(scene_of[images]), rng)[scene_of[images]]
    held_out, fitted_on = ranks < calibrating, ranks >= calibrating
    validates = fitted_on & (ranks < calibrating + validating)
    one_a_scene = np.unique(ranks[held_out], return_index=True)[1]
    return Splits(
        train=images[fitted_on & ~validates],
        validation=images[validates][:MAX_VALIDATION],
        calibration=images[held_out][one_a_scene],
        held_out=images[held_out],
        reference=images[fitted_on][: limits.reference],
        folds=ranks[fitted_on][: limits.reference] % FOLDS,
    )


def _ranks(sizes: Indices, rng: np.random.Generator) -> Indices:
    """A scene that recurs, such as an empty conveyor, comes last. Held out, it would set off alerts all day."""
    return np.argsort(np.argsort(rng.permutation(len(sizes)) + len(sizes) * recurring(sizes)))


def recurring(sizes: Indices) -> NDArray[np.bool_]:
    return np.asarray(sizes > max(RECURRING_SHARE * sizes.sum(), RECURRING_TIMES_MEDIAN * np.median(sizes)))

"""Decides which false-alarm rate a set of images can support, and tells the user what is missing if it is too small."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from lpath_stream.common.loggers import get_logger
from lpath_stream.errors import TooFewImagesError
from lpath_stream.model.fitting.scenes import BETWEEN_SCENES, recurring
from lpath_stream.model.fitting.similarity import Indices
from lpath_stream.scoring.calibration import images_needed, lowest_rate

log = get_logger(__name__)

DEFAULT_RATE = 0.01
LEAST_IMAGES = 40  # fewer are too few to group into scenes, or to calibrate by ranks
LEAST_SCENES = 20
LEAST_SCENES_TO_EXTRAPOLATE = 8


@dataclass(frozen=True)
class CalibrationBudget:
    """Says how much of a set a strategy can calibrate on."""

    scenes: int
    images: int
    calibrating: int  # the most scenes that can calibrate
    missing: int  # how many more images the requested rate needs
    images_per_calibrating: int  # 2 if at most half of the images may calibrate

    def rate(self, asked: float | None) -> float:
        """Returns the rate that was asked for, or else the nearest to the default that the set supports."""
        enough_to_fit = self.images >= LEAST_IMAGES and self.scenes >= LEAST_SCENES
        if enough_to_fit and (asked is None or self.calibrating >= images_needed(asked)):
            return asked or max(DEFAULT_RATE, lowest_rate(self.calibrating))
        enough = self.images_for(asked or DEFAULT_RATE)
        if asked is None:
            what, needed = "Fitting", LEAST_IMAGES
            remedy = f"Add images; {enough} are enough for a false-alarm rate of {DEFAULT_RATE:g}"
        else:
            what, needed = f"A false-alarm rate of {asked:g}", max(LEAST_IMAGES, enough)
            remedy = f"Add {self.missing} more"
            if enough_to_fit:
                remedy += f", or ask for a rate of {lowest_rate(self.calibrating):g} or more"
        raise TooFewImagesError(
            f"{what} needs at least {needed} distinct images, and found {self.scenes}. "
            f"{remedy}.{about_scenes(self.scenes, self.images)}"
        )

    def images_for(self, rate: float) -> int:
        return self.images_per_calibrating * images_needed(rate)


def cross_fitted_budget(scene_of: Indices, asked: float | None) -> CalibrationBudget:
    sizes = np.bincount(scene_of[scene_of != BETWEEN_SCENES])
    scenes, images = len(sizes), len(scene_of)
    calibrating = scenes - int(recurring(sizes).sum()) if scenes else 0
    missing = max(images_needed(asked or DEFAULT_RATE) - calibrating, LEAST_IMAGES - images, LEAST_SCENES - scenes)
    return CalibrationBudget(scenes, images, calibrating, missing, images_per_calibrating=1)


def rate_with_advice(budget: CalibrationBudget, asked: float | None, advice: Callable[[], str] = str) -> float:
    """Returns the budget's rate, with a warning if it is not the default. A refusal ends with the `advice`."""
    try:
        rate = budget.rate(asked)
    except TooFewImagesError as error:
        raise TooFewImagesError(f"{error}{advice()}") from None
    if asked is None and rate != DEFAULT_RATE:
        log.warning(
            f"These images can't keep a false-alarm rate of 1%, which needs {budget.images_for(DEFAULT_RATE)}. "
            f"Using the nearest that they can keep: {rate:.2%}.{about_scenes(budget.scenes, budget.images)}"
        )
    return rate


def about_scenes(scenes: int, images: int) -> str:
    """Returns a sentence to append to a message, or nothing when each image is a scene of its own."""
    if scenes == images:
        return ""
    return (
        f" Near copies and neighbouring video frames count as one, so these {images} images count as {scenes}. "
        "If the stream will keep showing these same scenes, as fixed cameras do, give --independent "
        "(independent=True in Python)."
    )

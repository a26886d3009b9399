"""Decides which false-alarm rate a set of images can support, and tells the user what is missing if it is too small."""

from dataclasses import dataclass

from lpath_stream.common.loggers import get_logger
from lpath_stream.errors import UsageError
from lpath_stream.model.fitting.plan import DEFAULT_RATE
from lpath_stream.model.fitting.training_set import LEAST_IMAGES, TrainingSet
from lpath_stream.scoring.calibration import images_needed, lowest_rate

log = get_logger(__name__)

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
        raise UsageError(
            f"{what} needs at least {needed} distinct images, and found {self.scenes}. "
            f"{remedy}.{about_scenes(self.scenes, self.images)}"
        )

    def images_for(self, rate: float) -> int:
        return self.images_per_calibrating * images_needed(rate)


def rate_with_advice(budget: CalibrationBudget, asked: float | None, images: TrainingSet) -> float:
    """Returns the budget's rate, with a warning if it is not the default. A refusal names the profiles to try."""
    try:
        rate = budget.rate(asked)
    except UsageError as error:
        advice = ""
        if images.is_fixed_camera:
            advice += " These images look like a fixed camera's: try --profile camera."
        if images.scenes >= LEAST_SCENES_TO_EXTRAPOLATE:
            advice += f" The profiles inspection and semantic fit from {LEAST_SCENES_TO_EXTRAPOLATE} images."
        raise UsageError(f"{error}{advice}") from None
    if asked is None and rate != DEFAULT_RATE:
        log.warning(
            f"These images can't keep a false-alarm rate of 1%, which needs {budget.images_for(DEFAULT_RATE)}. "
            f"Using the nearest that they can keep: {rate:.2%}.{about_scenes(images.scenes, len(images))}"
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

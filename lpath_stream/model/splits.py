"""Which images train, validate and calibrate, and what false-alarm rate that many can keep."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from lpath_stream.errors import UsageError
from lpath_stream.scoring.calibration import images_needed, lowest_rate

DEFAULT_RATE = 0.01
LEAST_IMAGES = 40
CALIBRATION_SHARE, MAX_CALIBRATION = 0.2, 20_000
VALIDATION_SHARE, LEAST_VALIDATION, MAX_VALIDATION = 0.1, 8, 5_000
MAX_REFERENCE = 50_000


@dataclass(frozen=True)
class Splits:
    train: NDArray[np.int64]
    validation: NDArray[np.int64]
    calibration: NDArray[np.int64]

    @property
    def reference(self) -> NDArray[np.int64]:
        """The images that the detectors are fitted on."""
        return np.concatenate([self.validation, self.train])[:MAX_REFERENCE]


def choose_rate(count: int, asked: float | None) -> float:
    """Calibration may take half of the images at most."""
    needed = LEAST_IMAGES if asked is None else max(LEAST_IMAGES, 2 * images_needed(asked))
    if count >= needed:
        return asked or max(DEFAULT_RATE, lowest_rate(count // 2))
    if asked is None:
        raise UsageError(
            f"Fitting needs at least {needed} distinct images, and found {count}. Add images; "
            f"{2 * images_needed(DEFAULT_RATE)} are enough for a false-alarm rate of {DEFAULT_RATE:g}."
        )
    higher = f", or ask for a rate of {lowest_rate(count // 2):g} or more" if count >= LEAST_IMAGES else ""
    raise UsageError(
        f"A false-alarm rate of {asked:g} needs at least {needed} distinct images, and found {count}. "
        f"Add {needed - count} more{higher}."
    )


def split(count: int, rate: float, seed: int) -> Splits:
    # Only multiples of 1 / rate, less one, flag at the full rate; any other count flags less often.
    wanted = min(count * CALIBRATION_SHARE, MAX_CALIBRATION)
    multiples = max(1, int((wanted + 1) * rate))
    calibration = min(images_needed(rate / multiples), count // 2)
    validation = int(np.clip((count - calibration) * VALIDATION_SHARE, LEAST_VALIDATION, MAX_VALIDATION))
    order = np.random.default_rng(seed).permutation(count)
    held_out, checked, trained = np.split(order, [calibration, calibration + validation])
    return Splits(trained, checked, held_out)

"""Assigns a set's images to training, validation, reference and calibration."""

from dataclasses import dataclass

import numpy as np

from lpath_stream.errors import TooFewImagesError
from lpath_stream.model.fitting.rates import LEAST_SCENES_TO_EXTRAPOLATE, about_scenes
from lpath_stream.model.fitting.scenes import BETWEEN_SCENES, recurring
from lpath_stream.model.fitting.similarity import Indices
from lpath_stream.scoring.calibration import images_needed

FOLDS = 10
# The VAE is trained only once, so its views are fitted and calibrated on scenes that are held out from it.
KEPT_FROM_VAE, LEAST_KEPT_FROM_VAE = 0.25, 4
MOST_PATCHES = 300_000  # the vectors of all the reference images are in memory at once
# The effective sample size of rows that other folds' models gave. The drift test then ignores a shift of about one
# standard deviation.
CROSS_FITTED_SAMPLE_SIZE = 30


@dataclass(frozen=True)
class Splits:
    train: Indices
    validation: Indices
    calibration: Indices  # one image of each scene that calibrates
    held_out: Indices  # the images that synthetic faults are tried on; the VAE is not trained on them
    reference: Indices  # the images that the detectors are fitted on
    folds: Indices  # the fold of each reference image


def cross_split(scene_of: Indices, rate: float, seed: int, patches: int, most_images: int) -> Splits:
    """Calibrates on one image of each scene, and goes beyond the reference images only as far as the rate needs."""
    images = np.random.default_rng(seed).permutation(np.flatnonzero(scene_of != BETWEEN_SCENES))
    sizes = np.bincount(scene_of[images])
    if (missing := LEAST_SCENES_TO_EXTRAPOLATE - len(sizes)) > 0:
        raise TooFewImagesError(
            f"Fitting needs at least {LEAST_SCENES_TO_EXTRAPOLATE} distinct images, and found {len(sizes)}. "
            f"Add {missing} more.{about_scenes(len(sizes), len(scene_of))}"
        )
    first_of_scene = np.unique(scene_of[images], return_index=True)[1]
    recurs = recurring(sizes)
    # A recurring scene is always fitted on. Scored against the others, it would look like a defect.
    always_fitted = images[first_of_scene[recurs]]
    one_per_scene = np.random.default_rng(seed).permutation(images[first_of_scene[~recurs]])

    most = min(most_images, MOST_PATCHES // max(patches, 1))
    reference = np.concatenate([always_fitted, one_per_scene, np.delete(images, first_of_scene)])[:most]
    calibration = one_per_scene[: max(most - len(always_fitted), images_needed(rate))]
    validation = calibration[: max(LEAST_KEPT_FROM_VAE, int(KEPT_FROM_VAE * len(calibration)))]
    kept_from_vae = np.isin(scene_of[images], scene_of[validation])
    ranks = np.argsort(scene_of[np.concatenate([always_fitted, one_per_scene])])
    return Splits(
        train=images[~kept_from_vae],
        validation=validation,
        calibration=calibration,
        held_out=validation,
        reference=reference,
        folds=ranks[scene_of[reference]] % FOLDS,
    )

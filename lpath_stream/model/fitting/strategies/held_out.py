"""Calibrates on scenes that are held out from both the VAE and the detectors (split conformal prediction)."""

import math

import numpy as np

from lpath_stream.common.loggers import get_logger
from lpath_stream.features.engines.torch_engine import TorchEngine
from lpath_stream.features.group import wording
from lpath_stream.features.reference import fit_reference, measure_reference
from lpath_stream.model.fitting.fault_trial import judge_by_scorer
from lpath_stream.model.fitting.plan import Plan
from lpath_stream.model.fitting.rates import (
    DEFAULT_RATE,
    LEAST_IMAGES,
    LEAST_SCENES,
    CalibrationBudget,
    rate_with_advice,
)
from lpath_stream.model.fitting.scenes import BETWEEN_SCENES, recurring
from lpath_stream.model.fitting.similarity import Indices
from lpath_stream.model.fitting.splits import Splits
from lpath_stream.model.fitting.strategies.protocol import Calibrated, Networks, check_finite
from lpath_stream.model.fitting.training_set import TrainingSet
from lpath_stream.scoring.calibration import images_needed
from lpath_stream.scoring.scorer_fitting import Reference, fit_scorer, list_misfits

log = get_logger(__name__)

CALIBRATION_SHARE, MAX_CALIBRATION = 0.2, 20_000
VALIDATION_SHARE, LEAST_VALIDATION, MAX_VALIDATION = 0.1, 8, 5_000
MAX_REFERENCE = 50_000
FOLDS = 5


class HeldOutStrategy:
    def choose_rate(self, plan: Plan, images: TrainingSet) -> float:
        asked = plan.settings.false_alarm_rate
        return rate_with_advice(held_out_budget(images.scenes, len(images), asked), asked, images.other_profiles)

    def split(self, plan: Plan, images: TrainingSet, rate: float) -> Splits:
        return held_out_split(images.scene_of, rate, plan.settings.seed)

    def calibrate(self, plan: Plan, images: TrainingSet, splits: Splits, networks: Networks, rate: float) -> Calibrated:
        log.info("Calibrating", reference=len(splits.reference), calibration=len(splits.calibration))
        store, features = images.store, networks.features
        unfitted = TorchEngine(store.preprocessing, features, networks.weights, networks.device)
        measured = measure_reference(unfitted, store.batches(splits.reference, "statistics"), len(splits.reference))
        distances, reference = fit_reference(features, measured, splits.folds)

        weights = networks.weights | distances
        engine = TorchEngine(store.preprocessing, features, weights, networks.device)
        held_out = np.concatenate([engine.rows(batch) for batch in store.batches(splits.calibration, "calibrating")])
        rows = np.concatenate([reference, held_out])
        check_finite(rows)
        scorer, reference_scores = fit_scorer(
            wording(features), plan.views(features), Reference(reference, splits.folds), held_out
        )

        ids = [store.ids[index] for index in (*splits.reference, *splits.calibration)]
        return Calibrated(
            weights=weights,
            engine=engine,
            scorer=scorer,
            fault_judge=judge_by_scorer(engine, scorer, rate),
            misfits=list_misfits(scorer, ids, rows, np.append(reference_scores, scorer.scores(held_out))),
            calibration_only_images=len(splits.calibration),
        )


def held_out_budget(scenes: int, images: int, asked: float | None) -> CalibrationBudget:
    needed = images_needed(asked or DEFAULT_RATE)
    least_scenes = max(LEAST_SCENES, math.ceil(needed * 3 / 2), needed + LEAST_SCENES // 2)
    missing = max(max(LEAST_IMAGES, 2 * needed) - images, least_scenes - scenes)
    return CalibrationBudget(scenes, images, _most_calibrating(scenes, images), missing, images_per_calibrating=2)


def held_out_split(scene_of: Indices, rate: float, seed: int) -> Splits:
    """Splits the images so that each scene goes whole to one split."""
    count = int(scene_of.max()) + 1
    # Only multiples of 1 / rate, less one, flag at the full rate; any other count flags less often.
    wanted = min(count * CALIBRATION_SHARE, MAX_CALIBRATION)
    multiples = max(1, int((wanted + 1) * rate))
    calibrating = min(images_needed(rate / multiples), _most_calibrating(count, len(scene_of)))
    rest = count - calibrating
    validating = min(int(np.clip(rest * VALIDATION_SHARE, LEAST_VALIDATION, MAX_VALIDATION)), int(rest * 0.4))

    rng = np.random.default_rng(seed)
    images = rng.permutation(np.flatnonzero(scene_of != BETWEEN_SCENES))
    ranks = _random_ranks(np.bincount(scene_of[images]), rng)[scene_of[images]]
    held_out, fitted_on = ranks < calibrating, ranks >= calibrating
    validates = fitted_on & (ranks < calibrating + validating)
    one_per_scene = np.unique(ranks[held_out], return_index=True)[1]
    return Splits(
        train=images[fitted_on & ~validates],
        validation=images[validates][:MAX_VALIDATION],
        calibration=images[held_out][one_per_scene],
        held_out=images[held_out],
        reference=images[fitted_on][:MAX_REFERENCE],
        folds=ranks[fitted_on][:MAX_REFERENCE] % FOLDS,
    )


def _most_calibrating(scenes: int, images: int) -> int:
    """Returns how many scenes may calibrate: half as many as there are images.

    That may be over half of the scenes, so that a few near copies don't change the rate.
    """
    return min(images // 2, scenes * 2 // 3, scenes - LEAST_SCENES // 2)


def _random_ranks(sizes: Indices, rng: np.random.Generator) -> Indices:
    """Ranks the scenes at random, with the recurring ones last. Held out, those would set off alerts all day."""
    keys = rng.permutation(len(sizes))
    keys[recurring(sizes)] += len(sizes)
    return np.argsort(np.argsort(keys))

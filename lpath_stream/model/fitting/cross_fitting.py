"""Every image both fits the views and calibrates them. The few that are plainly not normal are left out."""

from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from lpath_stream.common.loggers import get_logger
from lpath_stream.errors import LPathError, UsageError
from lpath_stream.features.config import FeatureConfig
from lpath_stream.features.contrast import Learnt
from lpath_stream.features.corruptions.copies import Copier
from lpath_stream.features.engines.torch_engine import TorchEngine
from lpath_stream.features.group import blank_limits, distances_of, group_named, wording
from lpath_stream.features.reference import fit_reference, measure_examples, measure_reference
from lpath_stream.features.weights import Weights
from lpath_stream.model.fitting.misfits import list_misfits
from lpath_stream.model.fitting.pixel_store import PixelStore
from lpath_stream.model.fitting.plan import Plan
from lpath_stream.model.fitting.scenes import BETWEEN_SCENES
from lpath_stream.model.fitting.similarity import Indices
from lpath_stream.model.fitting.splits import Splits, about_scenes, recurring
from lpath_stream.scoring.calibration import images_needed
from lpath_stream.scoring.cross_fitting import CrossRows, cross_fit_scorer, find_suspects
from lpath_stream.scoring.rows import Floats
from lpath_stream.scoring.scorer import Scorer

log = get_logger(__name__)

LEAST_SCENES, FOLDS = 8, 10
# The VAE is trained once, so its views are fitted and calibrated on scenes that are kept from it.
KEPT_FROM_VAE, LEAST_KEPT_FROM_VAE = 0.25, 4
# All the vectors of the reference images are in memory at once, and a large embedding is slow.
MOST_IMAGES, MOST_SLOW_IMAGES, MOST_PATCHES = 10_000, 2000, 300_000
WORTH_FROM_OTHER_MODELS = 30  # images; the drift test then ignores a shift of about one standard deviation


class Calibrated(NamedTuple):
    weights: Weights
    engine: TorchEngine
    scorer: Scorer
    misfits: list[dict[str, Any]]
    cross_fitted: dict[str, Any] | None = None  # how many images were `fitted` and `calibrated` on, and the `suspects`


def cross_split(scene_of: Indices, rate: float, seed: int, patches: int, is_slow: bool) -> Splits:
    """`calibration` is one image of each scene, and reaches past `reference` only as far as the rate needs."""
    images = np.random.default_rng(seed).permutation(np.flatnonzero(scene_of != BETWEEN_SCENES))
    sizes = np.bincount(scene_of[images])
    if len(sizes) < LEAST_SCENES:
        raise UsageError(
            f"Fitting needs at least {LEAST_SCENES} distinct images, and found {len(sizes)}. "
            f"Add {LEAST_SCENES - len(sizes)} more.{about_scenes(len(sizes), len(scene_of))}"
        )
    # A scene that recurs is always fitted on. Judged by the others, it would look like a defect.
    firsts, recurs = np.unique(scene_of[images], return_index=True)[1], recurring(sizes)
    always, one_a_scene = images[firsts[recurs]], np.random.default_rng(seed).permutation(images[firsts[~recurs]])
    most = min(MOST_SLOW_IMAGES if is_slow else MOST_IMAGES, MOST_PATCHES // max(patches, 1))
    reference = np.concatenate([always, one_a_scene, np.delete(images, firsts)])[:most]
    calibration = one_a_scene[: max(most - len(always), images_needed(rate))]
    validation = calibration[: max(LEAST_KEPT_FROM_VAE, int(KEPT_FROM_VAE * len(calibration)))]
    kept_from_vae = np.isin(scene_of[images], scene_of[validation])
    ranks = np.argsort(scene_of[np.concatenate([always, one_a_scene])])
    return Splits(
        images[~kept_from_vae], validation, calibration, validation, reference, ranks[scene_of[reference]] % FOLDS
    )


def cross_calibrate(
    plan: Plan,
    features: FeatureConfig,
    weights: Weights,
    store: PixelStore,
    splits: Splits,
    device: str,
    scene_of: Indices,
) -> Calibrated:
    log.info("Taking the statistics of each image", images=len(splits.reference))
    unfitted = TorchEngine(store.preprocessing, features, weights, device)
    measured = measure_reference(unfitted, store.batches(splits.reference, "statistics"), len(splits.reference))
    words, views = wording(features), plan.views(features)

    copier = Copier(store.preprocessing, store.originals.savers(), np.random.default_rng(plan.settings.seed))
    examples = measure_examples(unfitted, copier, lambda at: store.batches(splits.reference[at], "copies"), measured)

    log.info("Judging each image by the others")
    distances, first_rows = fit_reference(features, measured, splits.folds, examples=examples)
    leads = [view for view in views if view.name in plan.leads]
    given = _cross_rows(features, splits, splits.reference, first_rows, splits.folds)
    scenes, rows = scene_of[splits.reference], first_rows
    suspects = np.isin(scenes, scenes[find_suspects(list(words), leads, given)])  # a near copy would hide it as well
    if suspects.any():
        log.info("Fitting again without the images that look like defects", suspects=int(suspects.sum()))
        distances, rows = fit_reference(features, measured, splits.folds, ~suspects)
    del measured, examples

    engine = TorchEngine(store.preprocessing, features, weights | distances, device)
    further = splits.calibration[~np.isin(splits.calibration, splits.reference)]
    rows = np.concatenate(
        [rows, *(engine.rows(batch)[:, : len(words)] for batch in store.batches(further, "calibrating"))]
    )
    images = np.append(splits.reference[~suspects], further)
    folds = np.append(splits.folds[~suspects], np.arange(len(further)) % FOLDS)
    given = _cross_rows(features, splits, images, rows, folds)
    scorer = cross_fit_scorer(words, views, given, blank_limits(features), extrapolates=bool(plan.leads))
    calibrated = int(given.calibrates.sum())
    scorer = replace(scorer, baseline=scorer.baseline.worth(_images_worth(features, given), calibrated))

    ids = [store.ids[index] for index in (*images, *splits.reference[suspects])]
    rows = np.concatenate([rows, first_rows[suspects]])
    counts = {"fitted": len(images) - len(further), "calibrated": calibrated}
    misfits = list_misfits(scorer, ids, rows, scorer.scores(rows))
    return Calibrated(weights | distances, engine, scorer, misfits, counts | {"suspects": ids[len(images) :]})


def _images_worth(features: FeatureConfig, given: CrossRows) -> Floats:
    """How many fresh images the calibration rows are worth, for the low and the high end of each statistic.

    They come from models of the other folds. The bundle's own distances are a little lower, and its odds a little off.
    """
    images = np.tile((~given.trained[given.calibrates]).sum(axis=0), (2, 1)).astype(np.float64)
    for name, distance in distances_of(features).items():
        columns = [statistic.startswith(name) for statistic in wording(features)]
        ends = slice(2 if isinstance(distance, Learnt) else 1)
        images[ends, columns] = np.minimum(images[ends, columns], WORTH_FROM_OTHER_MODELS)
    return images


def _cross_rows(
    features: FeatureConfig, splits: Splits, images: Indices, rows: NDArray[np.float32], folds: Indices
) -> CrossRows:
    if not np.isfinite(rows).all():
        raise LPathError("The trained network gives numbers that are not finite. Try another seed or device.")
    groups = [group_named(name) for name in features.groups]
    of_vae = [group.uses_vae for group in groups for _ in group.words(features)]
    return CrossRows(rows, folds, np.isin(images, splits.calibration), np.outer(np.isin(images, splits.train), of_vae))

"""Uses every image both to fit the views and to calibrate them, by scoring each fold with models of the others."""

from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from lpath_stream.common.loggers import get_logger
from lpath_stream.common.stored import under
from lpath_stream.features.config import FeatureConfig
from lpath_stream.features.contrast import Learnt
from lpath_stream.features.corruptions.copies import Copier
from lpath_stream.features.engines.torch_engine import TorchEngine
from lpath_stream.features.flaws.cross_fitting import learn_flaws
from lpath_stream.features.group import blank_limits, distances_of, group_named, wording
from lpath_stream.features.norms import Columns
from lpath_stream.features.reference import fit_reference, measure_examples, measure_reference
from lpath_stream.features.weights import Weights
from lpath_stream.model.fitting.fault_trial import judge_by_scorer
from lpath_stream.model.fitting.plan import Plan
from lpath_stream.model.fitting.rates import (
    cross_fitted_budget,
    rate_with_advice,
)
from lpath_stream.model.fitting.similarity import Indices
from lpath_stream.model.fitting.splits import CROSS_FITTED_SAMPLE_SIZE, FOLDS, Splits, cross_split
from lpath_stream.model.fitting.strategies.protocol import Calibrated, Networks, check_finite
from lpath_stream.model.fitting.training_set import TrainingSet
from lpath_stream.scoring.embeddings import quantised
from lpath_stream.scoring.rows import Floats
from lpath_stream.scoring.scorer_fitting import CrossRows, cross_fit_scorer, find_suspects, list_misfits

log = get_logger(__name__)


class CrossFittedStrategy:
    """Takes p-values from ranks alone, so the rate is limited by the number of scenes."""

    extrapolates = False
    most_reference_images = 10_000

    def choose_rate(self, plan: Plan, images: TrainingSet) -> float:
        asked = plan.settings.false_alarm_rate
        return rate_with_advice(cross_fitted_budget(images.scene_of, asked), asked, images.other_profiles)

    def split(self, plan: Plan, images: TrainingSet, rate: float) -> Splits:
        patches = images.store.preprocessing.patches
        return cross_split(images.scene_of, rate, plan.settings.seed, patches, self.most_reference_images)

    def calibrate(self, plan: Plan, images: TrainingSet, splits: Splits, networks: Networks, rate: float) -> Calibrated:
        store, features = images.store, networks.features
        words = wording(features)
        unseen: Columns = {}
        if features.has_flaw_network:
            flaw_weights, unseen = learn_flaws(
                store.preprocessing,
                lambda at: store.batches(splits.reference[at], "reading"),
                splits.folds,
                plan.settings.epochs,
                plan.settings.seed,
                networks.device,
            )
            networks = replace(networks, weights=networks.weights | under("flaws", flaw_weights))
        distances, reference_rows, is_suspect, suspect_rows = _fit_distances(plan, images, splits, networks, unseen)
        weights = networks.weights | distances
        engine = TorchEngine(store.preprocessing, features, weights, networks.device)

        # A low rate may need more calibration images than the reference can hold.
        extra = splits.calibration[~np.isin(splits.calibration, splits.reference)]
        extra_rows = [engine.rows(batch)[:, : len(words)] for batch in store.batches(extra, "calibrating")]
        rows = np.concatenate([reference_rows, *extra_rows])
        used = np.append(splits.reference[~is_suspect], extra)
        folds = np.append(splits.folds[~is_suspect], np.arange(len(extra)) % FOLDS)
        given = _cross_rows(features, splits, used, rows, folds)
        if features.has_mobilenet:
            batches = store.batches(used[given.calibrates], "embedding")
            vectors = np.concatenate([engine.rows(batch)[:, len(words) :] for batch in batches])
            given = given._replace(embeddings=quantised(vectors))

        scorer = cross_fit_scorer(words, plan.views(features), given, blank_limits(features), self.extrapolates)
        calibrating = int(given.calibrates.sum())
        baseline = scorer.baseline.with_sample_sizes(_effective_sample_sizes(features, given), calibrating)
        scorer = replace(scorer, baseline=baseline)

        suspect_ids = [store.ids[index] for index in splits.reference[is_suspect]]
        all_ids = [store.ids[index] for index in used] + suspect_ids
        all_rows = np.concatenate([rows, suspect_rows])
        return Calibrated(
            weights=weights,
            engine=engine,
            scorer=scorer,
            fault_judge=judge_by_scorer(engine, scorer, rate),
            misfits=list_misfits(scorer, all_ids, all_rows, scorer.scores(all_rows)),
            calibration_only_images=0,
            cross_fitted={"fitted": len(reference_rows), "calibrated": calibrating, "suspects": suspect_ids},
        )


class ExtrapolatedStrategy(CrossFittedStrategy):
    """Cross-fits, and extrapolates the tail of the scores, so that a few images can serve any rate."""

    extrapolates = True
    most_reference_images = 2000  # its profiles have a large embedding, which is slow

    def choose_rate(self, plan: Plan, images: TrainingSet) -> float:
        return plan.requested_rate


def _fit_distances(
    plan: Plan, images: TrainingSet, splits: Splits, networks: Networks, unseen: Columns
) -> tuple[Weights, NDArray[np.float32], NDArray[np.bool_], NDArray[np.float32]]:
    """Fits the distances to the reference images, without those that a primary view suspects of a defect.

    It returns the distances, the rows of the images that remain, a mask of the suspects, and the suspects' rows.
    `unseen` replaces what a network would say of the images that it was trained on.
    """
    log.info("Taking the statistics of each image", images=len(splits.reference))
    store, features = images.store, networks.features
    unfitted = TorchEngine(store.preprocessing, features, networks.weights, networks.device)
    measured = measure_reference(unfitted, store.batches(splits.reference, "statistics"), len(splits.reference))
    measured |= unseen
    savers = store.originals.savers(store.preprocessing.needs)
    copier = Copier(store.preprocessing, savers, np.random.default_rng(plan.settings.seed))
    examples = measure_examples(unfitted, copier, lambda at: store.batches(splits.reference[at], "copies"), measured)

    log.info("Judging each image by the others")
    distances, rows = fit_reference(features, measured, splits.folds, examples=examples)
    primary = [view for view in plan.views(features) if view.name in plan.profile.primary_views]
    given = _cross_rows(features, splits, splits.reference, rows, splits.folds)
    scenes = images.scene_of[splits.reference]
    # The whole scene goes, since a near copy of a suspect would hide that defect just as well.
    is_suspect = np.isin(scenes, scenes[find_suspects(list(wording(features)), primary, given)])
    suspect_rows = rows[is_suspect]
    if is_suspect.any():
        log.info("Fitting again without the images that look like defects", suspects=int(is_suspect.sum()))
        distances, rows = fit_reference(features, measured, splits.folds, ~is_suspect)
    return distances, rows, is_suspect, suspect_rows


def _effective_sample_sizes(features: FeatureConfig, given: CrossRows) -> Floats:
    """Returns the effective sample size of the calibration rows, for the low and the high end of each statistic.

    They come from models of the other folds. The bundle's own distances are a little lower, and its odds a little off.
    """
    sizes = np.tile((~given.trained[given.calibrates]).sum(axis=0), (2, 1)).astype(np.float64)
    for name, distance in distances_of(features).items():
        columns = [statistic.startswith(name) for statistic in wording(features)]
        ends = slice(2 if isinstance(distance, Learnt) else 1)
        sizes[ends, columns] = np.minimum(sizes[ends, columns], CROSS_FITTED_SAMPLE_SIZE)
    return sizes


def _cross_rows(
    features: FeatureConfig, splits: Splits, images: Indices, rows: NDArray[np.float32], folds: Indices
) -> CrossRows:
    check_finite(rows)
    groups = [group_named(name) for name in features.groups]
    is_from_vae = [group.uses_vae for group in groups for _ in group.words(features)]
    trained = np.outer(np.isin(images, splits.train), is_from_vae)
    return CrossRows(rows, folds, calibrates=np.isin(images, splits.calibration), trained=trained)

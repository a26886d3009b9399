"""From normal images to a calibrated monitor."""

import os
import tempfile
import time
from collections.abc import Iterator
from dataclasses import replace
from datetime import UTC, datetime
from functools import partial
from typing import IO, Any

import numpy as np

from lpath_stream import __version__
from lpath_stream.common.loggers import get_logger
from lpath_stream.common.stored import under
from lpath_stream.errors import LPathError, UsageError
from lpath_stream.features.config import LOGGED_EMBEDDING_LENGTH, EmbeddingConfig, FeatureConfig
from lpath_stream.features.devices import choose_device
from lpath_stream.features.engines.onnx_export import export_graphs
from lpath_stream.features.engines.torch_engine import TorchEngine
from lpath_stream.features.group import wording
from lpath_stream.features.pretrained.checkpoints import fetch_mobilenet
from lpath_stream.features.pretrained.embedding import fetch_embedding
from lpath_stream.features.pretrained.hub import HubError
from lpath_stream.features.reference import fit_reference, measure_reference
from lpath_stream.features.vae.building import TrainingData
from lpath_stream.features.vae.training import Trained, train
from lpath_stream.features.weights import Weights
from lpath_stream.inputs.fetching.addresses import is_remote, shown
from lpath_stream.inputs.sources.items import NamedSource
from lpath_stream.inputs.sources.memory import can_be_read_again, is_held
from lpath_stream.inputs.sources.reading import Item, Source, read_source
from lpath_stream.model.bundle import BLIND_WITHOUT_NETWORK, Bundle, FitReport
from lpath_stream.model.fitting.cross_fitting import LEAST_SCENES, Calibrated, cross_calibrate, cross_split
from lpath_stream.model.fitting.data_set_roots import refuse_data_set_root
from lpath_stream.model.fitting.fault_trial import FaultTrial
from lpath_stream.model.fitting.known_cameras import fit_known_cameras
from lpath_stream.model.fitting.level_survey import settle_levels
from lpath_stream.model.fitting.misfits import list_misfits
from lpath_stream.model.fitting.originals import Originals
from lpath_stream.model.fitting.pixel_store import DeeperImageError, PixelStore
from lpath_stream.model.fitting.plan import Plan
from lpath_stream.model.fitting.scenes import find_scenes, in_natural_order
from lpath_stream.model.fitting.similarity import Indices
from lpath_stream.model.fitting.splits import (
    DEFAULT_RATE,
    LEAST_IMAGES,
    Limits,
    Splits,
    about_scenes,
    choose_rate,
    cross_rate,
    split,
)
from lpath_stream.model.monitor import Monitor
from lpath_stream.model.probes import Probes, probe_pixels
from lpath_stream.scoring.calibration import images_needed
from lpath_stream.scoring.scorer_fitting import Reference, fit_scorer
from lpath_stream.stream.detectors.camera.known import looks_like_fixed_camera

log = get_logger(__name__)

LIKENESS_IMAGES = 100


def fit(source: Source, profile: str = "default", false_alarm_rate: float | None = None, **keywords: Any) -> Monitor:
    started = time.monotonic()
    plan = Plan.of({"profile": profile, "false_alarm_rate": false_alarm_rate, **keywords})
    settings, seed, device = plan.settings, plan.settings.seed, str(choose_device(plan.settings.device))
    images_needed(settings.false_alarm_rate or DEFAULT_RATE)  # before the images are read, which may take long
    refuse_data_set_root(source)
    items = read_source(source, every=settings.every)
    path = os.fspath(source) if isinstance(source, str | os.PathLike) else None
    path = source.name if isinstance(source, NamedSource) else shown(path) if path and is_remote(path) else path
    plan, embedding, weights = _pretrained(plan, is_chosen=keywords.get("embedding") is not None)
    with tempfile.TemporaryFile(prefix="lpath-stream-") as file:
        store = _store(file, plan, source, items)
        log.info("Read the images", distinct=len(store), **store.left_out)
        each_alone = settings.independent or len(store) < LEAST_IMAGES
        order = in_natural_order(store.ids) if path is not None else np.arange(len(store))
        scene_of = np.arange(len(store)) if each_alone else _find_scenes(store, order)
        scenes = int(scene_of.max(initial=-1)) + 1
        if plan.watches_cameras:  # which keep any rate by their own history
            rate = choose_rate(scenes, len(store), None)
        elif plan.leads:  # which extrapolate to any rate
            rate = settings.false_alarm_rate or DEFAULT_RATE
        else:
            rate = _settle_rate(plan, scene_of, _camera_hint(store))
        patches = store.preprocessing.patches
        if plan.is_cross_fitted:
            splits = cross_split(scene_of, rate, seed, patches, is_slow=bool(plan.leads))
        else:
            splits = split(scene_of, rate, seed, Limits())
        data = TrainingData(store.pictures, splits.train, splits.validation)
        features = plan.features(store.preprocessing, embedding, data)
        trained = _train(features, data, plan.epochs(data), seed, device)
        for role, result in trained.items():
            weights |= under(role, result.weights)
        calibrate = partial(cross_calibrate, scene_of=scene_of) if plan.is_cross_fitted else _calibrate
        weights, engine, scorer, misfits, cross_fitted = calibrate(plan, features, weights, store, splits, device)
        tried = known = None
        likeness = _likeness(engine, store, splits.calibration) if features.has_mobilenet else None
        if plan.watches_cameras:
            rate, seen = settings.false_alarm_rate or DEFAULT_RATE, order[~np.isin(order, splits.held_out)]
            tried, known = (fit_known_cameras(store, images) for images in (seen, order))
    log.info("Trying synthetic faults on held-out images" if not cross_fitted else "Trying synthetic faults")
    faults = FaultTrial(engine, store.preprocessing, scorer, rate, tried).run(
        store.originals.among(splits.held_out), seed
    )
    sizes = {name: len(getattr(splits, name)) for name in ("train", "validation", "calibration")}
    sizes["calibration"] *= not cross_fitted  # those are among the others
    report = FitReport(
        source=path,
        images={**sizes, "similar": len(store) - sum(sizes.values()), **store.left_out},
        scenes=scenes,
        seed=seed,
        device=device,
        best_epoch=trained["main"].best_epoch,
        validation_losses=trained["main"].validation_losses,
        stopped_early=trained["main"].stopped_early,
        faults=faults,
        misfits=misfits,
        seconds=round(time.monotonic() - started, 1),
        fitted_at=datetime.now(UTC).strftime("%Y-%m-%dT%H:%M:%SZ"),
        version=__version__,
        is_fixed_camera=bool(_camera_hint(store)) and not patches,  # parts on a line look like one, too
        cross_fitted=cross_fitted,
        likeness=likeness,
    )
    weights |= export_graphs(store.preprocessing, features, weights)
    pixels = probe_pixels(store.preprocessing)
    probes = Probes(pixels, TorchEngine(store.preprocessing, features, weights, "cpu", tuned=False).rows(pixels))
    return Monitor(
        Bundle(settings.profile, rate, store.preprocessing, features, weights, scorer, probes, report, known), device
    )


def _pretrained(plan: Plan, is_chosen: bool) -> tuple[Plan, EmbeddingConfig | None, Weights]:
    """The plan goes on without its profile's own small network, if that can't be downloaded."""
    if (name := plan.settings.embedding) is None:
        return plan, None, {}
    try:
        embedding, weights = (fetch_embedding if plan.leads else fetch_mobilenet)(name, plan.settings.embedding_size)
    except HubError as error:
        if is_chosen or plan.leads:
            raise
        log.warning(BLIND_WITHOUT_NETWORK, cause=str(error))
        return plan.without_embedding(), None, {}
    return plan, embedding, under("embedding", weights)


def _store(file: IO[bytes], plan: Plan, source: Source, items: Iterator[Item]) -> PixelStore:
    read_again = partial(read_source, source, every=plan.settings.every) if can_be_read_again(source) else None
    settings, items = settle_levels(plan.settings, items, read_again)
    while True:
        store = PixelStore(file, replace(plan, settings=settings), Originals(source_lasts=is_held(source)))
        try:
            store.fill(items)
        except DeeperImageError as error:
            if read_again is None:
                raise
            log.info("An image uses more bits than those before it; reading them again", bits=error.bit_depth)
            file.seek(0)
            settings, items = replace(settings, bit_depth=error.bit_depth), read_again()
        else:
            return store


def _find_scenes(store: PixelStore, order: Indices) -> Indices:
    log.info("Looking for near copies and video frames")
    return find_scenes(store.pictures, order)


def _likeness(engine: TorchEngine, store: PixelStore, images: Indices) -> float:
    rows = np.concatenate([engine.rows(batch) for batch in store.batches(images[:LIKENESS_IMAGES], "comparing")])
    return round(float(np.square(rows[:, -LOGGED_EMBEDDING_LENGTH:].mean(axis=0)).sum()), 3)


def _camera_hint(store: PixelStore) -> str:
    is_fixed = bool(store.first_descriptors) and looks_like_fixed_camera(np.array(store.first_descriptors))
    return " These images look like a fixed camera's: try --profile camera." * is_fixed


def _settle_rate(plan: Plan, scene_of: Indices, hint: str) -> float:
    scenes, images, asked = int(scene_of.max(initial=-1)) + 1, len(scene_of), plan.settings.false_alarm_rate
    try:
        rate = cross_rate(scene_of, asked) if plan.is_cross_fitted else choose_rate(scenes, images, asked)
    except UsageError as error:
        hint += f" The profiles inspection and semantic fit from {LEAST_SCENES} images." * (scenes >= LEAST_SCENES)
        raise UsageError(f"{error}{hint}") from None
    if asked is None and rate != DEFAULT_RATE:
        needed = images_needed(DEFAULT_RATE) * (1 if plan.is_cross_fitted else 2)
        log.warning(
            f"These images can't keep a false-alarm rate of 1%, which needs {needed}. "
            f"Using the nearest that they can keep: {rate:.2%}.{about_scenes(scenes, images)}"
        )
    return rate


def _train(
    features: FeatureConfig, data: TrainingData, epochs: int | None, seed: int, device: str
) -> dict[str, Trained]:
    trained = {}
    for role, network in features.networks.items():
        log.info("Training", device=device, channels=network.channels, latent=network.latent, images=len(data.train))
        trained[role] = train(network, data, epochs, seed, device)
        epochs = epochs or len(trained[role].validation_losses)  # a second network trains as long as the first
    return trained


def _calibrate(
    plan: Plan, features: FeatureConfig, weights: Weights, store: PixelStore, splits: Splits, device: str
) -> Calibrated:
    log.info("Calibrating", reference=len(splits.reference), calibration=len(splits.calibration))
    preprocessing = store.preprocessing
    unfitted = TorchEngine(preprocessing, features, weights, device)
    count = len(splits.reference)
    measured = measure_reference(unfitted, store.batches(splits.reference, "statistics"), count)
    distances, reference = fit_reference(features, measured, splits.folds)
    engine = TorchEngine(preprocessing, features, weights | distances, device)
    held_out = np.concatenate([engine.rows(batch) for batch in store.batches(splits.calibration, "calibrating")])
    rows = np.concatenate([reference, held_out])
    if not np.isfinite(rows).all():
        raise LPathError("The trained network gives numbers that are not finite. Try another seed or device.")
    views = plan.views(features)
    scorer, scores = fit_scorer(wording(features), views, Reference(reference, splits.folds), held_out)
    ids = [store.ids[index] for index in (*splits.reference, *splits.calibration)]
    misfits = list_misfits(scorer, ids, rows, np.append(scores, scorer.scores(held_out)))
    return Calibrated(weights | distances, engine, scorer, misfits)

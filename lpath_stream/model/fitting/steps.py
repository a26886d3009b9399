"""Fits a monitor: reads the normal images, splits them, trains the VAE, calibrates, and assembles the bundle."""

import time
from datetime import UTC, datetime
from typing import Any, NamedTuple

import numpy as np

from lpath_stream import __version__
from lpath_stream.common.loggers import get_logger
from lpath_stream.common.stored import under
from lpath_stream.features.config import EmbeddingConfig, FeatureConfig
from lpath_stream.features.devices import choose_device
from lpath_stream.features.engines.onnx_export import export_graphs
from lpath_stream.features.engines.torch_engine import TorchEngine
from lpath_stream.features.pretrained.checkpoints import fetch_mobilenet
from lpath_stream.features.pretrained.embedding import fetch_embedding
from lpath_stream.features.pretrained.hub import HubError
from lpath_stream.features.pretrained.quantising import SAMPLE_SIZE, quantised_mobilenet
from lpath_stream.features.vae.building import TrainingData
from lpath_stream.features.vae.training import Trained, train
from lpath_stream.features.weights import Weights
from lpath_stream.inputs.preprocessing import Preprocessing
from lpath_stream.inputs.sources.reading import Source
from lpath_stream.model.bundle import BLIND_WITHOUT_NETWORK, Bundle, FitReport
from lpath_stream.model.fitting.fault_trial import try_faults
from lpath_stream.model.fitting.pixel_store import PixelStore
from lpath_stream.model.fitting.plan import Plan
from lpath_stream.model.fitting.splits import Splits
from lpath_stream.model.fitting.strategies import STRATEGIES
from lpath_stream.model.fitting.strategies.protocol import Calibrated, Networks
from lpath_stream.model.fitting.training_set import TrainingSet, open_images, read_training_set
from lpath_stream.model.monitor import Monitor
from lpath_stream.model.probes import Probes, probe_pixels
from lpath_stream.scoring.calibration import images_needed
from lpath_stream.scoring.embeddings import SCALE
from lpath_stream.scoring.scorer import Scorer

log = get_logger(__name__)


class Pretrained(NamedTuple):
    config: EmbeddingConfig | None
    weights: Weights


def fit(source: Source, profile: str = "default", false_alarm_rate: float | None = None, **keywords: Any) -> Monitor:
    started = time.monotonic()
    plan = Plan.of({"profile": profile, "false_alarm_rate": false_alarm_rate, **keywords})
    # A wrong device, rate or source must fail before the download and the reading, which may take long.
    device = str(choose_device(plan.settings.device))
    images_needed(plan.requested_rate)
    items = open_images(source, plan)
    plan, pretrained = _fetch_pretrained(plan, is_chosen=keywords.get("embedding") is not None)
    with read_training_set(source, items, plan) as images:
        bundle = _fit_bundle(plan, images, pretrained, device, started)
    return Monitor(bundle, device)


def _fit_bundle(plan: Plan, images: TrainingSet, pretrained: Pretrained, device: str, started: float) -> Bundle:
    strategy = STRATEGIES[plan.profile.strategy]
    store, preprocessing, seed = images.store, images.store.preprocessing, plan.settings.seed

    rate = strategy.choose_rate(plan, images)
    splits = strategy.split(plan, images, rate)
    networks, main_vae = _train_networks(plan, store, splits, pretrained, device)
    calibrated = strategy.calibrate(plan, images, splits, networks, rate)
    faults = try_faults(preprocessing, store.originals.among(splits.held_out), calibrated.fault_judge, seed)

    report = FitReport(
        source=images.source_name,
        images=_image_counts(store, splits, calibrated),
        scenes=images.scenes,
        seed=seed,
        device=device,
        best_epoch=main_vae.best_epoch,
        validation_losses=main_vae.validation_losses,
        stopped_early=main_vae.stopped_early,
        faults=faults,
        misfits=calibrated.misfits,
        seconds=round(time.monotonic() - started, 1),
        fitted_at=datetime.now(UTC).strftime("%Y-%m-%dT%H:%M:%SZ"),
        version=__version__,
        is_fixed_camera=images.is_fixed_camera and not preprocessing.patches,  # parts on a line look like one, too
        cross_fitted=calibrated.cross_fitted,
        likeness=_mean_cosine_similarity(calibrated.scorer),
    )
    weights = calibrated.weights | export_graphs(preprocessing, networks.features, calibrated.weights)
    return Bundle(
        profile=plan.settings.profile,
        false_alarm_rate=rate,
        preprocessing=preprocessing,
        features=networks.features,
        weights=weights,
        scorer=calibrated.scorer,
        probes=_measure_probes(preprocessing, networks.features, weights),
        report=report,
        known_cameras=calibrated.known_cameras,
    )


def _fetch_pretrained(plan: Plan, is_chosen: bool) -> tuple[Plan, Pretrained]:
    """Fetches the plan's pretrained network. If an optional one can't be downloaded, it returns a plan without it."""
    if (name := plan.settings.embedding) is None:
        return plan, Pretrained(None, {})
    fetch = fetch_embedding if plan.profile.needs_embedding else fetch_mobilenet
    try:
        config, weights = fetch(name, plan.settings.embedding_size)
    except HubError as error:
        if is_chosen or plan.profile.needs_embedding:
            raise
        log.warning(BLIND_WITHOUT_NETWORK, cause=str(error))
        return plan.without_embedding(), Pretrained(None, {})
    return plan, Pretrained(config, weights)


def _train_networks(
    plan: Plan, store: PixelStore, splits: Splits, pretrained: Pretrained, device: str
) -> tuple[Networks, Trained]:
    """Trains each VAE of the plan. It returns all the networks, and the training history of the main VAE."""
    data = TrainingData(store.pictures, splits.train, splits.validation)
    features = plan.features(store.preprocessing, pretrained.config, data)
    epochs = plan.epochs(data)
    embedding, trained = pretrained.weights, {}
    if pretrained.config and features.has_mobilenet:
        sample = np.random.default_rng(plan.settings.seed).permutation(splits.train)[:SAMPLE_SIZE]
        pixels = np.concatenate([*store.batches(np.sort(sample), "quantising")])
        embedding = quantised_mobilenet(pretrained.config, embedding, store.preprocessing.parts(pixels).large)
    weights = under("embedding", embedding)
    for role, network in features.networks.items():
        log.info("Training", device=device, channels=network.channels, latent=network.latent, images=len(data.train))
        trained[role] = train(network, data, epochs, plan.settings.seed, device)
        weights |= under(role, trained[role].weights)
        epochs = epochs or len(trained[role].validation_losses)  # a second network trains as long as the first
    return Networks(features, weights, device), trained["main"]


def _mean_cosine_similarity(scorer: Scorer) -> float | None:
    """Returns the mean cosine between two images' logged embeddings, or None if the rows have none."""
    kept = scorer.calibration_rows
    if kept is None or kept.embeddings is None:
        return None
    return round(float(np.square(kept.embeddings.mean(axis=0) / SCALE).sum()), 3)


def _image_counts(store: PixelStore, splits: Splits, calibrated: Calibrated) -> dict[str, int]:
    used = {
        "train": len(splits.train),
        "validation": len(splits.validation),
        "calibration": calibrated.calibration_only_images,
    }
    return {**used, "similar": len(store) - sum(used.values()), **store.left_out}


def _measure_probes(preprocessing: Preprocessing, features: FeatureConfig, weights: Weights) -> Probes:
    pixels = probe_pixels(preprocessing)
    return Probes(pixels, TorchEngine(preprocessing, features, weights, "cpu", tuned=False).rows(pixels))

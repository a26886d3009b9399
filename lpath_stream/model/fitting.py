"""From normal images to a calibrated monitor."""

import os
import tempfile
import time
from dataclasses import replace
from datetime import UTC, datetime

import numpy as np
from numpy.typing import NDArray
from tqdm import tqdm

from lpath_stream import __version__
from lpath_stream.errors import LPathError, UsageError
from lpath_stream.features.catalog import catalog
from lpath_stream.features.devices import choose_device
from lpath_stream.features.engine import Engine
from lpath_stream.features.training import TrainingData, train
from lpath_stream.images.sources import Source, read_source
from lpath_stream.logs import get_logger
from lpath_stream.model.bundle import Bundle, FitReport
from lpath_stream.model.monitor import Monitor
from lpath_stream.model.pixel_store import PixelStore
from lpath_stream.model.profiles import choose_profile
from lpath_stream.model.splits import DEFAULT_RATE, choose_rate, split
from lpath_stream.scoring.calibration import images_needed
from lpath_stream.scoring.scorer import Scorer

log = get_logger(__name__)

READ_BATCH = 1024


def fit(
    source: Source,
    profile: str = "default",
    false_alarm_rate: float | None = None,
    *,
    epochs: int | None = None,
    seed: int = 0,
    device: str = "auto",
    detector: str | None = None,
) -> Monitor:
    """Fit a monitor on normal images: a path, or the images themselves.

    Without a `false_alarm_rate` it takes 1%, or the nearest that so many images can keep. `epochs` is an
    upper limit. `detector` replaces the profile's own in every view.
    """
    started = time.monotonic()
    preset = choose_profile(profile, detector)
    device = str(choose_device(device))
    _check_arguments(false_alarm_rate, epochs, seed)
    with tempfile.TemporaryFile(prefix="lpath-stream-") as file:
        store = PixelStore(file, preset.network.size)
        store.fill(read_source(source))
        log.info("Read the images", distinct=store.count, copies=store.duplicates, skipped=store.unreadable)
        rate = _settle_rate(store.count, false_alarm_rate)
        splits = split(store.count, rate, seed)
        sizes = {name: len(indices) for name, indices in vars(splits).items()}
        network = replace(preset.network, channels=store.recipe.channels)
        log.info("Training", device=device, channels=network.channels, **sizes)
        trained = train(network, TrainingData(store.read, splits.train, splits.validation), epochs, seed, device)
        log.info("Calibrating", kept_epoch=trained.best_epoch, stopped_early=trained.stopped_early)
        engine = Engine(network, trained.weights, device)
        scorer = Scorer.fit(
            {entry.name: {"high": entry.high, "low": entry.low} for entry in catalog(network.channels)},
            preset.views(network.channels),
            reference=_feature_rows(engine, store, splits.reference),
            held_out=_feature_rows(engine, store, splits.calibration),
        )
    report = FitReport(
        source=os.fspath(source) if isinstance(source, str | os.PathLike) else None,
        images={**sizes, "duplicates": store.duplicates, "unreadable": store.unreadable},
        seed=seed,
        device=device,
        best_epoch=trained.best_epoch,
        validation_losses=trained.validation_losses,
        stopped_early=trained.stopped_early,
        seconds=round(time.monotonic() - started, 1),
        fitted_at=datetime.now(UTC).strftime("%Y-%m-%dT%H:%M:%SZ"),
        version=__version__,
    )
    return Monitor(Bundle(profile, rate, store.recipe, network, trained.weights, scorer, report), device)


def _check_arguments(rate: float | None, epochs: int | None, seed: int) -> None:
    """Before the images are read, which may take long."""
    if rate is not None:
        images_needed(rate)
    if epochs is not None and epochs < 1:
        raise UsageError(f"The number of epochs must be 1 or more, not {epochs}.")
    if not 0 <= seed < 2**63:
        raise UsageError(f"The seed must be from 0 to 2**63 - 1, not {seed}.")


def _settle_rate(count: int, asked: float | None) -> float:
    rate = choose_rate(count, asked)
    if asked is None and rate != DEFAULT_RATE:
        log.warning(
            f"{count} images can't keep a false-alarm rate of 1%, which needs "
            f"{2 * images_needed(DEFAULT_RATE)}. Using the nearest that they can keep: {rate:.2%}."
        )
    return rate


def _feature_rows(engine: Engine, store: PixelStore, indices: NDArray[np.int64]) -> NDArray[np.float32]:
    starts = tqdm(range(0, len(indices), READ_BATCH), "statistics", leave=False, disable=None, delay=1)
    rows = np.concatenate([engine.rows(store.read(indices[start : start + READ_BATCH])) for start in starts])
    if not np.isfinite(rows).all():
        raise LPathError("The trained network gives numbers that are not finite. Try another seed or device.")
    return rows

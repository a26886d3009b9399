"""The paper's scores, from the network of a `paper-1m` bundle: `paper-2m` and `elbo` train the very same one."""

from dataclasses import dataclass, replace
from functools import cache

import numpy as np
from numpy.typing import NDArray

from benchmarks.cache import cached
from benchmarks.detection import Run, monitor_of
from benchmarks.sets import Sets, stack
from lpath_stream.common.stored import part_of, under
from lpath_stream.features.config import NetworkConfig
from lpath_stream.features.engines.torch_engine import TorchEngine
from lpath_stream.features.group import wording
from lpath_stream.features.vae.building import TrainingData
from lpath_stream.features.vae.training import train
from lpath_stream.features.weights import Weights
from lpath_stream.model.evaluation import separation
from lpath_stream.model.fitting.plan import Plan
from lpath_stream.scoring.rows import Floats
from lpath_stream.scoring.view import ViewDetector, ViewSpec

VECTORS = {"u": "residual", "v": "latent_mean", "w": "latent_sigma", "s": "decoder_sigma"}
FLIP_AXES = {"hflip": 2, "vflip": 1}
REFERENCE, VALIDATION = 5000, 500


@dataclass(frozen=True)
class Score:
    group: str = "path"
    second: bool = False  # LPath-2M takes u from a second network
    norms: str = "lp+lq"
    vectors: str = "uvws"
    detector: str | None = "copod"  # without one, higher is odder

    def auroc(self, run: Run, normal: str, ood: str) -> float:
        rows = [self._rows(run, normal, what) for what in (normal, ood)]
        if self.detector is None:
            return auroc(*(found[:, 0] for found in rows))
        spec = ViewSpec("path", "quantiles", self.detector, [])
        return auroc(*map(ViewDetector.fit(spec, self._rows(run, normal, "reference")).score, rows))

    def _rows(self, run: Run, normal: str, what: str) -> Floats:
        monitor = monitor_of(run, normal)
        config = replace(monitor.bundle.networks.features, groups=[self.group], norms=self.norms)
        if self.second:
            plan = Plan.of({"profile": "paper-2m"})
            config = replace(
                config, residual_latent=plan.settings.residual_latent, residual_decoder=plan.residual_decoder
            )

        def measure() -> dict[str, NDArray[np.float32]]:
            weights = under("main", part_of(monitor.bundle.weights, "main"))
            if second := config.networks.get("residual"):
                weights |= under("residual", _second_network(run, normal, second))
            images = _images(run.sets, normal, what)
            engine = TorchEngine(monitor.bundle.networks.preprocessing, config, weights, run.device)
            return {"rows": engine.rows(images.reshape(len(images), -1))}

        name = f"{monitor.model_id}-{self.group}-{config.residual_latent}-{self.norms}-{what}.npz"
        left_out = [VECTORS[vector] for vector in VECTORS if vector not in self.vectors]
        kept = [not any(vector in statistic for vector in left_out) for statistic in wording(config)]
        return cached(run.folder / name, measure)["rows"][:, kept].astype(np.float64)


ONE_MODEL = Score()
METHODS = {
    "ELBO": Score("elbo", detector=None),
    "1M-COPOD": ONE_MODEL,
    "2M-COPOD": replace(ONE_MODEL, second=True),
    "1M-MD": replace(ONE_MODEL, detector="mahalanobis"),
}


def auroc(normal: Floats, ood: Floats) -> float:
    return next(iter(separation(normal.tolist(), ood.tolist()).values()))


def _second_network(run: Run, normal: str, config: NetworkConfig) -> Weights:
    """On as many images and for as many epochs as the first, as in `fit`."""
    monitor, images = monitor_of(run, normal), _stacked(run.sets, normal, "train", normal)
    report, order = monitor.bundle.report, np.random.default_rng(run.seed).permutation(len(images))
    data = TrainingData(
        images.__getitem__, order[: report.images["train"]], order[report.images["train"] :][:VALIDATION]
    )
    path = run.folder / f"{monitor.model_id}-network-{config.latent}.npz"
    return cached(path, lambda: train(config, data, len(report.validation_losses), run.seed, run.device).weights)


def _images(sets: Sets, normal: str, what: str) -> NDArray[np.uint8]:
    if what == "reference":
        return _stacked(sets, normal, "train", normal)[:REFERENCE]
    if what in FLIP_AXES:
        return np.flip(_stacked(sets, normal, "test", normal), FLIP_AXES[what])
    return _stacked(sets, what, "test", normal)


@cache
def _stacked(sets: Sets, name: str, split: str, like: str) -> NDArray[np.uint8]:
    return stack(sets.pictures(name, split), like)

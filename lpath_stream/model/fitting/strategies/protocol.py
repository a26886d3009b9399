"""Defines what a calibration strategy takes and returns, with the steps that all of them share."""

from dataclasses import dataclass
from typing import Any, Protocol

import numpy as np
from numpy.typing import NDArray

from lpath_stream.errors import LPathError
from lpath_stream.features.config import FeatureConfig
from lpath_stream.features.engines.torch_engine import TorchEngine
from lpath_stream.features.weights import Weights
from lpath_stream.model.fitting.fault_trial import FaultJudge
from lpath_stream.model.fitting.plan import Plan
from lpath_stream.model.fitting.splits import Splits
from lpath_stream.model.fitting.training_set import TrainingSet
from lpath_stream.scoring.scorer import Scorer
from lpath_stream.stream.detectors.camera.known import KnownCameras


@dataclass(frozen=True)
class Networks:
    """Holds the trained VAE and any pretrained network, before distances are fitted to the reference images."""

    features: FeatureConfig
    weights: Weights
    device: str


@dataclass(frozen=True)
class Calibrated:
    weights: Weights  # the networks' and the fitted distances'
    engine: TorchEngine
    scorer: Scorer
    fault_judge: FaultJudge
    misfits: list[dict[str, Any]]
    calibration_only_images: int  # how many images served for nothing else
    cross_fitted: dict[str, Any] | None = None  # as in `FitReport`
    known_cameras: KnownCameras | None = None


class Strategy(Protocol):
    """`fit` calls these methods in order. The first two refuse too small a set, before any time goes on training."""

    def choose_rate(self, plan: Plan, images: TrainingSet) -> float:
        """Returns the bundle's false-alarm rate."""

    def split(self, plan: Plan, images: TrainingSet, rate: float) -> Splits:
        """Assigns the images to training, validation, reference and calibration."""

    def calibrate(self, plan: Plan, images: TrainingSet, splits: Splits, networks: Networks, rate: float) -> Calibrated:
        """Fits the distances and the views, and calibrates their fused score."""


def check_finite(rows: NDArray[np.float32]) -> None:
    if not np.isfinite(rows).all():
        raise LPathError("The trained network gives numbers that are not finite. Try another seed or device.")

"""Stores a fitted model as JSON and safetensors, so that loading one runs no code and needs no torch."""

import hashlib
import json
import os
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple, Self

import numpy as np
import safetensors.numpy
from numpy.typing import NDArray
from safetensors import SafetensorError

from lpath_stream.common.stored import T, from_stored, part_of, stored_as, to_stored, under
from lpath_stream.errors import NewerReleaseError, UsageError
from lpath_stream.features.config import DECODERS, NORMS, EmbeddingConfig, FeatureConfig, NetworkConfig
from lpath_stream.features.groups import group_names
from lpath_stream.inputs.preprocessing import Preprocessing
from lpath_stream.inputs.vectors import AnyInput, VectorInput
from lpath_stream.model import bundle_files, migrations
from lpath_stream.model.labelled import LabelledRows, Refit
from lpath_stream.model.probes import Probes
from lpath_stream.scoring.baseline import Baseline
from lpath_stream.scoring.calibration import Calibration, images_needed
from lpath_stream.scoring.fine_images import FineImages
from lpath_stream.scoring.scorer import CalibrationRows, Scorer, SourceNorm
from lpath_stream.scoring.view import View, ViewSpec
from lpath_stream.stream.detectors.camera.detector import CameraDetector
from lpath_stream.stream.detectors.camera.known import KnownCameras
from lpath_stream.stream.detectors.drift.detector import DriftDetector
from lpath_stream.stream.detectors.protocol import Detector

BLIND_WITHOUT_NETWORK = (
    "Without the pretrained network, the bundle is nearly blind to new kinds of object in photos, and sees less of "
    "other cameras and turned pictures. To add it, fit again where huggingface.co can be reached, or give "
    "--embedding a folder that holds it."
)


@stored_as(
    "source images scenes seed device best_epoch validation_losses stopped_early faults misfits seconds fitted_at "
    "version",
    optional="is_fixed_camera cross_fitted likeness",
)
@dataclass(frozen=True)
class FitReport:
    """Records how a bundle was fitted. It doesn't affect the verdicts or the model id."""

    source: str | None
    images: dict[str, int]
    scenes: int
    seed: int
    device: str
    best_epoch: int
    validation_losses: list[float]
    stopped_early: bool
    faults: dict[str, dict[str, int]]
    misfits: list[dict[str, Any]]
    seconds: float
    fitted_at: str
    version: str
    is_fixed_camera: bool = False  # the images seem to be a fixed camera's, and the profile is not `camera`
    cross_fitted: dict[str, Any] | None = None  # how many images were `fitted` and `calibrated` on, and the `suspects`
    likeness: float | None = None  # the mean cosine between two images' embeddings


@stored_as("parent lineage rows first last")
@dataclass(frozen=True)
class Recalibration:
    """Records the bundle and the logged rows that `recalibrate` made this bundle from."""

    parent: str  # its model id
    lineage: list[str]  # the parent, its parent, and so on
    rows: int
    first: str | None  # the times of those rows
    last: str | None


class Networks(NamedTuple):
    """What an engine for images is made of."""

    preprocessing: Preprocessing
    features: FeatureConfig
    weights: dict[str, NDArray[np.generic]]


@dataclass(frozen=True)
class Bundle:
    """Holds everything that `fit` learned. `Monitor` runs one."""

    profile: str
    false_alarm_rate: float
    preprocessing: AnyInput
    features: FeatureConfig | None  # None for vectors
    weights: dict[str, NDArray[np.generic]] = field(repr=False)
    scorer: Scorer = field(repr=False)
    probes: Probes = field(repr=False)
    report: FitReport
    known_cameras: KnownCameras | None = field(default=None, repr=False)  # only the profile camera has them
    recalibration: Recalibration | None = None
    refit: Refit | None = None
    labelled: LabelledRows | None = field(default=None, repr=False)

    @cached_property
    def model_id(self) -> str:
        return bundle_files.model_id(self._files)

    @cached_property
    def network_id(self) -> str:
        """Bundles that share it give an image the same statistics."""
        settings = self._settings()
        described = json.dumps([settings["recipe"], settings["features"]], sort_keys=True).encode()
        return hashlib.sha256(described + self._files["network.safetensors"]).hexdigest()

    def __reduce__(self) -> tuple[Any, ...]:
        """It travels as its files, so that it keeps its id."""
        return self._from_files, (self._files,)

    @property
    def takes_vectors(self) -> bool:
        return isinstance(self.preprocessing, VectorInput)

    @property
    def networks(self) -> Networks:
        if isinstance(self.preprocessing, VectorInput) or self.features is None:
            raise UsageError("This needs a bundle for images, and this one is of the profile vectors. Use `score`.")
        return Networks(self.preprocessing, self.features, self.weights)

    @property
    def lineage(self) -> list[str]:
        """Returns its own id and its ancestors' ids. They all have the same network, so their rows mean the same."""
        ancestors = (step.lineage for step in (self.recalibration, self.refit) if step)
        return [self.model_id, *max(ancestors, key=len, default=[])]

    @property
    def blind_spot(self) -> str | None:
        """Says what a bundle of the profile `default` misses, if it lacks the pretrained network."""
        return BLIND_WITHOUT_NETWORK if self.profile == "default" and not self.networks.features.has_mobilenet else None

    @cached_property
    def detector(self) -> Detector:
        """Returns the detector that judges this bundle's rows in a stream."""
        if self.known_cameras:
            return CameraDetector(self.scorer, self.known_cameras)
        return DriftDetector(self.scorer, self.model_id)

    def rate_for_single_images(self, rate: float) -> float:
        """Returns the rate at which to judge an image outside a stream.

        A camera keeps any rate by its own history. A single image has none, so it is limited by the calibration set.
        """
        if not self.known_cameras:
            return rate
        return max(rate, 1 / (len(self.scorer.calibration.scores) + 1))

    def check_rate(self, rate: float) -> None:
        images_needed(rate)
        self.scorer.check_rate(self.rate_for_single_images(rate))

    def check_recalibration(self) -> None:
        """Raises unless `recalibrate` and `refit` can do anything for this bundle."""
        if self.known_cameras:
            raise UsageError("Cameras learn by themselves. To make a changed view normal, use `lpath-stream accept`.")

    def save(self, folder: str | os.PathLike[str], overwrite: bool = False) -> None:
        format_version = migrations.oldest_format(self._settings(), to_stored(self.report))
        bundle_files.write_files(Path(folder), self._files, overwrite, format_version)

    @classmethod
    def load(cls, folder: str | os.PathLike[str]) -> Self:
        try:
            return cls._from_files(bundle_files.read_files(Path(folder)))
        except NewerReleaseError as error:
            raise NewerReleaseError(error.unknown, f"The bundle {str(folder)!r}") from None
        except UsageError:
            raise
        except (KeyError, TypeError, ValueError, AttributeError, SafetensorError) as error:
            raise bundle_files.damaged(Path(folder), f"its content makes no sense ({error!r})") from error

    def describe(self) -> dict[str, Any]:
        rate, known = self.rate_for_single_images(self.false_alarm_rate), self.known_cameras
        return {
            "model_id": self.model_id,
            **self._settings(),
            "true_rate_range": list(self.scorer.calibration.true_rate_range(rate)),
            "rate_is_estimate": not self.scorer.calibration.proves(rate),
            "statistics": self.scorer.statistics,
            "calibration_images": len(self.scorer.calibration.scores),
            "blind_spot": self.blind_spot,
            **({"known_cameras": len(known.motions)} if known else {}),
            "fit": to_stored(self.report),
        }

    def _settings(self) -> dict[str, Any]:
        settings = {
            "profile": self.profile,
            "false_alarm_rate": self.false_alarm_rate,
            "recipe": to_stored(self.preprocessing),
            "features": self.features and to_stored(self.features),
            "views": [to_stored(view.spec) for view in self.scorer.views],
            "blank_limits": self.scorer.blank_limits,
            "sources": list(self.scorer.by_source),
            "recalibration": self.recalibration and to_stored(self.recalibration),
        }
        if self.refit:
            settings["refit"] = to_stored(self.refit)
        return migrations.with_versions(settings)

    @cached_property
    def _files(self) -> dict[str, bytes]:
        arrays = {name: array for view in self.scorer.views for name, array in view.arrays().items()}
        arrays |= _norm_arrays("", SourceNorm(self.scorer.calibration, self.scorer.baseline))
        for index, norm in enumerate(self.scorer.by_source.values()):
            arrays |= _norm_arrays(f"source.{index}.", norm)
        if self.known_cameras:
            arrays |= under("looks", self.known_cameras.arrays())
        optional_parts = {
            "calibration_rows": self.scorer.calibration_rows,
            "fine_images": self.scorer.fine_images,
            "labelled": self.labelled,
        }
        for name, part in optional_parts.items():
            if part:
                arrays |= under(name, to_stored(part))
        statistics = [{"name": name, **self.scorer.wording[name]} for name in self.scorer.statistics]
        return {
            "model.json": json.dumps({**self._settings(), "statistics": statistics}, indent=2).encode(),
            "network.safetensors": _as_safetensors(self.weights),
            "scoring.safetensors": _as_safetensors({name: np.atleast_1d(array) for name, array in arrays.items()}),
            "probes.safetensors": _as_safetensors(to_stored(self.probes)),
            "fit.json": json.dumps(to_stored(self.report), indent=2).encode(),
        }

    @classmethod
    def _from_files(cls, files: dict[str, bytes]) -> Self:
        bundle = cls._parse(files)
        # The id belongs to the stored bytes, which another release of a library might not write again.
        vars(bundle)["_files"] = files
        return bundle

    @classmethod
    def _parse(cls, files: dict[str, bytes]) -> Self:
        model = migrations.upgrade(json.loads(files["model.json"]))
        recipe, features = model["recipe"], model["features"] and _features_from(model["features"])
        preprocessing = from_stored(Preprocessing, recipe) if features else from_stored(VectorInput, recipe)
        arrays = safetensors.numpy.load(files["scoring.safetensors"])
        wording = {entry.pop("name"): entry for entry in model["statistics"]}
        views = [View.from_arrays(from_stored(ViewSpec, spec), arrays) for spec in model["views"]]
        calibration, baseline = _norm_from("", arrays)
        by_source = {name: _norm_from(f"source.{index}.", arrays) for index, name in enumerate(model["sources"])}
        known = KnownCameras.from_arrays(part_of(arrays, "looks")) if recipe.get("look") else None
        return cls(
            profile=model["profile"],
            false_alarm_rate=model["false_alarm_rate"],
            preprocessing=preprocessing,
            features=features,
            weights=_views_of(files["network.safetensors"]),
            scorer=Scorer(
                statistics=list(wording),
                wording=wording,
                views=views,
                calibration=calibration,
                blank_limits=model["blank_limits"],
                baseline=baseline,
                by_source=by_source,
                calibration_rows=_if_any(CalibrationRows, arrays, "calibration_rows"),
                fine_images=_if_any(FineImages, arrays, "fine_images"),
            ),
            probes=from_stored(Probes, safetensors.numpy.load(files["probes.safetensors"])),
            known_cameras=known,
            recalibration=model["recalibration"] and from_stored(Recalibration, model["recalibration"]),
            refit=from_stored(Refit, model["refit"]) if "refit" in model else None,
            labelled=_if_any(LabelledRows, arrays, "labelled"),
            report=from_stored(FitReport, json.loads(files["fit.json"])),
        )


def _as_safetensors(arrays: dict[str, Any]) -> bytes:
    # It writes an array's memory as it lies, whatever its strides say.
    return safetensors.numpy.save({name: np.asarray(array, order="C") for name, array in arrays.items()})


def _views_of(content: bytes) -> dict[str, Any]:
    """Returns a safetensors file's arrays as views of it, since the bundle keeps the file, and weights are large."""
    start = 8 + int.from_bytes(content[:8], "little")
    arrays, header = safetensors.numpy.load(content), json.loads(content[8:start])
    return {
        name: np.ndarray(array.shape, array.dtype, content, start + header[name]["data_offsets"][0])
        for name, array in arrays.items()
    }


def _if_any(kind: type[T], arrays: dict[str, Any], name: str) -> T | None:
    return from_stored(kind, found) if (found := part_of(arrays, name)) else None


def _features_from(stored: dict[str, Any]) -> FeatureConfig:
    network = from_stored(NetworkConfig, stored["network"])
    embedding = stored["embedding"] and from_stored(EmbeddingConfig, stored["embedding"])
    if unknown := {*stored["groups"], network.decoder, stored["norms"]} - {*group_names(), *DECODERS, *NORMS}:
        raise NewerReleaseError(f"the statistics {min(unknown)!r}")
    return from_stored(FeatureConfig, stored | {"network": network, "embedding": embedding})


def _norm_arrays(prefix: str, norm: SourceNorm) -> dict[str, Any]:
    arrays = {f"{prefix}calibration": norm.calibration.scores, **under(f"{prefix}baseline", to_stored(norm.baseline))}
    if norm.calibration.extrapolates:
        arrays[f"{prefix}extrapolates"] = np.ones(1)
    return arrays


def _norm_from(prefix: str, arrays: dict[str, Any]) -> SourceNorm:
    baseline = from_stored(Baseline, part_of(arrays, f"{prefix}baseline"))
    return SourceNorm(Calibration(arrays[f"{prefix}calibration"], f"{prefix}extrapolates" in arrays), baseline)

"""A fitted model as data: JSON and safetensors, so that loading one runs no code and needs no torch."""

import json
from dataclasses import asdict, dataclass, field, fields
from functools import cached_property
from pathlib import Path
from typing import Any, Self

import numpy as np
import safetensors.numpy
from numpy.typing import NDArray
from safetensors import SafetensorError

from lpath_stream.errors import BundleError
from lpath_stream.features.config import FeatureConfig
from lpath_stream.images.recipe import RECIPE_VERSION, Recipe
from lpath_stream.model import bundle_files
from lpath_stream.model.probes import Probes
from lpath_stream.scoring.baseline import Baseline
from lpath_stream.scoring.calibration import Calibration
from lpath_stream.scoring.scorer import Scorer, SourceNorm
from lpath_stream.scoring.view import View, ViewSpec


@dataclass(frozen=True)
class FitReport:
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


@dataclass(frozen=True)
class Recalibration:
    parent: str  # its model id
    lineage: list[str]  # the parent, its parent, and so on
    rows: int
    first: str | None  # the times of those rows
    last: str | None


@dataclass(frozen=True)
class Bundle:
    profile: str
    false_alarm_rate: float
    recipe: Recipe
    features: FeatureConfig
    weights: dict[str, NDArray[np.generic]] = field(repr=False)
    scorer: Scorer = field(repr=False)
    probes: Probes = field(repr=False)
    report: FitReport
    recalibration: Recalibration | None = None

    @cached_property
    def model_id(self) -> str:
        return bundle_files.model_id(self._files)

    def save(self, folder: Path, overwrite: bool = False) -> None:
        bundle_files.write_files(folder, self._files, overwrite)

    @classmethod
    def load(cls, folder: Path) -> Self:
        files = bundle_files.read_files(folder)
        try:
            bundle = cls._parse(files)
        except (KeyError, TypeError, ValueError, SafetensorError) as error:
            raise bundle_files.damaged(folder, f"its content makes no sense ({error!r})") from error
        if bundle.recipe.version > RECIPE_VERSION:
            raise BundleError(f"The bundle {str(folder)!r} uses a newer decode recipe. Upgrade lpath-stream.")
        # The id belongs to the stored bytes, which another release of a library might not write again.
        vars(bundle)["_files"] = files
        return bundle

    def describe(self) -> dict[str, Any]:
        return {
            "model_id": self.model_id,
            **self._settings(),
            "true_rate_range": list(self.scorer.calibration.true_rate_range(self.false_alarm_rate)),
            "statistics": self.scorer.statistics,
            "fit": asdict(self.report),
        }

    def _settings(self) -> dict[str, Any]:
        return {
            "profile": self.profile,
            "false_alarm_rate": self.false_alarm_rate,
            "recipe": asdict(self.recipe),
            "features": asdict(self.features),
            "views": [asdict(view.spec) for view in self.scorer.views],
            "blank_limits": self.scorer.blank_limits,
            "sources": list(self.scorer.by_source),
            "recalibration": self.recalibration and asdict(self.recalibration),
        }

    @cached_property
    def _files(self) -> dict[str, bytes]:
        arrays = {name: array for view in self.scorer.views for name, array in view.arrays().items()}
        arrays |= _norm_arrays("", SourceNorm(self.scorer.calibration, self.scorer.baseline))
        for index, norm in enumerate(self.scorer.by_source.values()):
            arrays |= _norm_arrays(f"source.{index}.", norm)
        statistics = [{"name": name, **self.scorer.wording[name]} for name in self.scorer.statistics]
        return {
            "model.json": json.dumps({**self._settings(), "statistics": statistics}, indent=2).encode(),
            "network.safetensors": safetensors.numpy.save(self.weights),
            # safetensors writes an array's memory as it lies, whatever its strides say.
            "scoring.safetensors": safetensors.numpy.save(
                {name: np.ascontiguousarray(array) for name, array in arrays.items()}
            ),
            "probes.safetensors": safetensors.numpy.save(vars(self.probes)),
            "fit.json": json.dumps(asdict(self.report), indent=2).encode(),
        }

    @classmethod
    def _parse(cls, files: dict[str, bytes]) -> Self:
        model = json.loads(files["model.json"])
        arrays = safetensors.numpy.load(files["scoring.safetensors"])
        wording = {entry.pop("name"): entry for entry in model["statistics"]}
        views = [View.from_arrays(ViewSpec(**spec), arrays) for spec in model["views"]]
        calibration, baseline = _norm_from("", arrays)
        by_source = {name: _norm_from(f"source.{index}.", arrays) for index, name in enumerate(model["sources"])}
        return cls(
            profile=model["profile"],
            false_alarm_rate=model["false_alarm_rate"],
            recipe=Recipe(**model["recipe"]),
            features=FeatureConfig.from_json(model["features"]),
            weights=safetensors.numpy.load(files["network.safetensors"]),
            scorer=Scorer(list(wording), wording, views, calibration, model["blank_limits"], baseline, by_source),
            probes=Probes(**safetensors.numpy.load(files["probes.safetensors"])),
            recalibration=model["recalibration"] and Recalibration(**model["recalibration"]),
            report=FitReport(**json.loads(files["fit.json"])),
        )


def _norm_arrays(prefix: str, norm: SourceNorm) -> dict[str, Any]:
    baseline = {f"{prefix}baseline.{name}": array for name, array in vars(norm.baseline).items()}
    return {f"{prefix}calibration": norm.calibration.scores, **baseline}


def _norm_from(prefix: str, arrays: dict[str, Any]) -> SourceNorm:
    baseline = Baseline(*(arrays[f"{prefix}baseline.{own.name}"] for own in fields(Baseline)))
    return SourceNorm(Calibration(arrays[f"{prefix}calibration"]), baseline)

"""Fits the profile `vectors`. Each vector is judged by a model of the other folds, as `default` judges its images."""

import time
from collections.abc import Mapping
from dataclasses import replace
from datetime import UTC, datetime
from typing import Any

import numpy as np

from lpath_stream import __version__
from lpath_stream.common.stored import to_stored
from lpath_stream.errors import UsageError
from lpath_stream.features.vector_model import SCORED, WORDS, VectorModel
from lpath_stream.inputs.sources.reading import name_of
from lpath_stream.inputs.vectors import VectorInput
from lpath_stream.model.bundle import Bundle, FitReport
from lpath_stream.model.fitting.profiles import VECTORS
from lpath_stream.model.fitting.rates import DEFAULT_RATE, cross_fitted_budget, rate_with_advice
from lpath_stream.model.fitting.settings import FIT, FitSettings
from lpath_stream.model.fitting.splits import CROSS_FITTED_SAMPLE_SIZE, FOLDS, cross_split
from lpath_stream.model.fitting.vector_set import VectorSet, read_vector_set
from lpath_stream.model.monitor import Monitor
from lpath_stream.model.probes import Probes
from lpath_stream.scoring.calibration import images_needed
from lpath_stream.scoring.embeddings import quantised
from lpath_stream.scoring.scorer import Scorer
from lpath_stream.scoring.scorer_fitting import CrossRows, cross_fit_scorer, list_misfits
from lpath_stream.scoring.view import ViewSpec
from lpath_stream.settings.options import parse_keywords

SETTINGS = {"profile", "false_alarm_rate", "labels", "seed", "independent", "device"}
MOST_FITTED, PROBES = 10_000, 4
VIEW = ViewSpec("objects", "standard", "one-sided", SCORED, "none")


def fit_vectors(source: Any, keywords: Mapping[str, Any]) -> Monitor:
    started, given = time.monotonic(), parse_keywords("fit", FIT, keywords)
    if idle := given.keys() - SETTINGS:
        raise UsageError(f"The setting {min(idle)} would have no effect on vectors. Leave it out.")
    settings = FitSettings(**given)
    most = max(MOST_FITTED, 2 * images_needed(settings.false_alarm_rate or DEFAULT_RATE))
    found = read_vector_set(source, settings.labels, most, settings.independent)
    rate = rate_with_advice(cross_fitted_budget(found.scene_of, settings.false_alarm_rate), settings.false_alarm_rate)
    model, scorer, fitted, misfits = _fit(found, rate, settings.seed)
    report = FitReport(
        source=name_of(source),
        images={"train": fitted, "classes": 0 if found.labels is None else len(model.classes), **found.left_out},
        scenes=int(found.scene_of.max()) + 1,
        seed=settings.seed,
        device=model.device,
        best_epoch=0,
        validation_losses=[],
        stopped_early=False,
        faults={},
        misfits=misfits,
        seconds=round(time.monotonic() - started, 1),
        fitted_at=datetime.now(UTC).strftime("%Y-%m-%dT%H:%M:%SZ"),
        version=__version__,
    )
    preprocessing = VectorInput(found.vectors.shape[1])
    probes = np.random.default_rng(0).normal(size=(PROBES, preprocessing.dimensions)).astype("<f4").view(np.uint8)
    bundle = Bundle(
        VECTORS, rate, preprocessing, None, to_stored(model), scorer, Probes(probes, model.rows(probes)), report
    )
    return Monitor(bundle)


def _fit(found: VectorSet, rate: float, seed: int) -> tuple[VectorModel, Scorer, int, list[dict[str, Any]]]:
    """Returns the model, its scorer, how many vectors it was fitted on, and the oddest of them."""
    splits = cross_split(found.scene_of, rate, seed, 0, MOST_FITTED)

    def model_of(chosen: Any) -> VectorModel:
        return VectorModel.fit(found.vectors[chosen], None if found.labels is None else found.labels[chosen])

    model = model_of(splits.reference)
    extra = np.setdiff1d(splits.calibration, splits.reference)  # for a rate that needs more than are fitted on
    used, folds = np.append(splits.reference, extra), np.append(splits.folds, np.arange(len(extra)) % FOLDS)
    rows = np.empty((len(used), len(WORDS)), np.float32)
    for fold in np.unique(folds):
        others = model_of(splits.reference[splits.folds != fold])
        rows[folds == fold] = others.rows(found.vectors[used[folds == fold]].view(np.uint8))[:, : len(WORDS)]
    calibrates = np.isin(used, splits.calibration)
    embeddings = quantised(model.embeddings(found.vectors[used[calibrates]]))
    given = CrossRows(rows, folds, calibrates, np.zeros(rows.shape, bool), embeddings)
    wording = {name: {"high": high, "low": low} for name, (high, low) in WORDS.items()}
    scorer = cross_fit_scorer(wording, [VIEW], given, {}, extrapolates=False)
    sizes = np.full((2, len(WORDS)), float(CROSS_FITTED_SAMPLE_SIZE))
    scorer = replace(scorer, baseline=scorer.baseline.with_sample_sizes(sizes, int(calibrates.sum())))
    misfits = list_misfits(scorer, [found.ids[index] for index in used], rows, scorer.scores(rows))
    return model, scorer, len(splits.reference), misfits

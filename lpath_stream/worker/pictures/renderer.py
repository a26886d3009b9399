"""Chooses which of a partition's images get pictures, and has them drawn."""

from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from lpath_stream.common.stored import to_stored
from lpath_stream.inputs.previews import (
    ALERT_HEAT_MAP,
    EVIDENCE_HEAT_MAP,
    EVIDENCE_PICTURE,
    THUMBNAIL,
    Extent,
    heat_map,
)
from lpath_stream.inputs.vectors import AnyInput
from lpath_stream.model.heat_maps import HeatMap, heat_maps
from lpath_stream.model.monitor import Monitor
from lpath_stream.stream.batch import Columns
from lpath_stream.stream.step import Step
from lpath_stream.worker.commits import Output
from lpath_stream.worker.config import WorkerConfig
from lpath_stream.worker.decoding.decoder import Decoder
from lpath_stream.worker.health.metrics import Metrics
from lpath_stream.worker.images import ImageBatch
from lpath_stream.worker.outputs.writer import OutputWriter, size_of
from lpath_stream.worker.pictures.rationing import Budget, Sampler

# Each role has a budget of its own, so that a flood of alerts leaves room for the incident that it opens.
SHARES = {"alert": 0.5, "incident": 0.15, "sample": 0.2, "odd": 0.15}
ODD_P_VALUE = 0.15  # a new class is mostly this odd, though few of its images are flagged
FIRST_GUESS_BYTES = 20_000


@dataclass
class Pictures:
    """What was drawn for one partition's records. The dictionaries are by the record's index."""

    thumbnails: dict[int, dict[str, str]] = field(default_factory=dict)  # fields of alerts, rows and incidents
    regions: dict[int, dict[str, float]] | None = None  # None where the detector's verdicts never have one
    evidence: list[Output] = field(default_factory=list)


class _Subjects(NamedTuple):
    preprocessing: AnyInput
    images: ImageBatch
    verdicts: Columns
    heat_maps: dict[int, HeatMap]
    turning_points: list[int]  # the images that opened or closed an incident of their source


class ThumbnailRenderer:
    def __init__(self, config: WorkerConfig, decoder: Decoder, metrics: Metrics) -> None:
        self._config, self._decoder, self._metrics = config, decoder, metrics
        self._budgets = {role: Budget(share * config.evidence_bytes_an_hour) for role, share in SHARES.items()}
        self._sampler, self._usual_bytes = Sampler(), FIRST_GUESS_BYTES

    def draw(self, monitor: Monitor, images: ImageBatch, step: Step, writer: OutputWriter, now: int) -> Pictures:
        bundle, is_ood, pictures = monitor.bundle, step.verdicts["is_ood"], Pictures()
        maps: dict[int, HeatMap] = {}
        if not bundle.detector.is_adaptive:  # otherwise the network's maps would not explain the verdict
            found = heat_maps(monitor.engine, bundle.scorer, images.pixels_at, images.rows, is_ood)
            maps = {at: heat for at, heat in enumerate(found) if heat}
            pictures.regions = {at: to_stored(region) for at, heat in maps.items() if (region := heat.region)}
        subjects = _Subjects(bundle.preprocessing, images, step.verdicts, maps, _turning_points(images, step))
        if self._config.thumbnails:
            chosen = sorted({*np.flatnonzero(is_ood).tolist(), *subjects.turning_points})
            pictures.thumbnails = self._previews(subjects, chosen, "thumbnail", THUMBNAIL, ALERT_HEAT_MAP)
        if self._config.evidence_bytes_an_hour:
            pictures.evidence = self._evidence(subjects, writer, now)
        return pictures

    def _evidence(self, subjects: _Subjects, writer: OutputWriter, now: int) -> list[Output]:
        """A picture's size is known only when it is drawn, so the budget is first asked for the usual size."""
        images, guess, roles = subjects.images, self._usual_bytes, self._roles(subjects, now)
        chosen = [at for at, role in roles.items() if self._budgets[role].take(images.sources[at], guess, now)]
        drawn = self._previews(subjects, chosen, "picture", EVIDENCE_PICTURE, EVIDENCE_HEAT_MAP)
        outputs = []
        for at in chosen:
            origin, budget = images.origins[at], self._budgets[roles[at]]
            budget.give_back(origin.source, guess, now)
            fields: dict[str, Any] = {
                "role": roles[at],
                "image_sha256": images.sha256s[at],
                "heat_map": None,
                "observed_at": int(images.observed_at[at]),
                "p_value": float(subjects.verdicts["p_value"][at]),
            }
            if at in drawn and (output := writer.evidence(origin, images.fields[at], fields | drawn[at])):
                self._usual_bytes = (7 * self._usual_bytes + size_of(output)) // 8
                if budget.take(origin.source, size_of(output), now):
                    outputs.append(output)
                    del roles[at]
        for role in (role for role in roles.values() if role != "odd"):  # of those, it keeps as many as it can
            self._metrics.evidence_skipped.labels(role).inc()
        return outputs

    def _roles(self, subjects: _Subjects, now: int) -> dict[int, str]:
        roles, is_ood = {}, subjects.verdicts["is_ood"].tolist()
        can_be_grouped = subjects.images.embeddings.shape[1] > 0
        is_odd = ((subjects.verdicts["p_value"] <= ODD_P_VALUE) & can_be_grouped).tolist()
        for at in np.flatnonzero(subjects.images.is_scored).tolist():
            if is_ood[at]:
                roles[at] = "alert"
            elif self._sampler.is_due(subjects.images.sources[at], now):
                roles[at] = "sample"
            elif is_odd[at]:
                roles[at] = "odd"
        return roles | dict.fromkeys(subjects.turning_points, "incident")

    def _previews(
        self, subjects: _Subjects, chosen: list[int], field: str, picture: Extent, heat: Extent
    ) -> dict[int, dict[str, str]]:
        wanted = [(subjects.images.originals[at], picture) for at in chosen]
        previews = self._decoder.previews(subjects.preprocessing, wanted) if wanted else []
        drawn = {at: {field: preview} for at, preview in zip(chosen, previews, strict=False) if preview}
        for at in drawn.keys() & subjects.heat_maps.keys():
            drawn[at]["heat_map"] = heat_map(subjects.heat_maps[at].heat, heat.fitted(subjects.images.sizes[at]))
        return drawn


def _turning_points(images: ImageBatch, step: Step) -> list[int]:
    return [
        change.at
        for change in step.incidents
        if not change.event and images.is_scored[change.at] and change.source in (images.sources[change.at], None)
    ]

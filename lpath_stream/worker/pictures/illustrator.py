"""Chooses which of a partition's scored images get pictures, and has them drawn."""

from collections.abc import Collection
from typing import Any, NamedTuple

import numpy as np

from lpath_stream.inputs.preprocessing import Preprocessing
from lpath_stream.inputs.previews import (
    ALERT_HEAT_MAP,
    EVIDENCE_HEAT_MAP,
    EVIDENCE_PICTURE,
    THUMBNAIL,
    Extent,
    heat_map,
)
from lpath_stream.log.scored import Scored
from lpath_stream.model.heat_maps import HeatMap
from lpath_stream.worker.commits import Output
from lpath_stream.worker.config import WorkerConfig
from lpath_stream.worker.decoding.decoder import Decoder
from lpath_stream.worker.decoding.outcomes import Original
from lpath_stream.worker.health.metrics import Metrics
from lpath_stream.worker.outputs.writer import OutputWriter, size_of
from lpath_stream.worker.pictures.budget import Budget
from lpath_stream.worker.pictures.sampling import Sampler

# Each role has a budget of its own, so that a flood of alerts leaves room for the incident that it opens.
SHARES = {"alert": 0.5, "incident": 0.2, "sample": 0.3}
FIRST_GUESS_BYTES = 20_000


class Subjects(NamedTuple):
    """Scored images, with what their pictures are drawn from."""

    images: Scored
    preprocessing: Preprocessing
    values: list[Original]
    sizes: list[tuple[int, int]]
    heat_maps: list[HeatMap | None]
    turning_points: Collection[int]  # the images that opened or closed an incident of their source


class Illustrator:
    def __init__(self, config: WorkerConfig, decoder: Decoder, metrics: Metrics) -> None:
        self._config, self._decoder, self._metrics = config, decoder, metrics
        self._budgets = {role: Budget(share * config.evidence_bytes_an_hour) for role, share in SHARES.items()}
        self._sampler, self._usual_bytes = Sampler(), FIRST_GUESS_BYTES

    def thumbnails(self, subjects: Subjects) -> dict[int, dict[str, str]]:
        """By image: the fields that go into its alert, its row and its incident."""
        if not self._config.thumbnails:
            return {}
        chosen = sorted({*np.flatnonzero(subjects.images.verdicts.is_ood).tolist(), *subjects.turning_points})
        return self._draw(subjects, chosen, "thumbnail", THUMBNAIL, ALERT_HEAT_MAP)

    def evidence(self, subjects: Subjects, writer: OutputWriter, now: int) -> list[Output]:
        """A picture's size is known only when it is drawn, so the budget is first asked for the usual size."""
        if not self._config.evidence_bytes_an_hour:
            return []
        images, guess, roles = subjects.images, self._usual_bytes, self._roles(subjects, now)
        chosen = [i for i, role in roles.items() if self._budgets[role].take(images.origins[i].source, guess, now)]
        drawn, outputs = self._draw(subjects, chosen, "picture", EVIDENCE_PICTURE, EVIDENCE_HEAT_MAP), []
        for index in chosen:
            origin, budget = images.origins[index], self._budgets[roles[index]]
            budget.give_back(origin.source, guess, now)
            fields: dict[str, Any] = {
                "role": roles[index],
                "image_sha256": images.image_sha256s[index],
                "heat_map": None,
            }
            fields |= {"p_value": float(images.verdicts.p_values[index])}
            if index in drawn and (output := writer.evidence(origin, fields | drawn[index])):
                self._usual_bytes = (7 * self._usual_bytes + size_of(output)) // 8
                if budget.take(origin.source, size_of(output), now):
                    outputs.append(output)
                    del roles[index]
        for role in roles.values():
            self._metrics.evidence_skipped.labels(role).inc()
        return outputs

    def _roles(self, subjects: Subjects, now: int) -> dict[int, str]:
        roles, flags = {}, subjects.images.verdicts.is_ood.tolist()
        for index, (origin, is_flagged) in enumerate(zip(subjects.images.origins, flags, strict=True)):
            if is_flagged:
                roles[index] = "alert"
            elif self._sampler.is_due(origin.source, now):
                roles[index] = "sample"
        return roles | dict.fromkeys(subjects.turning_points, "incident")

    def _draw(
        self, subjects: Subjects, chosen: list[int], field: str, picture: Extent, heat: Extent
    ) -> dict[int, dict[str, str]]:
        wanted = [(subjects.values[index], picture) for index in chosen]
        previews = self._decoder.previews(subjects.preprocessing, wanted) if wanted else []
        drawn = {index: {field: preview} for index, preview in zip(chosen, previews, strict=False)}
        for index, fields in drawn.items():
            if found := subjects.heat_maps[index]:
                fields["heat_map"] = heat_map(found.heat, heat.fitted(subjects.sizes[index]))
        return drawn

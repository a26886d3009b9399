"""Decoded records to verdicts and incidents. The worker and `backtest` both run this."""

from collections.abc import Iterable
from dataclasses import replace
from typing import Any, NamedTuple, Self, TypeAlias

import numpy as np
from numpy.typing import NDArray

from lpath_stream.common.fault_names import OTHER
from lpath_stream.inputs.preprocessing import Pixels, Preprocessing
from lpath_stream.log.messages import Origin
from lpath_stream.log.scored import Scored
from lpath_stream.model.monitor import Monitor
from lpath_stream.stream.fleet import Frames, Tests, reasons_of, verdicts_of
from lpath_stream.stream.partition import IncidentChange, Interruption, PartitionIncidents
from lpath_stream.stream.rules import IncidentRules
from lpath_stream.stream.source_tests import Records
from lpath_stream.worker.decoding.outcomes import Decoded, Outcome

Entries: TypeAlias = list[tuple[Origin, Outcome]]


class Measured(NamedTuple):
    """Outcomes, and the rows and embeddings of those that are images."""

    outcomes: list[Outcome]
    rows: NDArray[np.float32]
    embeddings: NDArray[np.int8]

    @classmethod
    def joined(cls, parts: list[Self]) -> Self:
        outcomes, rows, embeddings = zip(*parts, strict=True)
        return cls([it for part in outcomes for it in part], np.concatenate(rows), np.concatenate(embeddings))


def measure(monitor: Monitor, outcomes: list[Outcome]) -> Measured:
    return Measured(outcomes, *monitor.measure(pixels_of(outcomes, monitor.bundle.preprocessing)))


def pixels_of(outcomes: Iterable[Outcome], preprocessing: Preprocessing) -> Pixels:
    content = b"".join(outcome.pixels for outcome in outcomes if isinstance(outcome, Decoded))
    return np.frombuffer(content, np.uint8).reshape(-1, preprocessing.length)


def score_by_bundle(monitor: Monitor, entries: Entries, measured: Measured) -> Scored:
    scorer, rate, rows = monitor.bundle.scorer, monitor.false_alarm_rate, measured.rows
    origins = [origin for origin, outcome in entries if isinstance(outcome, Decoded)]
    digests = [outcome.image_sha256 for _, outcome in entries if isinstance(outcome, Decoded)]
    verdicts = scorer.judge(rows, rate, [origin.source for origin in origins])
    diagnoses = scorer.diagnose(rows, verdicts.is_ood & (scorer.known_cameras is None))
    reasons = [found.reasons for found in diagnoses]
    optional: dict[str, list[Any]] = {"cause": [found.cause for found in diagnoses]}
    if measured.embeddings.shape[1]:
        optional["embedding"] = [embedding.tobytes() for embedding in measured.embeddings]
    return Scored(origins, digests, scorer.statistics, rows, verdicts, reasons, rate, [{}] * len(origins), optional)


class Judge(NamedTuple):
    """For the records of one partition, in order."""

    monitor: Monitor
    tests: Tests
    rules: IncidentRules

    def follow(
        self, entries: Entries, images: Scored, observed_at: int, waiting: list[Interruption]
    ) -> tuple[Scored, list[IncidentChange]]:
        """Cameras replace the bundle's verdicts with their own."""
        bundle, records = self.monitor.bundle, _records(entries, images)
        if isinstance(self.tests, PartitionIncidents):
            return images, self.tests.observe(records, bundle.scorer, bundle.model_id, self.rules)
        assert bundle.scorer.known_cameras
        descriptors = bundle.preprocessing.descriptors(
            pixels_of((outcome for _, outcome in entries), bundle.preprocessing)
        )
        by_record = dict(zip(np.flatnonzero(records.is_scored).tolist(), descriptors, strict=True))
        frames = Frames(by_record, images.false_alarm_rate, observed_at)
        seen, changes = self.tests.observe(records, frames, bundle.scorer.known_cameras, self.rules, waiting)
        optional: dict[str, list[Any]] = {
            "cause": [OTHER if frame.is_ood else None for frame in seen],  # its incident names the kind
            "is_learning": [frame.is_learning for frame in seen],
            "bundle_score": images.verdicts.scores.tolist(),
            "look": [look.tobytes() for look in descriptors],
        }
        reasons = [reasons_of(frame.reasons) for frame in seen]
        return replace(images, verdicts=verdicts_of(seen), reasons=reasons, optional=optional), changes


def _records(entries: Entries, images: Scored) -> Records:
    count, is_scored = len(entries), np.array([isinstance(outcome, Decoded) for _, outcome in entries])
    rows, scores, p_values = np.zeros((count, len(images.statistics)), np.float32), np.zeros(count), np.zeros(count)
    rows[is_scored], scores[is_scored], p_values[is_scored] = (
        images.rows,
        images.verdicts.scores,
        images.verdicts.p_values,
    )
    origins = [origin for origin, _ in entries]
    times = np.array([-1 if origin.timestamp is None else origin.timestamp for origin in origins])
    sources = [origin.source for origin in origins]
    named = sources if sources.count(None) < count else None
    errors = [None if isinstance(outcome, Decoded) else outcome for _, outcome in entries]
    offsets = np.array([origin.offset for origin in origins])
    return Records(offsets, times, named, is_scored, rows, scores, p_values, errors)

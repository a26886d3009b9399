"""Streams of feature rows: drawn from pools of scored images, and run through the worker's own tests."""

from collections.abc import Iterator
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from lpath_stream.scoring.scorer import Scorer
from lpath_stream.stream.batch import Batch
from lpath_stream.stream.detectors.drift.detector import DriftDetector
from lpath_stream.stream.incidents import IncidentChange
from lpath_stream.stream.rules import IncidentRules
from lpath_stream.stream.step import Stream

FRAMES, MOST_SHIFT, NOISE, FLICKER = 30, 3, 1.0, 0.01
CHUNK = 2048

Indices = NDArray[np.int64]


class Pool(NamedTuple):
    rows: NDArray[np.float32]
    embeddings: NDArray[np.int8]
    scores: NDArray[np.float64]
    p_values: NDArray[np.float64]

    @classmethod
    def scored(cls, scorer: Scorer, rows: NDArray[np.float32], embeddings: NDArray[np.int8]) -> Self:
        return cls(rows, embeddings, *scorer.judge(rows, 0.01, None, embeddings)[:2])

    @classmethod
    def joined(cls, *parts: Self) -> Self:
        return cls(*map(np.concatenate, zip(*parts, strict=True)))

    def take(self, chosen: Indices | NDArray[np.bool_] | slice) -> "Pool":
        return Pool(self.rows[chosen], self.embeddings[chosen], self.scores[chosen], self.p_values[chosen])


def batch_of(rows: NDArray[np.float32], first_offset: int = 0, embeddings: NDArray[np.int8] | None = None) -> Batch:
    """Makes a batch of images without a source, a second apart."""
    count, offsets = len(rows), first_offset + np.arange(len(rows))
    return Batch(
        offsets=offsets,
        places=np.column_stack([np.zeros_like(offsets), offsets]),
        timestamps=1000 * offsets,
        observed_at=np.zeros(count, np.int64),
        sources=[None] * count,
        is_scored=np.ones(count, bool),
        is_foreign=np.zeros(count, bool),
        picked_from=np.ones(count, np.int64),
        fields=[{}] * count,
        is_faulty=np.zeros(count, bool),
        errors=[None] * count,
        rows=rows,
        embeddings=np.empty((count, 0), np.int8) if embeddings is None else embeddings,
        descriptors=np.empty((count, 0), np.uint8),
        false_alarm_rates=np.full(count, 0.01),
    )


def drift_messages(detector: DriftDetector, pool: Pool, stream: Indices, between: float) -> Iterator[IncidentChange]:
    """Yields each with `at` counted from the start of the stream."""
    followed, rules = Stream("benchmark", detector.name, since=0), IncidentRules(between)
    for start in range(0, len(stream), CHUNK):
        rows, embeddings, scores, p_values = pool.take(stream[start : start + CHUNK])
        step = followed.follow(
            batch_of(rows, start, embeddings), {"score": scores, "p_value": p_values}, detector, rules, ()
        )
        yield from (change._replace(at=start + change.at) for change in step.incidents if change.kind == "drift")


def clip_of(picture: NDArray[np.uint8], rng: np.random.Generator, frames: int = FRAMES) -> NDArray[np.uint8]:
    """A camera that drifts by whole pixels, with sensor noise and flicker."""
    padded = np.pad(picture, ((MOST_SHIFT,) * 2, (MOST_SHIFT,) * 2, (0, 0)), mode="reflect")
    moves = rng.choice([-1, 0, 1], (frames, 2), p=[0.15, 0.7, 0.15]).cumsum(axis=0)
    corners = (rng.integers(2 * MOST_SHIFT + 1, size=2) + moves).clip(0, 2 * MOST_SHIFT)
    clip = np.array([padded[top : top + len(picture), left : left + len(picture)] for top, left in corners])
    lit = clip * rng.normal(1, FLICKER, (frames, 1, 1, 1)) + rng.normal(0, NOISE, clip.shape)
    return np.array(lit.round().clip(0, 255), np.uint8)


def video(clips: range, frames_a_scene: int, length: int, rng: np.random.Generator) -> Indices:
    """Of a pool that holds FRAMES rows a clip. A longer scene plays its clip back and forth."""
    swing = np.abs((np.arange(frames_a_scene) + FRAMES - 1) % (2 * FRAMES - 2) - FRAMES + 1)
    scenes = rng.integers(clips.start, clips.stop, -(-length // frames_a_scene))
    return np.array((FRAMES * scenes[:, None] + swing).ravel()[:length])

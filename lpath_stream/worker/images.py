"""Measures decoded records into the one columnar batch that every later step reads."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import chain
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from lpath_stream.common.field_names import NO_FIELDS
from lpath_stream.errors import ImageError
from lpath_stream.inputs.preprocessing import Pixels
from lpath_stream.log.messages import Origin
from lpath_stream.model.monitor import Monitor
from lpath_stream.stream.batch import Batch
from lpath_stream.stream.dead_letters import is_fault
from lpath_stream.worker.batch_reader import InputBatch, LostRecords
from lpath_stream.worker.decoding.outcomes import Arrival, Decoded, Further, Original, Outcome, arrival_of
from lpath_stream.worker.decoding.pool import Decoding
from lpath_stream.worker.further_images import choose_image
from lpath_stream.worker.health.metrics import Metrics

NO_IMAGE = Decoded(b"", "", (0, 0))
LEAST_AT_ONCE = 16  # a share may hold only four large photos, which cost the network half as much again


@dataclass(frozen=True)
class ImageBatch(Batch):
    """Adds to the stream's batch what the outputs need of each record."""

    origins: list[Origin]
    arrivals: list[Arrival]
    originals: list[Original]  # what pictures are drawn from
    pixels: list[bytes]
    sha256s: list[str]
    sizes: list[tuple[int, int]]
    image_counts: list[int]  # how many images each record has that were scored
    image_indices: list[int]  # which of them the other columns are about

    @classmethod
    def measured(
        cls, monitor: Monitor, origins: list[Origin], values: list[bytes | None], outcomes: list[Outcome], clock: int
    ) -> Self:
        preprocessing, count = monitor.bundle.preprocessing, len(outcomes)
        errors = [outcome if isinstance(outcome, ImageError) else None for outcome in outcomes]
        images = [outcome if isinstance(outcome, Decoded) else NO_IMAGE for outcome in outcomes]
        arrivals = [arrival_of(outcome) for outcome in outcomes]
        originals: list[Original] = [arrival.kept or value for arrival, value in zip(arrivals, values, strict=True)]
        is_scored = np.array([error is None for error in errors], bool)
        counts, indices = np.array([1 + len(image.others) for image in images], np.int64), np.zeros(count, np.int64)
        pixels = _stacked([image.pixels for image in images if not image.others], preprocessing.length)
        is_single, rates = is_scored & (counts == 1), np.full(count, monitor.false_alarm_rate)
        rows, embeddings = (_scattered(column, is_single) for column in monitor.measure(pixels))
        for at in np.flatnonzero(counts > 1).tolist():
            choice = choose_image(monitor, images[at], origins[at].source)
            images[at], indices[at], rates[at], rows[at], embeddings[at] = choice
            arrivals[at] = choice.image.arrival
            originals[at] = Further(values[at], choice.number) if choice.number else originals[at]
        return cls(
            offsets=np.array([origin.offset for origin in origins], np.int64),
            places=np.array([(origin.partition, origin.offset) for origin in origins], np.int64).reshape(count, 2),
            timestamps=np.array([-1 if origin.timestamp is None else origin.timestamp for origin in origins], np.int64),
            observed_at=np.full(count, clock),
            sources=[origin.source for origin in origins],
            is_scored=is_scored,
            is_foreign=np.zeros(count, bool),
            is_faulty=np.array([error is not None and is_fault(error.message) for error in errors], bool),
            errors=errors,
            rows=rows,
            descriptors=_scattered(preprocessing.descriptors(pixels), is_single),
            false_alarm_rates=rates,
            picked_from=np.where(indices > 0, counts, 1),
            fields=[NO_FIELDS] * count,
            origins=origins,
            arrivals=arrivals,
            originals=originals,
            pixels=[image.pixels for image in images],
            sha256s=[image.image_sha256 for image in images],
            sizes=[image.size for image in images],
            embeddings=embeddings,
            image_counts=counts.tolist(),
            image_indices=indices.tolist(),
        )

    @classmethod
    def joined(cls, parts: list[Self]) -> Self:
        columns: dict[str, Any] = {}
        for name, first in vars(parts[0]).items():
            pieces = [getattr(part, name) for part in parts]
            columns[name] = list(chain.from_iterable(pieces)) if isinstance(first, list) else np.concatenate(pieces)
        return cls(**columns)

    def pixels_at(self, indices: list[int]) -> Pixels:
        return _stacked([self.pixels[index] for index in indices], len(self.pixels[indices[0]]))


def measure_batch(monitor: Monitor, batch: InputBatch, decoding: Decoding, metrics: Metrics) -> ImageBatch:
    """Measures the shares as they are decoded. It touches no state, so it may run ahead in another thread."""
    parts, start = [], 0
    for share in _at_least(LEAST_AT_ONCE, decoding.shares()) if batch.records else [[]]:
        part = slice(start, start + len(share))
        outcomes = [
            record.error() if isinstance(record, LostRecords) else outcome
            for record, outcome in zip(batch.records[part], share, strict=True)
        ]
        with metrics.timing("features"):
            parts.append(
                ImageBatch.measured(monitor, batch.origins[part], decoding.values[part], outcomes, batch.clock)
            )
        start = part.stop
    return ImageBatch.joined(parts)


def _at_least(count: int, shares: Iterator[list[Outcome]]) -> Iterator[list[Outcome]]:
    for outcomes in shares:
        while len(outcomes) < count and (more := next(shares, None)):
            outcomes = outcomes + more
        yield outcomes


def _stacked(pixels: list[bytes], length: int) -> Pixels:
    return np.frombuffer(b"".join(pixels), np.uint8).reshape(-1, length)


def _scattered(values: NDArray[Any], is_scored: NDArray[np.bool_]) -> NDArray[Any]:
    """Puts each image's values at its record's place, with zeros for the dead letters."""
    column = np.zeros((len(is_scored), values.shape[1]), values.dtype)
    column[is_scored] = values
    return column

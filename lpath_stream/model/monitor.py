"""Scores images with a bundle, and returns their verdicts."""

import os
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Self, TypeAlias, TypeVar, cast

import numpy as np
from numpy.typing import NDArray

from lpath_stream.common.stored import stored_as
from lpath_stream.errors import ImageError, ImageErrorCode, UsageError
from lpath_stream.features.engines import Engine
from lpath_stream.inputs.preprocessing import Pixels
from lpath_stream.inputs.regions import Region
from lpath_stream.inputs.sources.reading import Item, Source, read_source
from lpath_stream.inputs.sources.vectors import read_vectors
from lpath_stream.model.bundle import Bundle
from lpath_stream.model.bundle_files import MANIFEST, is_bundle
from lpath_stream.model.engine_choice import engines_for, first_that_agrees
from lpath_stream.model.heat_maps import heat_maps
from lpath_stream.scoring.embeddings import quantised
from lpath_stream.scoring.reasons import Reason

DEFAULT_BATCH_SIZE = 256
ArrowBatch = TypeVar("ArrowBatch")
AnyBundle: TypeAlias = "Monitor | Bundle | str | os.PathLike[str]"


@dataclass(frozen=True)
class Verdict:
    id: str
    score: float
    p_value: float
    is_ood: bool
    reasons: list[Reason]
    statistics: dict[str, float] = field(repr=False)
    region: Region | None = None  # where a flagged image is most unusual, if a view that flagged it can tell
    cause: str | None = None  # of a flagged image: a fault's name, "new-content" or "other"
    embedding: bytes | None = field(default=None, repr=False)  # signed bytes, as they are logged


@stored_as("id error message")
@dataclass(frozen=True)
class Unreadable:
    """Stands for an image that can't be read. It has no `is_ood`, so that it can't be taken for a normal image."""

    id: str
    error: ImageErrorCode
    message: str


class Monitor:
    """Runs a bundle on images. Without an `engine`, it uses ONNX Runtime or PyTorch on `device`."""

    def __init__(
        self,
        bundle: AnyBundle,
        device: str = "auto",
        false_alarm_rate: float | None = None,
        engine: Engine | None = None,
    ) -> None:
        self.bundle = bundle = as_bundle(bundle)
        self.false_alarm_rate = bundle.false_alarm_rate if false_alarm_rate is None else false_alarm_rate
        bundle.check_rate(self.false_alarm_rate)
        self.engine = first_that_agrees(bundle, [engine] if engine else engines_for(bundle, device))
        self._asked_for = engine or device

    def __reduce__(self) -> tuple[Any, ...]:
        """An engine can't be pickled, so the other process makes its own, for the device that it has."""
        return _unpickled, (self.bundle, self.false_alarm_rate, self._asked_for)

    @classmethod
    def load(cls, path: str | os.PathLike[str], *, device: str = "auto", false_alarm_rate: float | None = None) -> Self:
        return cls(path, device, false_alarm_rate)

    def save(self, path: str | os.PathLike[str], *, overwrite: bool = False) -> None:
        """Saves the bundle as it was fitted, with the rate that it was fitted for."""
        self.bundle.save(path, overwrite)

    @property
    def model_id(self) -> str:
        return self.bundle.model_id

    @property
    def device(self) -> str:
        return str(self.engine.device)

    def score(
        self, images: Source, *, batch_size: int = DEFAULT_BATCH_SIZE, every: float | None = None
    ) -> list[Verdict]:
        """Returns a verdict for each image, in order. It raises `ImageError` at one that can't be read.

        From a video it takes a frame `every` so many seconds, or else every frame.
        """
        verdicts = []
        for result in self.scan(images, batch_size=batch_size, every=every):
            if isinstance(result, Unreadable):
                raise ImageError(
                    result.error,
                    f"Image {result.id!r}: {result.message}. Monitor.scan goes on past such images.",
                )
            verdicts.append(result)
        return verdicts

    def scan(
        self, images: Source, *, batch_size: int = DEFAULT_BATCH_SIZE, every: float | None = None
    ) -> Iterator[Verdict | Unreadable]:
        """Scores lazily, and yields an `Unreadable` in the place of an image that can't be read."""
        return self.scan_items(self.read(images, every), batch_size)

    def score_batch(self, batch: ArrowBatch, column: str) -> ArrowBatch:
        """Scores a column of an Arrow table or record batch, as Ray Data and Spark hand them over.

        It returns the batch with the columns `score`, `p_value`, `is_ood`, `cause` and `error`. A row that can't be
        read has only the last.
        """
        from lpath_stream.model import tables

        items = tables.items_in(batch, column, self.bundle.takes_vectors)
        return cast(ArrowBatch, tables.with_verdicts(batch, list(self.scan_items(items, DEFAULT_BATCH_SIZE))))

    def read(self, source: Source, every: float | None = None, in_any_order: bool = False) -> Iterator[Item]:
        """Reads a source's images, or its vectors if the bundle takes those."""
        return read_for(self.bundle, source, every, in_any_order)

    def scan_items(self, items: Iterable[Item], batch_size: int) -> Iterator[Verdict | Unreadable]:
        if batch_size < 1:
            raise UsageError(f"The batch size must be 1 or more, not {batch_size}.")
        batch: list[tuple[str, Pixels] | Unreadable] = []
        for item in items:
            try:  # decoded at once, so that a batch never holds full-size images
                batch.append((item.id, self.bundle.preprocessing.pixels(item.image())))
            except ImageError as error:
                batch.append(Unreadable(item.id, error.code, error.message))
            if len(batch) == batch_size:
                yield from self._in_order(batch)
                batch = []
        yield from self._in_order(batch)

    def measure(self, pixels: Pixels) -> tuple[NDArray[np.float32], NDArray[np.int8]]:
        """Returns each image's statistics, and its embedding as it is logged, which is empty if the bundle has none."""
        rows, embeddings = np.split(self.engine.rows(pixels), [len(self.bundle.scorer.statistics)], axis=1)
        return np.ascontiguousarray(rows), quantised(embeddings)

    def judge(self, ids: list[str], pixels: Pixels) -> list[Verdict]:
        """Returns the verdicts of images that are already preprocessed."""
        scorer = self.bundle.scorer
        rows, embeddings = self.measure(pixels)
        scores, p_values, is_ood = scorer.judge(
            rows, self.bundle.rate_for_single_images(self.false_alarm_rate), None, embeddings
        )
        diagnoses = scorer.diagnose(rows, is_ood, embeddings)
        maps = heat_maps(self.engine, scorer, pixels.__getitem__, rows, is_ood)
        return [
            Verdict(
                id=name,
                score=float(scores[index]),
                p_value=float(p_values[index]),
                is_ood=bool(is_ood[index]),
                reasons=list(diagnosis.reasons),
                statistics=dict(zip(scorer.statistics, rows[index].tolist(), strict=True)),
                region=heat_map.region if heat_map else None,
                cause=diagnosis.cause,
                embedding=embeddings[index].tobytes() or None,
            )
            for index, (name, diagnosis, heat_map) in enumerate(zip(ids, diagnoses, maps, strict=True))
        ]

    def _in_order(self, batch: list[tuple[str, Pixels] | Unreadable]) -> list[Verdict | Unreadable]:
        readable = [entry for entry in batch if isinstance(entry, tuple)]
        verdicts = iter(self.judge([name for name, _ in readable], np.array([pixels for _, pixels in readable])))
        return [next(verdicts) if isinstance(entry, tuple) else entry for entry in batch]


def read_for(bundle: Bundle, source: Source, every: float | None = None, in_any_order: bool = False) -> Iterator[Item]:
    if bundle.takes_vectors:
        return (item for item, _ in read_vectors(source))
    return read_source(source, every, in_any_order)


_latest_unpickled: dict[tuple[str, float, str], Monitor] = {}


def _unpickled(bundle: Bundle, rate: float, asked_for: str | Engine) -> Monitor:
    """Keeps the latest, since Ray and Spark send the same monitor with every task, and an engine is slow to make."""
    if not isinstance(asked_for, str):
        return Monitor(bundle, false_alarm_rate=rate, engine=asked_for)
    key = (bundle.model_id, rate, asked_for)
    known = _latest_unpickled.get(key)
    if known is None:
        _latest_unpickled.clear()
        known = _latest_unpickled[key] = Monitor(bundle, asked_for, rate)
    monitor = object.__new__(Monitor)
    vars(monitor).update(vars(known), bundle=bundle)
    return monitor


def as_bundle(given: AnyBundle) -> Bundle:
    if isinstance(given, str | os.PathLike):
        return Bundle.load(given)
    if not isinstance(given, Monitor | Bundle):
        raise UsageError(f"A bundle is its folder, a Bundle or a Monitor, not a {type(given).__name__}.")
    return given if isinstance(given, Bundle) else given.bundle


def load_bundles(given: AnyBundle) -> list[Bundle]:
    """Loads a bundle, or each of a folder of bundles."""
    manifests = sorted(Path(given).glob(f"[!.]*/{MANIFEST}")) if isinstance(given, str | os.PathLike) else []
    inside: list[AnyBundle] = [found.parent for found in manifests if is_bundle(found.parent)]
    return [as_bundle(one) for one in inside or [given]]


def as_monitor(given: AnyBundle, device: str = "auto", false_alarm_rate: float | None = None) -> Monitor:
    if not isinstance(given, Monitor):
        return Monitor(given, device, false_alarm_rate)
    if false_alarm_rate or device != "auto":
        raise UsageError("A Monitor has its own device and false_alarm_rate. Give them to Monitor.load instead.")
    return given

"""The worker's own pipeline on an endless backlog, with an archive in the place of the broker."""

import time
from collections import Counter
from collections.abc import Iterator
from contextlib import ExitStack, closing
from itertools import count
from pathlib import Path
from typing import Any, cast

import pyarrow.parquet as pq

from lpath_stream import LPathError, Monitor
from lpath_stream.common.machine import now_ms
from lpath_stream.kafka.cluster import MAX_MESSAGE_BYTES
from lpath_stream.kafka.consumer import Record
from lpath_stream.kafka.topic_admin import TopicInfo
from lpath_stream.log.archive.writer import Archive
from lpath_stream.log.schema import FEATURES
from lpath_stream.log.topic_names import Topics
from lpath_stream.worker.batch_reader import InputBatch
from lpath_stream.worker.changelog import Changelog
from lpath_stream.worker.commits import Committer, Transaction
from lpath_stream.worker.config import Labels, WorkerConfig
from lpath_stream.worker.decoding.pool import DecoderPool
from lpath_stream.worker.encoding import Encoder
from lpath_stream.worker.fields import FieldReader
from lpath_stream.worker.health.activity import Activity
from lpath_stream.worker.health.metrics import STAGES, Metrics
from lpath_stream.worker.health.watchdog import Watchdog
from lpath_stream.worker.loop import WorkerLoop
from lpath_stream.worker.origins import origin_of
from lpath_stream.worker.outputs.chains import Chains
from lpath_stream.worker.pictures.renderer import ThumbnailRenderer
from lpath_stream.worker.preflight import CheckedTopics
from lpath_stream.worker.reloading import Reloader
from lpath_stream.worker.state_topic import StateTopic
from lpath_stream.worker.streams import Streams

TOPICS, TIMED = Topics("images"), [stage for stage in STAGES if stage != "read"]
COLUMNS = ["images a second", "decoding alone", *(f"{stage}, µs" for stage in TIMED), "the worker's own CPU, µs"]
ABSENT: Any = None  # what only a broker needs


class Archiver:
    needs_consumer = False

    def __init__(self, archive: Archive) -> None:
        self._archive = archive

    def commit(self, transaction: Transaction) -> None:
        for output in transaction.outputs:
            if output.topic == TOPICS.features and output.value:
                self._archive.add(FEATURES, output.value, "segment")
        if self._archive.full:
            self._archive.flush({})


def measure_pipeline(monitor: Monitor, files: list[bytes], decoders: int, seconds: float, log: Path) -> list[str]:
    """A cell for each of `COLUMNS`."""
    config, source, metrics = WorkerConfig(TOPICS, "check"), TopicInfo(TOPICS.input, None, 1), Metrics()
    size = min(config.batch.images, config.batch.bytes * len(files) // sum(map(len, files)))
    values: list[bytes | None] = [files[at % len(files)] for at in range(size)]
    with ExitStack() as stack:
        hold, totals, batches = stack.enter_context, Counter[str](), _backlog(values)
        pool, archive = hold(closing(DecoderPool(decoders, config.messages, metrics))), hold(Archive(log))
        checked = CheckedTopics(
            source, ABSENT, dict.fromkeys([*TOPICS.outputs, TOPICS.evidence], MAX_MESSAGE_BYTES), {}
        )
        watchdog, streams = Watchdog(config.health.stuck_after), Streams(source, config.incidents, [])
        changelog, renderer = (
            Changelog(StateTopic(ABSENT, TOPICS.state, 1), source),
            ThumbnailRenderer(config, pool.for_previews, metrics),
        )
        encoder = Encoder(config, checked, changelog, Chains(source, None), renderer, {})
        committer, activity = cast(Committer, Archiver(archive)), Activity(ABSENT, streams, metrics, watchdog, totals)
        bundles = Reloader(monitor, None, metrics)
        loop = WorkerLoop(
            config,
            bundles,
            ABSENT,
            ABSENT,
            pool,
            FieldReader(config, dict),
            streams,
            encoder,
            committer,
            activity,
            metrics,
            watchdog,
            ABSENT,
            ABSENT,
        )
        hold(closing(loop))

        def run_for(seconds: float) -> list[float]:
            """The images, and the seconds that they took: by the clock, in each stage, and of this process's CPU."""
            before, end = readings(), time.perf_counter() + seconds
            loop.advance(next(batches))
            while time.perf_counter() < end:
                loop.advance(next(batches))
            while loop.is_busy:
                loop.advance(None)
            archive.flush({})
            return [now - then for now, then in zip(readings(), before, strict=True)]

        def readings() -> list[float]:
            sums = (metrics.registry.get_sample_value("lpath_stage_seconds_sum", {"stage": name}) for name in TIMED)
            return [totals["records"], time.perf_counter(), *(value or 0 for value in sums), time.process_time()]

        run_for(0)  # starts the decoders
        images, elapsed, *spent = run_for(seconds)
        alone = _decoding_alone(monitor, pool, values, seconds)
    if (rows := len(pq.read_table(log / FEATURES, columns=["offset"]))) != totals["records"]:
        raise LPathError(f"The log has {rows:,} rows for {totals['records']:,} images.")
    return [f"{number:,.0f}" for number in (images / elapsed, alone, *(1e6 * each / images for each in spent))]


def _backlog(values: list[bytes | None]) -> Iterator[InputBatch]:
    for first in count(0, len(values)):
        records = [Record(TOPICS.input, 0, offset, now_ms(), None, value) for offset, value in enumerate(values, first)]
        origins = [
            origin_of(record, record.offset - 1 if record.offset else None, None, Labels()) for record in records
        ]
        yield InputBatch(records, origins, None, True, now_ms())


def _decoding_alone(monitor: Monitor, pool: DecoderPool, values: list[bytes | None], seconds: float) -> float:
    started, images, decoding = time.perf_counter(), 0, pool.start(monitor.bundle.preprocessing, values)
    while time.perf_counter() - started < seconds:
        decoding, earlier = pool.start(monitor.bundle.preprocessing, values), decoding
        images += len(earlier.outcomes())
    return (images + len(decoding.outcomes())) / (time.perf_counter() - started)

"""The worker's own pipeline on an endless backlog, with an archive in the place of the broker."""

import time
from collections import Counter
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, closing
from itertools import count
from pathlib import Path
from types import SimpleNamespace
from typing import Any, cast

import pyarrow.parquet as pq

from lpath_stream import LPathError, Monitor
from lpath_stream.common.machine import now_ms
from lpath_stream.kafka.cluster import MAX_MESSAGE_BYTES
from lpath_stream.kafka.topic_admin import TopicInfo
from lpath_stream.log.archive.writer import Archive
from lpath_stream.log.schema import FEATURES
from lpath_stream.log.topic_names import Topics
from lpath_stream.worker.batch_reader import Batch
from lpath_stream.worker.commits import Committer, Output
from lpath_stream.worker.config import WorkerConfig
from lpath_stream.worker.decoding.pool import DecoderPool
from lpath_stream.worker.health.activity import Activity
from lpath_stream.worker.health.metrics import STAGES, Metrics
from lpath_stream.worker.health.watchdog import Watchdog
from lpath_stream.worker.outputs.chains import Chains
from lpath_stream.worker.pictures.illustrator import Illustrator
from lpath_stream.worker.pipeline import Pipeline
from lpath_stream.worker.preflight import CheckedTopics
from lpath_stream.worker.processing import Processor
from lpath_stream.worker.state.partitions import IncidentStates

TOPICS, TIMED = Topics("images"), [stage for stage in STAGES if stage != "read"]
COLUMNS = ["images a second", "decoding alone", *(f"{stage}, µs" for stage in TIMED), "the worker's own CPU, µs"]
ABSENT: Any = None  # what only a broker needs


class Archiver:
    needs_consumer = False

    def __init__(self, archive: Archive) -> None:
        self._archive = archive

    def commit(self, batch: Batch, outputs: list[Output], chains: Mapping[int, str]) -> None:
        for output in outputs:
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
        checked = CheckedTopics(source, dict.fromkeys([*TOPICS.outputs, TOPICS.evidence], MAX_MESSAGE_BYTES))
        states, watchdog = IncidentStates(ABSENT, source, TOPICS.state), Watchdog(config.health.stuck_after)
        illustrator = Illustrator(config, pool.for_previews, metrics)
        processor = Processor(config, checked, states, Chains(source, None), metrics, illustrator)
        committer, activity = cast(Committer, Archiver(archive)), Activity(ABSENT, processor, watchdog, totals)
        pipeline = hold(closing(Pipeline(pool, processor, committer, activity, watchdog)))

        def run_for(seconds: float) -> list[float]:
            """The images, and the seconds that they took: by the clock, in each stage, and of this process's CPU."""
            before, end = readings(), time.perf_counter() + seconds
            while pipeline.advance(monitor, next(batches)) and time.perf_counter() < end:
                pass
            while pipeline.busy:
                pipeline.advance(monitor, None)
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


def _backlog(values: list[bytes | None]) -> Iterator[Batch]:
    for first in count(0, len(values)):
        shared = {"topic": TOPICS.input, "partition": 0, "timestamp": now_ms(), "key": None, "headers": []}
        records: list[Any] = [SimpleNamespace(offset=at, value=it, **shared) for at, it in enumerate(values, first)]
        yield Batch(records, [record.offset - 1 if record.offset else None for record in records], None, True, now_ms())


def _decoding_alone(monitor: Monitor, pool: DecoderPool, values: list[bytes | None], seconds: float) -> float:
    started, images, decoding = time.perf_counter(), 0, pool.start(monitor.bundle.preprocessing, values)
    while time.perf_counter() - started < seconds:
        decoding, earlier = pool.start(monitor.bundle.preprocessing, values), decoding
        images += len(earlier.outcomes())
    return (images + len(decoding.outcomes())) / (time.perf_counter() - started)

"""The worker's loop: read, decode, measure, judge, encode, commit.

Three batches overlap. One is decoded and measured while the one before it is judged and encoded, and the one before
that is committed. A commit begins only after the one before it has succeeded.
"""

import threading
import time
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass, field
from typing import NamedTuple

from lpath_stream.common.loggers import get_logger
from lpath_stream.errors import LPathError, UnreachableError
from lpath_stream.kafka.failures import BrokerError
from lpath_stream.model.monitor import Monitor
from lpath_stream.worker.batch_reader import BatchReader, InputBatch
from lpath_stream.worker.camera_layout import SPREAD_CURE, CameraLayout
from lpath_stream.worker.commits import Committer
from lpath_stream.worker.config import WorkerConfig
from lpath_stream.worker.control import ControlTopic
from lpath_stream.worker.decoding.pool import DecoderPool, Decoding
from lpath_stream.worker.encoding import EncodedBatch, Encoder
from lpath_stream.worker.fields import FieldReader
from lpath_stream.worker.health.activity import Activity
from lpath_stream.worker.health.metrics import Metrics
from lpath_stream.worker.health.watchdog import Watchdog
from lpath_stream.worker.images import ImageBatch, measure_batch
from lpath_stream.worker.reloading import Reloader
from lpath_stream.worker.streams import Streams
from lpath_stream.worker.watermark import Watermark

log = get_logger(__name__)

RETRY_SECONDS, IDLE_CHECK_SECONDS = 0.5, 0.25


class InFlightBatch(NamedTuple):
    monitor: Monitor  # a new bundle may have another preprocessing
    batch: InputBatch
    decoding: Decoding
    measuring: Future[ImageBatch]


@dataclass
class WorkerLoop:
    config: WorkerConfig
    bundles: Reloader
    reader: BatchReader
    control: ControlTopic
    decoders: DecoderPool
    fields: FieldReader
    streams: Streams
    encoder: Encoder
    committer: Committer
    activity: Activity
    metrics: Metrics
    watchdog: Watchdog
    layout: CameraLayout
    watermark: Watermark
    _in_flight: InFlightBatch | None = None
    _committing: Future[EncodedBatch] | None = None
    _idle_check_at: float = 0.0
    _measure_thread: ThreadPoolExecutor = field(default_factory=lambda: ThreadPoolExecutor(1, "features"))
    _commit_thread: ThreadPoolExecutor = field(default_factory=lambda: ThreadPoolExecutor(1, "commit"))

    def run(self, stop: threading.Event) -> None:
        """Runs until `stop` is set and the batches in hand are committed, or until it has been idle for long enough."""
        idle_limit = self.config.exit_when_idle
        while self.is_busy or not stop.is_set():
            try:
                self.advance(self._read(stop))
                if idle_limit is not None and not self.is_busy and self._is_done(idle_limit):
                    return
            except (BrokerError, UnreachableError) as error:
                self._recover(error)
                stop.wait(RETRY_SECONDS)
            self.activity.report_when_due()

    def advance(self, batch: InputBatch | None) -> None:
        """Starts on `batch`, and finishes the one before it."""
        earlier, self._in_flight = self._in_flight, self._decode_and_measure(batch) if batch else None
        if earlier:
            self._finish(earlier)
        elif not batch:
            self._await_commit()
        if self._in_flight and not self._in_flight.batch.has_backlog:  # without a backlog, overlap only delays it
            latest, self._in_flight = self._in_flight, None
            self._finish(latest)

    def _decode_and_measure(self, batch: InputBatch) -> InFlightBatch:
        monitor = self.bundles.current()
        values = [self.config.messages.value_of(record) for record in batch.records]
        decoding = self.decoders.start(monitor.bundle.preprocessing, values, batch.has_fresh_records)
        measuring = self._measure_thread.submit(measure_batch, monitor, batch, decoding, self.metrics)
        if decoding.is_done:  # then it is of vectors, which are so light that overlapping them only costs CPU
            measuring.exception()  # waits
        return InFlightBatch(monitor, batch, decoding, measuring)

    def _finish(self, in_flight: InFlightBatch) -> None:
        monitor, batch, decoding, measuring = in_flight
        self.watchdog.enter("decode")
        self.decoders.learn_sizes(decoding.outcomes())
        self.watchdog.enter("score")
        images, null_fields = self.fields.read(batch.records, measuring.result())
        if monitor.bundle.detector.is_adaptive and (spread := self.layout.check(batch.records, images.origins)):
            log.error(f"These cameras' frames come in several partitions at once. {SPREAD_CURE}", sources=spread)
        with self.metrics.timing("score"):
            steps = self.streams.judge(monitor.bundle.detector, monitor.model_id, batch, images)
        with self.metrics.timing("encode"):
            encoded = self.encoder.encode(monitor, batch, steps, null_fields)
        self._commit(encoded)
        if len(images) < len(batch.records):  # there was no time to decode the others
            self.abandon()
            self.reader.rewind()

    @property
    def is_busy(self) -> bool:
        return bool(self._in_flight or self._committing)

    def abandon(self) -> None:
        """Drops the batch in hand, and waits for the commit that is under way."""
        dropped, self._in_flight = self._in_flight, None
        if dropped:
            dropped.decoding.abandon()
            dropped.measuring.exception()  # waits
        self._await_commit()

    def close(self) -> None:
        with suppress(BrokerError):
            self.abandon()
        self._measure_thread.shutdown()
        self._commit_thread.shutdown()

    def _is_done(self, idle_limit: float) -> bool:
        return self.activity.idle_for(idle_limit) and not self.reader.awaits_merging(self.committer.last_to_merge)

    def _read(self, stop: threading.Event) -> InputBatch | None:
        self.watchdog.enter("read")
        if not (self.is_busy or self.committer.connected):
            self.committer.connect()
        if stop.is_set():
            return None
        bundle, began = self.bundles.current().bundle, time.monotonic()
        if began >= self._idle_check_at:
            self._idle_check_at = began + IDLE_CHECK_SECONDS
            self.control.read()
            if self.reader.joined and self.streams.needs_watermark():
                self._advance_watermark()
            if self.reader.joined and (batch := self.reader.idle_batch(self.streams.needing_attention())):
                return batch
        most = self.decoders.most_records(self.config.batch, bundle.preprocessing)
        if batch := self.reader.next_batch(stop, not self.is_busy, bundle.preprocessing.patches, most):
            self.metrics.spent("read", time.monotonic() - began)
        return batch

    def _advance_watermark(self) -> None:
        """It goes by the rows that have been judged, so none that it counts can still be on its way."""
        if (moment := self.watermark.advance(self.streams.merged_offsets)) is not None:
            self.streams.merged_until = moment

    def _commit(self, encoded: EncodedBatch) -> None:
        def commit() -> EncodedBatch:
            if encoded.transaction.outputs:  # an idle moment may have changed nothing
                with self.metrics.timing("commit"):
                    self.committer.commit(encoded.transaction)
            return encoded

        self._await_commit()
        if self.committer.needs_consumer:  # which is not thread-safe
            self.activity.committed(commit())
        else:
            self._committing = self._commit_thread.submit(commit)

    def _await_commit(self) -> None:
        self.watchdog.enter("commit")
        committing, self._committing = self._committing, None
        if committing:
            self.activity.committed(committing.result())

    def _recover(self, error: BrokerError | UnreachableError) -> None:
        """Goes back to the last commit, unless the broker would refuse the worker again."""
        if isinstance(error, BrokerError) and error.is_permanent:
            raise LPathError(
                f"Kafka refused the worker, and would again: {error.cause}. No input was skipped. Check the ACLs, that "
                "the output topics (all but the state's) are not compacted and have a large enough max.message.bytes, "
                "and that the broker allows the "
                "--session-timeout. For a broker without transactions, use --delivery at-least-once."
            ) from error
        cause = error.cause if isinstance(error, BrokerError) else str(error)
        log.warning("Could not go on; going back to the last commit, and trying again", cause=cause)
        self.metrics.retries.inc()
        with suppress(BrokerError):
            self.abandon()
        self.reader.rewind()
        self.decoders.forget_sizes()

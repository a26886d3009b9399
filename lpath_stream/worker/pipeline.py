"""Overlaps three batches: one is decoded while the one before it is scored, and the one before that committed."""

from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass, field
from typing import NamedTuple

from lpath_stream.kafka.failures import BrokerError
from lpath_stream.model.monitor import Monitor
from lpath_stream.worker.batch_reader import Batch, LostRecords
from lpath_stream.worker.commits import Committer
from lpath_stream.worker.decoding.pool import DecoderPool, Decoding
from lpath_stream.worker.health.activity import Activity
from lpath_stream.worker.health.watchdog import Watchdog
from lpath_stream.worker.judging import Measured
from lpath_stream.worker.processing import Processed, Processor


class InFlightBatch(NamedTuple):
    monitor: Monitor  # a new bundle may have another recipe
    batch: Batch
    decoding: Decoding
    measured: Future[Measured]


@dataclass
class Pipeline:
    """A commit begins only after the one before it has succeeded. After any error, call `abandon` and rewind."""

    decoders: DecoderPool
    processor: Processor
    committer: Committer
    activity: Activity
    watchdog: Watchdog
    _in_flight: InFlightBatch | None = None
    _commit: Future[Processed] | None = None
    _features_thread: ThreadPoolExecutor = field(default_factory=lambda: ThreadPoolExecutor(1, "features"))
    _commit_thread: ThreadPoolExecutor = field(default_factory=lambda: ThreadPoolExecutor(1, "commit"))

    @property
    def busy(self) -> bool:
        return bool(self._in_flight or self._commit)

    def advance(self, monitor: Monitor, batch: Batch | None) -> bool:
        """Takes on `batch`, and moves the others on. False if records were left out, and must be read again."""
        earlier, self._in_flight = self._in_flight, None
        if batch:
            values = list(map(self.processor.config.messages.value_of, batch.records))
            decoding = self.decoders.start(monitor.bundle.preprocessing, values, batch.has_fresh_records)
            measured = self._features_thread.submit(self._measure, monitor, batch, decoding)
            self._in_flight = InFlightBatch(monitor, batch, decoding, measured)
        if earlier is None and batch is None:
            self._settle()
        if earlier and not self._score_and_commit(earlier):
            return False
        if self._in_flight and not self._in_flight.batch.more_waits:  # without a backlog, reading ahead only delays it
            latest, self._in_flight = self._in_flight, None
            return self._score_and_commit(latest)
        return True

    def abandon(self) -> None:
        """Drops the batch in hand, and waits for the commit that is under way."""
        dropped, self._in_flight = self._in_flight, None
        if dropped:
            dropped.decoding.abandon()
            dropped.measured.exception()  # waits
        self._settle()

    def close(self) -> None:
        with suppress(BrokerError):
            self.abandon()
        self._features_thread.shutdown()
        self._commit_thread.shutdown()

    def _score_and_commit(self, in_flight: InFlightBatch) -> bool:
        done = self._process(in_flight)
        self._settle()
        if self.committer.needs_consumer:  # which is not thread-safe
            self.activity.committed(self._run_commit(done))
        else:
            self._commit = self._commit_thread.submit(self._run_commit, done)
        return len(done.batch.records) == len(in_flight.batch.records)

    def _measure(self, monitor: Monitor, batch: Batch, decoding: Decoding) -> Measured:
        records, parts = iter(batch.records), []
        for share in decoding.shares() if batch.records else [[]]:
            found = zip(share, records, strict=False)
            outcomes = [record.error() if isinstance(record, LostRecords) else outcome for outcome, record in found]
            parts.append(self.processor.measure(monitor, outcomes))
        return Measured.joined(parts)

    def _process(self, in_flight: InFlightBatch) -> Processed:
        self.watchdog.enter("decode")
        self.decoders.learn_sizes(in_flight.decoding.outcomes())
        self.watchdog.enter("score")
        measured = in_flight.measured.result()
        return self.processor.process(in_flight.monitor, in_flight.batch.head(len(measured.outcomes)), measured)

    def _run_commit(self, done: Processed) -> Processed:
        if done.outputs:  # an idle moment may have changed nothing
            with self.processor.metrics.timing("commit"):
                self.committer.commit(done.batch, done.outputs, done.chain_ends)
        return done

    def _settle(self) -> None:
        self.watchdog.enter("commit")
        commit, self._commit = self._commit, None
        if commit:
            self.activity.committed(commit.result())

"""Overlaps three batches: one is decoded while the one before it is scored, and the one before that committed."""

from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass, field
from typing import NamedTuple

from kafka.errors import KafkaError

from lpath_stream.errors import ImageError
from lpath_stream.model.monitor import Monitor
from lpath_stream.stream.activity import Activity
from lpath_stream.stream.commits import Committer
from lpath_stream.stream.decoder_pool import DecoderPool, Decoding
from lpath_stream.stream.intake import Batch
from lpath_stream.stream.processing import Processed, Processor
from lpath_stream.stream.watchdog import Watchdog


class _InHand(NamedTuple):
    monitor: Monitor  # a new bundle may have another recipe
    batch: Batch
    decoding: Decoding


@dataclass
class Pipeline:
    """A commit begins only after the one before it has succeeded. After any error, call `abandon` and rewind."""

    decoders: DecoderPool
    processor: Processor
    committer: Committer
    activity: Activity
    watchdog: Watchdog
    _in_hand: _InHand | None = None
    _commit: Future[Processed] | None = None
    _commit_thread: ThreadPoolExecutor = field(default_factory=lambda: ThreadPoolExecutor(1, "commit"))

    @property
    def busy(self) -> bool:
        return bool(self._in_hand or self._commit)

    def advance(self, monitor: Monitor, batch: Batch | None) -> bool:
        """Takes on `batch`, and moves the others on. False if records were left out, and must be read again."""
        earlier, self._in_hand = self._in_hand, None
        if batch:
            values = [None if isinstance(record.value, ImageError) else record.value for record in batch.records]
            self._in_hand = _InHand(monitor, batch, self.decoders.start(monitor.bundle.recipe, values))
        if earlier is None:
            self._settle()
            return True
        done = self._process(earlier)
        self._settle()
        if self.committer.needs_consumer:  # which is not thread-safe
            self.activity.committed(self._run_commit(done))
        else:
            self._commit = self._commit_thread.submit(self._run_commit, done)
        return len(done.batch.records) == len(earlier.batch.records)

    def abandon(self) -> None:
        """Drops the batch in hand, and waits for the commit that is under way."""
        dropped, self._in_hand = self._in_hand, None
        if dropped:
            dropped.decoding.abandon()
        self._settle()

    def close(self) -> None:
        with suppress(KafkaError):
            self.abandon()
        self._commit_thread.shutdown()

    def _process(self, in_hand: _InHand) -> Processed:
        self.watchdog.enter("decode")
        found = zip(in_hand.batch.records, in_hand.decoding.outcomes(), strict=False)
        outcomes = [record.value if isinstance(record.value, ImageError) else outcome for record, outcome in found]
        self.watchdog.enter("score")
        return self.processor.process(in_hand.monitor, in_hand.batch.head(len(outcomes)), outcomes)

    def _run_commit(self, done: Processed) -> Processed:
        with self.processor.metrics.timing("commit"):
            self.committer.commit(done.batch, done.outputs)
        return done

    def _settle(self) -> None:
        self.watchdog.enter("commit")
        commit, self._commit = self._commit, None
        if commit:
            self.activity.committed(commit.result())

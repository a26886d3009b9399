"""Reads committed output, outside any group, so that a reader leaves no trace on the cluster."""

import threading
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import closing, suppress
from typing import Self

from lpath_stream.common.loggers import get_logger
from lpath_stream.errors import LPathError, UnreachableError
from lpath_stream.kafka.cluster import Cluster
from lpath_stream.kafka.consumer import Consumer, Partition, Record, check_same_topic, resume_at
from lpath_stream.kafka.failures import BrokerError
from lpath_stream.kafka.topic_admin import TopicAdmin, TopicInfo

log = get_logger(__name__)

POLL_MS = 250
STALL_SECONDS = 30
CHECK_SECONDS = 10


class TopicReader:
    """Reads topics from the beginning of each partition. `offsets` holds the next offset to read in each.

    A recreated topic raises within half a minute. With an `admin`, it raises before any of its records is handed out.
    """

    def __init__(self, cluster: Cluster, topics: list[TopicInfo], admin: TopicAdmin | None = None) -> None:
        self._cluster = cluster
        self._topics = topics
        self._admin = admin
        self._consumer = Consumer(cluster, max_poll_records=100, fetch_max_wait_ms=POLL_MS)
        self.offsets: dict[Partition, int] = {}
        self.lost: list[tuple[Partition, range]] = []  # offsets that were asked for, and that retention had deleted
        self._assign({Partition(topic.name, index) for topic in topics for index in range(topic.partitions)})

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        self.close()

    def close(self) -> None:
        self._consumer.close()

    def add(self, topic: TopicInfo, offset_of: Callable[[Partition], int | None] = lambda partition: None) -> None:
        """Starts reading another topic as well. If that fails, the reader is unchanged."""
        spans = self._consumer.spans(Partition(topic.name, index) for index in range(topic.partitions))
        self.offsets |= {p: self._resume(p, offset_of(p), span) for p, span in spans.items()}
        self._topics = [*self._topics, topic]
        self._assign(set(self.offsets))

    def seek(self, offsets: Mapping[Partition, int | None]) -> None:
        """Moves each partition to its offset, or to its beginning for None."""
        for partition, span in self._consumer.spans(offsets).items():
            self._move(partition, self._resume(partition, offsets[partition], span))

    def seek_back(self, count: int) -> None:
        """Moves each partition to `count` offsets before its end."""
        for partition, span in self._consumer.spans(self.offsets).items():
            self._move(partition, max(span.start, span.stop - count))

    def until_end(self, settled: bool = False) -> Iterator[list[Record]]:
        """Yields all the records that were committed at the time of the call, and perhaps a few more.

        If `settled`, it also waits for the transactions that are open now, which hide what was committed after them.
        """
        if settled:
            self.check_in()
            with closing(Consumer(self._cluster, isolation_level="read_uncommitted")) as consumer:
                ends = consumer.spans(self.offsets)
        else:
            ends = self._consumer.spans(self.offsets)
        yield from self._until(ends)

    def spans_since(self, time: int | None) -> dict[Partition, range]:
        """Returns each partition's offsets from its first record at or after `time`, in ms, to its end."""
        spans = self._consumer.spans(self.offsets)
        if time is None:
            return spans
        starts = self._consumer.offsets_at(spans, max(time, 0))
        return {partition: range(starts.get(partition, span.stop), span.stop) for partition, span in spans.items()}

    def within(self, partition: Partition, span: range) -> Iterator[Record]:
        """Yields the records in one span. Afterwards the reader is assigned only this partition."""
        if span:
            self.offsets = {partition: span.start}
            self._assign({partition})
            yield from (r for records in self._until({partition: span}) for r in records if r.offset in span)

    def _until(self, ends: dict[Partition, range]) -> Iterator[list[Record]]:
        last, moved_at = None, time.monotonic()
        while any(self.offsets[partition] < span.stop for partition, span in ends.items()):
            if self.offsets != last:
                last = dict(self.offsets)
                moved_at = time.monotonic()
            elif time.monotonic() - moved_at > STALL_SECONDS:
                raise UnreachableError(
                    f"The broker stopped answering before {self._topics[0].name!r} was read to its end. "
                    "Run the command again when it is back."
                )
            yield self.poll()

    def follow(self, stop: threading.Event) -> Iterator[list[Record]]:
        """Yields records until `stop` is set, and empty lists while there are none. It survives broker outages."""
        checked_at = time.monotonic()
        while not stop.is_set():
            try:
                if time.monotonic() - checked_at > CHECK_SECONDS:
                    checked_at = time.monotonic()
                    self.check_in()
                records = self.poll()
            except BrokerError as error:
                if error.is_permanent:
                    raise
                cause = self._consumer.silence() or error.cause
                log.warning("The broker doesn't answer, or the topic is gone. Still trying.", cause=cause)
                stop.wait(1)
                records = []
            yield records

    def poll(self, timeout_ms: int = POLL_MS) -> list[Record]:
        try:
            polled = self._consumer.poll(timeout_ms)
        finally:  # a recreated topic can look truncated, and then every poll fails
            for topic in self._topics:
                self._consumer.check_not_recreated(topic)
        if polled is None:
            self.seek(dict(self.offsets))
            return []
        if self._admin and polled:
            self._confirm_topics(self._admin, {record.topic for record in polled})
        self.offsets |= {Partition(record.topic, record.partition): record.offset + 1 for record in polled}
        with suppress(BrokerError):  # the consumer's own position is also past transaction markers
            for partition, offset in self.offsets.items():
                self.offsets[partition] = self._consumer.position(partition, timeout_ms=0) or offset
        return polled

    def _confirm_topics(self, admin: TopicAdmin, names: set[str]) -> None:
        """Checks that the topics were not recreated.

        The consumer fetches by name, and its cached topic id may be older than the records.
        """
        try:
            for topic in self._topics:
                if topic.name in names and (now := admin.find(topic.name)):
                    check_same_topic(topic, now.id)
        except LPathError:
            for partition, offset in self.offsets.items():  # or the next poll would skip these records
                self._consumer.seek(partition, offset)
            raise

    def check_in(self) -> None:
        """Checks that the broker is still reachable, and starts reading any added partitions."""
        self._consumer.spans(self.offsets)
        known = {partition for topic in self._topics for partition in self._consumer.partitions_of(topic.name)}
        if known - self.offsets.keys():
            self._assign(known | self.offsets.keys())

    def _assign(self, partitions: set[Partition]) -> None:
        added = self._consumer.spans(partitions - self.offsets.keys())  # first, since it may fail
        self._consumer.assign(partitions)
        for partition, offset in (self.offsets | {p: span.start for p, span in added.items()}).items():
            self._move(partition, offset)

    def _resume(self, partition: Partition, wanted: int | None, span: range) -> int:
        if wanted is not None and wanted < span.start:
            self.lost.append((partition, range(wanted, span.start)))
        return resume_at(wanted, span, partition)

    def _move(self, partition: Partition, offset: int) -> None:
        self._consumer.seek(partition, offset)
        self.offsets[partition] = offset


def all_records(cluster: Cluster, topic: TopicInfo, settled: bool = False) -> Iterator[Record]:
    with TopicReader(cluster, [topic]) as reader:
        yield from (record for records in reader.until_end(settled) for record in records)

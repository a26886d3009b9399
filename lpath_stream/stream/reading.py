"""Reads committed output, outside any group, so that a reader leaves no trace on the cluster."""

import threading
import time
from collections.abc import Iterator, Mapping
from contextlib import closing, suppress
from typing import Self

from kafka import TopicPartition
from kafka.consumer.fetcher import ConsumerRecord
from kafka.errors import KafkaError, OffsetOutOfRangeError

from lpath_stream.errors import UnreachableError
from lpath_stream.logs import get_logger
from lpath_stream.stream.cluster import Cluster, is_permanent
from lpath_stream.stream.continuity import check_not_recreated, resume_at, spans
from lpath_stream.stream.topic_admin import TopicInfo

log = get_logger(__name__)

POLL_MS = 250
STALL_SECONDS = 30
CHECK_SECONDS = 10


class TopicReader:
    """Starts at the beginning of each partition. `offsets` holds the next one to read in each."""

    def __init__(self, cluster: Cluster, topics: list[TopicInfo]) -> None:
        self._cluster, self._topics = cluster, topics
        self._consumer = cluster.consumer(max_poll_records=100, fetch_max_wait_ms=POLL_MS)
        self.offsets: dict[TopicPartition, int] = {}
        self._assign({TopicPartition(topic.name, index) for topic in topics for index in range(topic.partitions)})

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        self._consumer.close(autocommit=False)

    def seek(self, offsets: Mapping[TopicPartition, int | None]) -> None:
        """None is the beginning."""
        for partition, span in (spans(self._consumer, offsets) if offsets else {}).items():
            self._move(partition, resume_at(offsets[partition], span, partition))

    def seek_back(self, count: int) -> None:
        """To `count` offsets before the end."""
        for partition, span in spans(self._consumer, self.offsets).items():
            self._move(partition, max(span.start, span.stop - count))

    def until_end(self, settled: bool = False) -> Iterator[list[ConsumerRecord]]:
        """All that was committed when it was called, and perhaps a little more.

        If `settled`, it also waits for the transactions that are open now, which hide what was committed after them.
        """
        if settled:
            self._check_in()
            with closing(self._cluster.consumer(isolation_level="read_uncommitted")) as consumer:
                ends = spans(consumer, self.offsets)
        else:
            ends = spans(self._consumer, self.offsets)
        last, moved_at = None, time.monotonic()
        while any(self.offsets[partition] < span.stop for partition, span in ends.items()):
            if self.offsets != last:
                last, moved_at = dict(self.offsets), time.monotonic()
            elif time.monotonic() - moved_at > STALL_SECONDS:
                raise UnreachableError(
                    f"The broker stopped answering before {self._topics[0].name!r} was read to its end. "
                    "Run the command again when it is back."
                )
            yield self._poll()

    def follow(self, stop: threading.Event) -> Iterator[list[ConsumerRecord]]:
        """Yields an empty list now and then while nothing comes, and outlasts a broker's absence."""
        checked_at = time.monotonic()
        while not stop.is_set():
            try:
                if time.monotonic() - checked_at > CHECK_SECONDS:
                    checked_at = time.monotonic()
                    self._check_in()
                records = self._poll()
            except KafkaError as error:
                if is_permanent(error):
                    raise
                cause = self._cluster.silence(self._consumer) or str(error)
                log.warning("The broker doesn't answer, or the topic is gone. Still trying.", cause=cause)
                stop.wait(1)
                records = []
            yield records

    def _poll(self) -> list[ConsumerRecord]:
        try:
            polled = self._consumer.poll(POLL_MS)
        except OffsetOutOfRangeError:
            polled = None
        for topic in self._topics:
            check_not_recreated(self._consumer, topic)
        if polled is None:
            self.seek(dict(self.offsets))
            return []
        self.offsets |= {partition: records[-1].offset + 1 for partition, records in polled.items() if records}
        with suppress(KafkaError):  # the consumer's own position is also past transaction markers
            for partition, offset in self.offsets.items():
                self.offsets[partition] = self._consumer.position(partition, timeout_ms=0) or offset
        return [record for records in polled.values() for record in records]

    def _check_in(self) -> None:
        """Makes sure that silence is not a dead broker, and takes on added partitions."""
        spans(self._consumer, self.offsets)
        names = [topic.name for topic in self._topics]
        known = {TopicPartition(name, index) for name in names for index in self._consumer.partitions_for_topic(name)}
        if known - self.offsets.keys():
            self._assign(known | self.offsets.keys())

    def _assign(self, partitions: set[TopicPartition]) -> None:
        added = spans(self._consumer, partitions - self.offsets.keys())  # first, since it may fail
        self._consumer.assign(sorted(partitions))
        for partition, offset in (self.offsets | {p: span.start for p, span in added.items()}).items():
            self._move(partition, offset)

    def _move(self, partition: TopicPartition, offset: int) -> None:
        self._consumer.seek(partition, offset)
        self.offsets[partition] = offset

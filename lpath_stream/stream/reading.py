"""Reads committed output, outside any group, so that a reader leaves no trace on the cluster."""

import threading
import time
from collections.abc import Iterator, Mapping
from typing import Self

from kafka import TopicPartition
from kafka.consumer.fetcher import ConsumerRecord
from kafka.errors import KafkaError

from lpath_stream.logs import get_logger
from lpath_stream.stream.cluster import Cluster, UnreachableError
from lpath_stream.stream.topic_admin import TopicInfo

log = get_logger(__name__)

POLL_MS = 250
REQUEST_MS = 10_000
STALL_SECONDS = 30
CHECK_SECONDS = 10


class TopicReader:
    """Starts at the beginning of each partition."""

    def __init__(self, cluster: Cluster, topics: list[TopicInfo]) -> None:
        self._names = [topic.name for topic in topics]
        self._partitions = [TopicPartition(t.name, index) for t in topics for index in range(t.partitions)]
        self._consumer = cluster.consumer(max_poll_records=100)
        self._consumer.assign(self._partitions)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        self._consumer.close(autocommit=False)

    def spans(self) -> dict[TopicPartition, range]:
        """The offsets that each partition holds now, up to its first open transaction."""
        starts = self._consumer.beginning_offsets(self._partitions, timeout_ms=REQUEST_MS)
        ends = self._consumer.end_offsets(self._partitions, timeout_ms=REQUEST_MS)
        return {partition: range(starts[partition], ends[partition]) for partition in self._partitions}

    def seek(self, offsets: Mapping[TopicPartition, int]) -> None:
        for partition, offset in offsets.items():
            self._consumer.seek(partition, offset)

    def seek_back(self, count: int) -> None:
        """To `count` offsets before the end."""
        self.seek({partition: max(span.start, span.stop - count) for partition, span in self.spans().items()})

    def positions(self) -> dict[TopicPartition, int]:
        """The next offset of each partition, past any transaction markers."""
        found = {p: self._consumer.position(p, timeout_ms=REQUEST_MS) for p in self._partitions}
        return {partition: offset for partition, offset in found.items() if offset is not None}

    def until_end(self) -> Iterator[list[ConsumerRecord]]:
        """All that was committed when it was called, and perhaps a little more."""
        ends = {partition: span.stop for partition, span in self.spans().items()}
        last, moved_at = None, time.monotonic()
        while True:
            positions = self.positions()
            if all(positions.get(partition, -1) >= end for partition, end in ends.items()):
                return
            if positions != last:
                last, moved_at = positions, time.monotonic()
            elif time.monotonic() - moved_at > STALL_SECONDS:
                raise UnreachableError(
                    f"The broker stopped answering before {', '.join(self._names)} was read to its end. "
                    "Run the command again when it is back."
                )
            yield self._poll()

    def follow(self, stop: threading.Event) -> Iterator[list[ConsumerRecord]]:
        """Yields an empty list now and then while nothing comes."""
        checked_at = time.monotonic()
        while not stop.is_set():
            yield self._poll()
            if time.monotonic() - checked_at > CHECK_SECONDS:
                self._check_in()
                checked_at = time.monotonic()

    def _poll(self) -> list[ConsumerRecord]:
        return [record for records in self._consumer.poll(POLL_MS).values() for record in records]

    def _check_in(self) -> None:
        """Takes on added partitions, and makes sure that silence is not a dead broker."""
        try:
            self.spans()
        except KafkaError:
            log.warning("The broker doesn't answer. Still trying.")
            return
        known = {TopicPartition(n, i) for n in self._names for i in self._consumer.partitions_for_topic(n)}
        if known - set(self._partitions):
            positions = self.positions()
            self._partitions = sorted(known | set(self._partitions))
            self._consumer.assign(self._partitions)
            self.seek(positions)

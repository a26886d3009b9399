"""Reads `T.state`."""

import time
from collections.abc import Iterator
from contextlib import ExitStack, closing
from functools import cached_property
from typing import Any

from lpath_stream.kafka.cluster import Cluster
from lpath_stream.kafka.consumer import REQUEST_MS, Consumer, Partition, Record
from lpath_stream.kafka.failures import BrokerError

STALL_SECONDS = 60  # another worker's open transaction hides what follows it until it ends


class StateTopic:
    def __init__(self, cluster: Cluster, name: str, partitions: int) -> None:
        self._cluster, self.name, self.partitions = cluster, name, partitions
        self._consumers = ExitStack()

    def close(self) -> None:
        self._consumers.close()

    def check_access(self) -> None:
        """Fetches once, or a missing ACL would show only at the first restart."""
        consumer, partition = self._of_heads, Partition(self.name, 0)
        consumer.assign([partition])
        try:
            consumer.seek(partition, consumer.spans([partition])[partition].stop)
        except BrokerError as error:  # a topic that was just created with many partitions is slow to answer
            if error.is_permanent:
                raise
            return
        deadline = time.monotonic() + REQUEST_MS / 1000
        while not consumer.has_fetched(partition) and time.monotonic() < deadline:
            consumer.poll(10)

    def message(self, index: int, offset: int) -> bytes:
        """Returns one message, or nothing if it is gone."""
        consumer, partition = self._of_heads, Partition(self.name, index)
        known = consumer.partitions_of(self.name)
        if (known and partition not in known) or offset not in consumer.spans([partition])[partition]:
            return b""
        records = self._read(consumer, partition, range(offset, offset + 1), REQUEST_MS / 1000)
        return b"".join(record.value or b"" for record in records)

    def records(self, index: int, offsets: range) -> Iterator[Record]:
        """Yields the committed records at these offsets, of which the last must exist."""
        consumer, partition = self._of_entries, Partition(self.name, index)
        start = max(offsets.start, consumer.spans([partition])[partition].start)
        return self._read(consumer, partition, range(start, offsets.stop), STALL_SECONDS)

    @cached_property
    def _of_heads(self) -> Consumer:
        """A head that a commit points to is known to be committed, and others' open transactions must not hide it."""
        return self._consumer(isolation_level="read_uncommitted")

    @cached_property
    def _of_entries(self) -> Consumer:
        return self._consumer(max_partition_fetch_bytes=16 * 2**20)

    def _consumer(self, **settings: Any) -> Consumer:
        return self._consumers.enter_context(closing(Consumer(self._cluster, fetch_max_wait_ms=10, **settings)))

    def _read(self, consumer: Consumer, partition: Partition, offsets: range, patience: float) -> Iterator[Record]:
        consumer.assign([partition])
        consumer.seek(partition, offsets.start)
        position, moved_at = offsets.start, time.monotonic()
        while position < offsets.stop:
            records = consumer.poll(50, min(offsets.stop - position, 5000))
            if records is None or time.monotonic() - moved_at > patience:
                raise BrokerError(f"{self.name} can't be read as far as the committed state")
            yield from (record for record in records if record.offset in offsets)
            if (reached := consumer.position(partition) or 0) > position:
                position, moved_at = reached, time.monotonic()

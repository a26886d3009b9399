"""Reads `T.state`."""

import time
from collections.abc import Iterator
from contextlib import closing
from functools import cached_property

from lpath_stream.kafka.cluster import Cluster
from lpath_stream.kafka.consumer import REQUEST_MS, Consumer, Partition, Record
from lpath_stream.kafka.failures import BrokerError

STALL_SECONDS = 60  # another worker's open transaction hides what follows it until it ends


class StateTopic:
    def __init__(self, cluster: Cluster, topic: str) -> None:
        self._cluster, self._topic = cluster, topic

    @cached_property
    def _consumer(self) -> Consumer:
        """The noted message is known to be committed, and others' open transactions must not hide it."""
        return Consumer(self._cluster, isolation_level="read_uncommitted", fetch_max_wait_ms=10)

    def close(self) -> None:
        if "_consumer" in vars(self):
            self._consumer.close()

    def check_access(self) -> None:
        """Or a missing ACL would show only at the first restart."""
        partition = Partition(self._topic, 0)
        self._consumer.assign([partition])
        try:
            self._consumer.seek(partition, self._consumer.spans([partition])[partition].stop)
        except BrokerError as error:  # a topic that was just created with many partitions is slow to answer
            if error.is_permanent:
                raise
            return
        deadline = time.monotonic() + REQUEST_MS / 1000
        while not self._consumer.has_fetched(partition) and time.monotonic() < deadline:
            self._consumer.poll(10)

    def message(self, index: int, offset: int) -> bytes:
        return b"".join(self.messages(index, range(offset, offset + 1)))

    def messages(self, index: int, offsets: range) -> Iterator[bytes]:
        """Those of them that are still there, committed or not."""
        partition = Partition(self._topic, index)
        known = self._consumer.partitions_of(self._topic)
        if known and partition not in known:
            return
        span = self._consumer.spans([partition])[partition]
        if offsets.start not in span or offsets[-1] not in span:
            return
        self._consumer.assign([partition])
        self._consumer.seek(partition, offsets.start)
        position, moved_at = offsets.start, time.monotonic()
        while position < offsets.stop:
            if (records := self._consumer.poll(50, offsets.stop - position)) is None:
                return
            yield from (record.value for record in records if record.value and record.offset in offsets)
            if (reached := self._consumer.position(partition) or 0) > position:
                position, moved_at = reached, time.monotonic()
            elif time.monotonic() - moved_at > REQUEST_MS / 1000:
                raise BrokerError(f"{self._topic} doesn't answer")

    def up_to(self, index: int, offset: int) -> Iterator[Record]:
        """All that was committed in a partition, as far as `offset`."""
        partition = Partition(self._topic, index)
        with closing(Consumer(self._cluster, max_poll_records=5000, max_partition_fetch_bytes=16 * 2**20)) as consumer:
            position, moved_at = consumer.spans([partition])[partition].start, time.monotonic()
            consumer.assign([partition])
            consumer.seek(partition, position)
            while position <= offset:
                if (records := consumer.poll(100)) is None or time.monotonic() - moved_at > STALL_SECONDS:
                    raise BrokerError(f"{self._topic} can't be read to its end")
                yield from (record for record in records if record.offset <= offset)
                if (reached := consumer.position(partition) or 0) > position:
                    position, moved_at = reached, time.monotonic()

"""Reads the input topic as a member of the group, and forms micro-batches."""

import threading
import time
from collections import deque
from dataclasses import dataclass

from kafka import ConsumerGroupMetadata, KafkaConsumer, OffsetAndMetadata, TopicPartition
from kafka.consumer.fetcher import ConsumerRecord
from kafka.coordinator.assignors.cooperative_sticky import CooperativeStickyAssignor
from kafka.errors import KafkaError
from kafka.structs import MemberState

from lpath_stream.errors import LPathError
from lpath_stream.logs import get_logger
from lpath_stream.stream.cluster import Cluster
from lpath_stream.stream.worker_config import BatchLimits

log = get_logger(__name__)

SESSION_TIMEOUT_MS = 10_000
HEARTBEAT_MS = 1000
IDLE_POLL_MS = 250
REQUEST_MS = 5000


@dataclass(frozen=True)
class Batch:
    records: list[ConsumerRecord]
    previous_offsets: list[int | None]
    # Taken with the records, not at commit time: by then the member may have lost their partitions.
    membership: ConsumerGroupMetadata

    def next_offsets(self) -> dict[TopicPartition, OffsetAndMetadata]:
        return {TopicPartition(r.topic, r.partition): OffsetAndMetadata(r.offset + 1) for r in self.records}


class Intake:
    """Every batch starts where the last commit ended.

    One rule keeps that true: whenever the membership changes or a commit fails, all that was read is
    dropped, and reading starts again from the committed offsets.
    """

    def __init__(self, cluster: Cluster, topic: str, group: str, limits: BatchLimits) -> None:
        self.consumer: KafkaConsumer = cluster.consumer(
            group_id=group,
            partition_assignment_strategy=[CooperativeStickyAssignor],
            session_timeout_ms=SESSION_TIMEOUT_MS,
            heartbeat_interval_ms=HEARTBEAT_MS,
            fetch_max_bytes=max(limits.bytes, 2**20),
        )
        self.consumer.subscribe([topic])
        self._limits = limits
        self._unbatched: deque[ConsumerRecord] = deque()
        self._last_offsets: dict[int, int | None] = {}
        self._membership: ConsumerGroupMetadata | None = None

    @property
    def joined(self) -> bool:
        return self._membership is not None

    def close(self) -> None:
        self.consumer.close(autocommit=False, timeout_ms=REQUEST_MS)

    def rewind(self) -> None:
        self._membership = None
        self._unbatched.clear()

    def next_batch(self, stop: threading.Event) -> Batch | None:
        """None when nothing came within a moment."""
        if not self._unbatched:
            self._poll(IDLE_POLL_MS)
        # A join that ends between two polls is thrown away, so nothing else may happen until it has ended.
        patience = time.monotonic() + REQUEST_MS / 1000
        while not self.joined and not stop.is_set() and time.monotonic() < patience:
            self._poll(IDLE_POLL_MS)
        deadline = time.monotonic() + self._limits.wait_ms / 1000
        while self._unbatched and not self._full() and not stop.is_set():
            if (remaining_ms := (deadline - time.monotonic()) * 1000) <= 0:
                break
            self._poll(min(remaining_ms, IDLE_POLL_MS))
        return self._cut() if self._unbatched else None

    def lag(self) -> int | None:
        """How many offsets wait in this member's partitions. None when the broker doesn't answer."""
        try:
            ends = self.consumer.end_offsets(list(self.consumer.assignment()), timeout_ms=REQUEST_MS)
            positions = [self.consumer.position(partition, timeout_ms=REQUEST_MS) for partition in ends]
        except KafkaError:
            return None
        if None in positions:
            return None
        unread = sum(max(0, end - position) for end, position in zip(ends.values(), positions, strict=True))
        return int(unread) + len(self._unbatched)

    def _poll(self, timeout_ms: float) -> None:
        room = self._limits.images - len(self._unbatched)
        polled = self.consumer.poll(timeout_ms=timeout_ms, max_records=room)
        membership = self.consumer.group_metadata()
        if membership == self._membership:
            self._unbatched.extend(record for records in polled.values() for record in records)
            return
        self.rewind()
        # With a negative generation the broker would take a commit without checking who owns the partition.
        if membership.state == MemberState.STABLE and membership.generation_id >= 0:
            self._seek_to_committed()
            self._membership = membership

    def _seek_to_committed(self) -> None:
        partitions = sorted(self.consumer.assignment())
        starts = self.consumer.beginning_offsets(partitions, timeout_ms=REQUEST_MS) if partitions else {}
        offsets: dict[int, int] = {}
        for partition in partitions:
            # As a read_committed consumer, this waits for an open transaction of the partition's last owner.
            committed = self.consumer.committed(partition, timeout_ms=REQUEST_MS)
            if committed is not None and committed < starts[partition]:
                missed = {"partition": partition.partition, "first": committed, "last": starts[partition] - 1}
                log.error("Retention deleted input before it was read; those offsets go unscored", **missed)
            offsets[partition.partition] = max(committed or 0, starts[partition])
            self.consumer.seek(partition, offsets[partition.partition])
            self._last_offsets[partition.partition] = committed - 1 if committed else None
        log.info("Reading from the committed offsets", offsets=offsets)

    def _full(self) -> bool:
        sizes = map(_size, self._unbatched)
        return len(self._unbatched) >= self._limits.images or sum(sizes) >= self._limits.bytes

    def _cut(self) -> Batch:
        records = [self._unbatched.popleft()]  # the first goes in however large it is
        total = _size(records[0])
        while self._unbatched and (total := total + _size(self._unbatched[0])) <= self._limits.bytes:
            records.append(self._unbatched.popleft())
        previous_offsets = []
        for record in records:
            previous = self._last_offsets[record.partition]
            if previous is not None and record.offset <= previous:
                raise LPathError(
                    f"{record.topic}/{record.partition} went back from offset {previous} to {record.offset}: the "
                    "topic was recreated or truncated. Restart the worker; if this recurs, reset the group's offsets."
                )
            previous_offsets.append(previous)
            self._last_offsets[record.partition] = record.offset
        return Batch(records, previous_offsets, self._membership)


def _size(record: ConsumerRecord) -> int:
    sizes = (record.serialized_key_size, record.serialized_value_size, record.serialized_header_size)
    return sum(max(0, size) for size in sizes)

"""Reads the input topic as a member of the group, and forms micro-batches."""

import threading
import time
from collections import deque
from collections.abc import Callable
from dataclasses import dataclass

from kafka import ConsumerGroupMetadata, KafkaConsumer, OffsetAndMetadata, TopicPartition
from kafka.consumer.fetcher import ConsumerRecord
from kafka.errors import KafkaError, NoOffsetForPartitionError, OffsetOutOfRangeError
from kafka.structs import MemberState

from lpath_stream.errors import ImageError
from lpath_stream.logs import get_logger
from lpath_stream.stream.client_fixes import (
    CooperativeAssignor,
    forget_offset_requests,
    limit_polled_bytes,
    record_size,
    unread_offsets,
)
from lpath_stream.stream.cluster import Cluster
from lpath_stream.stream.continuity import REQUEST_MS, check_not_recreated, resume_at, spans
from lpath_stream.stream.notes import Note
from lpath_stream.stream.topic_admin import TopicInfo
from lpath_stream.stream.worker_config import WorkerConfig

log = get_logger(__name__)

# A worker that takes longer over a batch loses its partitions.
POLL_INTERVAL_MS = 300_000
IDLE_POLL_MS, JOIN_POLL_MS, FETCH_MS = 500, 250, 4


@dataclass(frozen=True)
class Batch:
    # Partition by partition. One whose value is an ImageError stands for offsets that retention deleted.
    records: list[ConsumerRecord]
    previous_offsets: list[int | None]
    # Taken with the records, not at commit time: by then the member may have lost their partitions.
    membership: ConsumerGroupMetadata
    more_waits: bool = False

    def head(self, count: int) -> "Batch":
        return Batch(self.records[:count], self.previous_offsets[:count], self.membership)

    def next_offsets(self, notes: dict[int, Note]) -> dict[TopicPartition, OffsetAndMetadata]:
        last = {record.partition: record for record in self.records}.values()
        return {
            TopicPartition(r.topic, r.partition): OffsetAndMetadata(r.offset + 1, str(notes[r.partition])) for r in last
        }


class Intake:
    """Every batch starts where the last commit ended.

    One rule keeps that true: whenever the membership changes or a commit fails, all that was read is
    dropped, and reading starts again from the committed offsets.
    """

    def __init__(self, cluster: Cluster, topic: TopicInfo, config: WorkerConfig) -> None:
        self.consumer: KafkaConsumer = cluster.consumer(
            group_id=config.group,
            partition_assignment_strategy=[CooperativeAssignor(lambda: self.consumer.assignment())],
            session_timeout_ms=config.session_timeout * 1000,
            heartbeat_interval_ms=config.session_timeout * 100,
            max_poll_interval_ms=POLL_INTERVAL_MS,
            request_timeout_ms=config.session_timeout * 1000 + REQUEST_MS,  # how soon a dead connection is dropped
            fetch_max_bytes=max(config.batch.bytes, 2**20),
            max_partition_fetch_bytes=4 * 2**20,  # the default holds too few photos to keep the decoders busy
        )
        limit_polled_bytes(self.consumer, self._bytes_left)
        self.consumer.subscribe([topic.name])
        self._cluster = cluster
        self._topic = topic
        self._limits = config.batch
        self._most_images = config.batch.images
        self._last_cut: tuple[int, float] | None = None  # how many records, and when
        self._unbatched: deque[ConsumerRecord] = deque()
        self._unbatched_bytes = 0
        self._last_offsets: dict[int, int | None] = {}
        self._membership: ConsumerGroupMetadata | None = None
        # The first must settle every batch that was handed out; the second is given each owned partition's commit.
        self.before_seeking: Callable[[], None] = lambda: None
        self.after_seeking: Callable[[dict[int, OffsetAndMetadata | None]], None] = lambda committed: None

    @property
    def joined(self) -> bool:
        return self._membership is not None

    def close(self) -> None:
        self.consumer.close(autocommit=False, timeout_ms=REQUEST_MS)

    def rewind(self) -> None:
        self._membership = None
        self._unbatched.clear()
        self._unbatched_bytes = 0

    def next_batch(self, stop: threading.Event, wait: bool = True) -> Batch | None:
        """None when nothing came within a moment; or, unless it may `wait`, when nothing is there."""
        is_quiet = wait and self._last_cut is None
        self._pace()
        if not (self._full() or is_quiet):
            self._poll(0)
        if not self._full():  # what was fetched ahead is as old as the last batch
            self._poll(IDLE_POLL_MS if wait and not self._unbatched else FETCH_MS)
        # A join that ends between two polls is thrown away, so nothing else may happen until it has ended.
        patience = time.monotonic() + REQUEST_MS / 1000
        while not self.joined and not stop.is_set() and time.monotonic() < patience:
            self._poll(JOIN_POLL_MS)
        deadline = time.monotonic() + self._limits.wait_ms / 1000
        while self._unbatched and not self._full() and not stop.is_set():
            if (remaining_ms := (deadline - time.monotonic()) * 1000) <= 0:
                break
            self._poll(min(remaining_ms, IDLE_POLL_MS))
        return self._cut() if self._unbatched else None

    def lag(self) -> int | None:
        """How many offsets wait in this member's partitions. None when the broker doesn't answer."""
        owned = sorted(self.consumer.assignment())
        try:  # a member without partitions asks too, or it would never notice that the broker is gone
            ends = self.consumer.end_offsets(owned or [TopicPartition(self._topic.name, 0)], timeout_ms=REQUEST_MS)
            positions = {partition: self.consumer.position(partition, timeout_ms=REQUEST_MS) for partition in owned}
        except KafkaError:
            return None
        if None in positions.values():
            return None
        return len(self._unbatched) + int(sum(max(0, ends[partition] - positions[partition]) for partition in owned))

    def known_lags(self) -> dict[int, int]:
        """By partition, as of the latest fetches. It costs no request."""
        return unread_offsets(self.consumer) if self.joined else {}

    def silence(self) -> str | None:
        return self._cluster.silence(self.consumer)

    def _pace(self) -> None:
        """A batch that outlasts the poll interval can't be committed, and would be as slow the next time."""
        if self._last_cut is None:
            return
        (count, cut_at), self._last_cut = self._last_cut, None
        share = (time.monotonic() - cut_at) * 1000 / POLL_INTERVAL_MS
        if share > 1 / 2:
            self._most_images = max(1, count // 2)
            log.warning("A batch was slow; taking smaller ones for now", images=self._most_images)
        elif share < 1 / 8:
            self._most_images = min(2 * self._most_images, self._limits.images)

    def _poll(self, timeout_ms: float) -> None:
        room = self._most_images - len(self._unbatched)
        try:
            polled = self.consumer.poll(timeout_ms=timeout_ms, max_records=room)
        except (NoOffsetForPartitionError, OffsetOutOfRangeError):  # a new partition, or retention overtook us
            polled = {}
            self.rewind()
        check_not_recreated(self.consumer, self._topic)
        membership = self.consumer.group_metadata()
        if membership == self._membership:
            for records in polled.values():
                self._unbatched += records
                self._unbatched_bytes += sum(map(record_size, records))
            return
        self.rewind()
        # With a negative generation the broker would take a commit without checking who owns the partition.
        if membership.state == MemberState.STABLE and membership.generation_id >= 0:
            self._seek_to_committed()
            self._membership = membership

    def _seek_to_committed(self) -> None:
        self.before_seeking()
        forget_offset_requests(self.consumer)
        owned = self.consumer.assignment()
        # As a read_committed consumer, this waits for an open transaction of a partition's last owner.
        commits = {own: self.consumer.committed(own, metadata=True, timeout_ms=REQUEST_MS) for own in owned}
        committed = {partition: commit.offset if commit else None for partition, commit in commits.items()}
        self.after_seeking({partition.partition: commit for partition, commit in commits.items()})
        offsets = {}
        for partition, span in (spans(self.consumer, owned) if owned else {}).items():
            offsets[partition.partition] = offset = resume_at(committed[partition], span, partition)
            self.consumer.seek(partition, offset)
            wanted = committed[partition]
            self._last_offsets[partition.partition] = wanted - 1 if wanted else None
            if wanted is not None and wanted < offset:
                self._unbatched.append(_stand_in(partition, range(wanted, offset)))
        log.info("Reading from the committed offsets", offsets=offsets)

    def _bytes_left(self) -> int:
        return self._limits.bytes - self._unbatched_bytes

    def _full(self) -> bool:
        return len(self._unbatched) >= self._most_images or self._bytes_left() <= 0

    def _cut(self) -> Batch:
        more_waits = self._full() or sum(self.known_lags().values()) >= len(self._unbatched)
        records, total = list[ConsumerRecord](), 0
        while self._unbatched:
            size = record_size(self._unbatched[0])
            if records and total + size > self._limits.bytes:  # the first goes in however large it is
                break
            records.append(self._unbatched.popleft())
            total += size
        self._unbatched_bytes -= total
        records.sort(key=lambda record: record.partition)
        previous_offsets = []
        for record in records:
            previous_offsets.append(self._last_offsets[record.partition])
            self._last_offsets[record.partition] = record.offset
        self._last_cut = (len(records), time.monotonic())
        return Batch(records, previous_offsets, self._membership, more_waits)


def _stand_in(partition: TopicPartition, lost: range) -> ConsumerRecord:
    """It becomes a dead letter at the last lost offset, so the loss is committed like any record."""
    error = ImageError(
        "input_lost",
        f"retention deleted the offsets {lost[0]} to {lost[-1]} before they were read; "
        "keep the topic's records for longer, or run more workers",
    )
    known = {**partition._asdict(), "offset": lost[-1], "timestamp": int(time.time() * 1000), "value": error}
    blank: dict[str, object] = dict.fromkeys(ConsumerRecord._fields, 0) | {"key": None, "headers": []}
    return ConsumerRecord(**blank | known)

"""Reads partitions, and detects a topic that was truncated or recreated."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import suppress
from typing import Any, NamedTuple, cast

from kafka import OffsetAndMetadata, TopicPartition
from kafka.errors import NoOffsetForPartitionError, OffsetOutOfRangeError
from kafka.structs import MemberState

from lpath_stream.common.loggers import get_logger
from lpath_stream.errors import LPathError
from lpath_stream.kafka.client_fixes import (
    CooperativeAssignor,
    current_topic_id,
    forget_offset_requests,
    limit_polled_bytes,
    record_size,
    request_rejoin,
    resume_dropped_join,
    unread_offsets,
)
from lpath_stream.kafka.cluster import Cluster
from lpath_stream.kafka.failures import BrokerError, translate_errors
from lpath_stream.kafka.topic_admin import TopicInfo, printed_id

log = get_logger(__name__)

REQUEST_MS = 5000


class Partition(NamedTuple):
    topic: str
    partition: int


class Record(NamedTuple):
    topic: str
    partition: int
    offset: int
    timestamp: int  # in ms; negative for none
    key: bytes | None
    value: bytes | None
    headers: Sequence[tuple[str, bytes | None]] = ()
    size: int = 0


class Commit(NamedTuple):
    offset: int  # the next to read
    metadata: str


class TopicChangedError(LPathError):
    """The topic was truncated or recreated, so continuing would mix the offsets of two different logs."""


class Consumer:
    """Reads partitions, by default with `read_committed`. It never commits offsets automatically."""

    def __init__(self, cluster: Cluster, **settings: Any) -> None:
        self._cluster = cluster
        self.client = cluster.consumer(**settings)

    @translate_errors()
    def close(self) -> None:
        self.client.close(autocommit=False, timeout_ms=REQUEST_MS)

    def assign(self, partitions: Iterable[Partition]) -> None:
        self.client.assign(_topic_partitions(partitions))

    def seek(self, partition: Partition, offset: int) -> None:
        self.client.seek(TopicPartition(*partition), offset)

    @translate_errors()
    def poll(self, timeout_ms: float, most: int | None = None) -> list[Record] | None:
        """Returns the next records.

        None means that a partition has no position, or that retention has deleted it: seek, and poll again.
        """
        try:
            polled = self.client.poll(timeout_ms=timeout_ms, max_records=most)
        except (NoOffsetForPartitionError, OffsetOutOfRangeError):
            return None
        return [
            Record(r.topic, r.partition, r.offset, r.timestamp, r.key, r.value, r.headers, record_size(r))
            for records in polled.values()
            for r in records
        ]

    @translate_errors()
    def position(self, partition: Partition, timeout_ms: int = REQUEST_MS) -> int | None:
        return cast(int | None, self.client.position(TopicPartition(*partition), timeout_ms=timeout_ms))

    def has_fetched(self, partition: Partition) -> bool:
        return self.client.highwater(TopicPartition(*partition)) is not None

    @translate_errors()
    def spans(self, partitions: Iterable[Partition]) -> dict[Partition, range]:
        """Returns the range of offsets that each partition holds now, up to its first open transaction."""
        if not (asked := _topic_partitions(partitions)):
            return {}
        try:
            starts = self.client.beginning_offsets(asked, timeout_ms=REQUEST_MS)
            ends = self.client.end_offsets(asked, timeout_ms=REQUEST_MS)
        except KeyError as error:  # the client's way of saying that a new partition's leader doesn't know it yet
            raise BrokerError(f"no broker has answered for {error}") from None
        return {Partition(*partition): range(starts[partition], ends[partition]) for partition in asked}

    @translate_errors()
    def offsets_at(self, partitions: Iterable[Partition], time: int) -> dict[Partition, int]:
        """Returns each partition's first offset at or after `time`, in ms. A partition that has none is left out."""
        found = self.client.offsets_for_times(dict.fromkeys(_topic_partitions(partitions), time), timeout_ms=REQUEST_MS)
        return {Partition(*partition): place.offset for partition, place in found.items() if place}

    @translate_errors()
    def partitions_of(self, topic: str) -> set[Partition]:
        return {Partition(topic, index) for index in self.client.partitions_for_topic(topic) or ()}

    @translate_errors()
    def committed(self, partitions: Iterable[Partition], timeout_ms: int = REQUEST_MS) -> dict[int, Commit | None]:
        """Returns the group's committed offsets by partition.

        It waits for any open transaction of the previous owner.
        """
        forget_offset_requests(self.client)
        found = {
            p.partition: self.client.committed(p, metadata=True, timeout_ms=timeout_ms)
            for p in _topic_partitions(partitions)
        }
        return {index: commit and Commit(commit.offset, commit.metadata or "") for index, commit in found.items()}

    def check_not_recreated(self, topic: TopicInfo) -> None:
        check_same_topic(topic, printed_id(current_topic_id(self.client, topic.name)))

    def silence(self) -> str | None:
        return self._cluster.silence(self.client)


class GroupMember(Consumer):
    """Reads a topic as a member of a consumer group. `room` returns how many more bytes a poll may decompress."""

    def __init__(
        self, cluster: Cluster, topic: str, room: Callable[[], int], rider: str | None = None, **settings: Any
    ) -> None:
        """`rider` is a topic of one partition, which is read by the member that owns the partition 0 of `topic`."""
        self._topic = topic
        self._assignor = CooperativeAssignor(lambda: self.client.assignment(), topic, rider)
        super().__init__(cluster, partition_assignment_strategy=[self._assignor], **settings)
        limit_polled_bytes(self.client, room)
        self.client.subscribe([topic, rider] if rider else [topic])
        # Without the topics' metadata, the first assignment would be empty, and a second rebalance would follow.
        with suppress(BrokerError):
            self.spans(Partition(name, 0) for name in (topic, rider) if name)

    def owned(self) -> list[Partition]:
        return sorted(Partition(*partition) for partition in self.client.assignment())

    def membership(self) -> object | None:
        """Returns the group metadata that fences a transaction, or None unless the group is stable."""
        member = self.client.group_metadata()
        # With a negative generation the broker would take a commit without checking who owns the partition.
        if member.state == MemberState.STABLE and member.generation_id >= 0:
            if self._assignor.is_follow_up_overdue():
                request_rejoin(self.client)
            return cast(object, member)
        resume_dropped_join(self.client)
        return None

    def known_lags(self) -> dict[int, int]:
        return unread_offsets(self.client, self._topic)

    @translate_errors()
    def commit(self, commits: Mapping[Partition, Commit], timeout_ms: int = REQUEST_MS) -> None:
        self.client.commit(client_offsets(commits), timeout_ms=timeout_ms)


def check_same_topic(topic: TopicInfo, id_now: str | None) -> None:
    if id_now and topic.id and id_now != topic.id:
        raise TopicChangedError(
            f"The topic {topic.name!r} was deleted and created again. Start this command again to read the new one."
        )


def resume_at(wanted: int | None, span: range, partition: Partition) -> int:
    if wanted is None:
        return span.start
    if wanted > span.stop:
        raise TopicChangedError(
            f"{partition.topic}/{partition.partition} was read up to offset {wanted}, but ends at {span.stop}: it was "
            "truncated or replaced. For a worker, reset its group's offsets; for an archive, use a new folder."
        )
    if wanted < span.start:
        lost = {"topic": partition.topic, "partition": partition.partition, "first": wanted, "last": span.start - 1}
        log.error("Retention deleted these offsets before they were read", **lost)
    return max(wanted, span.start)


def client_offsets(commits: Mapping[Partition, Commit]) -> dict[TopicPartition, OffsetAndMetadata]:
    return {TopicPartition(*partition): OffsetAndMetadata(*commit) for partition, commit in commits.items()}


def _topic_partitions(partitions: Iterable[Partition]) -> list[TopicPartition]:
    return [TopicPartition(*partition) for partition in sorted(partitions)]

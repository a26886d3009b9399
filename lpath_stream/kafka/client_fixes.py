"""Works around bugs and missing features of kafka-python 3.0, through its private attributes."""

import time
from collections import defaultdict
from collections.abc import Callable, Sequence
from typing import Any

from kafka import KafkaConsumer, KafkaProducer, TopicPartition
from kafka.consumer.fetcher import ConsumerRecord
from kafka.coordinator.assignors.cooperative_sticky import CooperativeStickyAssignor
from kafka.errors import KafkaError, KafkaTimeoutError
from kafka.producer import record_accumulator
from kafka.record import MemoryRecords, MemoryRecordsBuilder
from kafka.record.default_records import DefaultRecordBatch

FIRST_STEP, LONGEST_STEP, STEP_BYTES = 4, 64, 2**18  # a step grows while its records are small
FOLLOW_UP_SECONDS = 10


def tolerate_bad_header_names(consumer: KafkaConsumer) -> None:
    """Replaces invalid UTF-8 in header names, as the Java client does.

    kafka-python raises once at such a name and then spins for ever. Seeking past the record would lose the rest of its
    batch.
    """
    parse = consumer._fetcher.PartitionRecords

    def parse_leniently(offset: int, partition: TopicPartition, records: Any, *arguments: Any, **keywords: Any) -> Any:
        records.__class__ = _LenientRecords
        return parse(offset, partition, records, *arguments, **keywords)

    consumer._fetcher.PartitionRecords = parse_leniently


def release_parsed_fetches(consumer: KafkaConsumer) -> None:
    """Frees each fetch response once it is parsed.

    After a poll times out, a reference cycle would keep its megabytes until the garbage collector runs.
    """
    parse = consumer._fetcher._parse_fetched_data

    def parse_and_release(fetch: Any) -> Any:
        parsed = parse(fetch)
        fetch.partition_data.records = b""
        return parsed

    consumer._fetcher._parse_fetched_data = parse_and_release


def forget_timed_out_waits(consumer: KafkaConsumer) -> None:
    """Drops the traceback of a wait that timed out, as most short polls do.

    It is part of a reference cycle, and holds the frames of all its callers. Their batches, which may add up to
    gigabytes, would stay until the garbage collector runs.
    """
    network = consumer._fetcher._net
    run = network.run

    def run_and_forget(*arguments: Any, **keywords: Any) -> Any:
        try:
            return run(*arguments, **keywords)
        except KafkaTimeoutError as error:
            error.__traceback__, kind, details = None, type(error), error.args
        raise kind(*details)

    network.run = run_and_forget


def forbid_creating_topics(client: KafkaConsumer | KafkaProducer) -> None:
    """Disables automatic topic creation.

    The client's own setting never reaches its requests, so a deleted topic would come back with default configs.
    """
    metadata = client._cluster if isinstance(client, KafkaConsumer) else client._metadata
    metadata.config["allow_auto_create_topics"] = False


def forget_offset_requests(consumer: KafkaConsumer) -> None:
    """Drops pending offset fetches. After a `committed` call times out, the next would get the old request's answer."""
    consumer._coordinator._offset_fetch_futures.clear()


def current_topic_id(consumer: KafkaConsumer, topic: str) -> Any:
    """Returns the topic's id from the consumer's cached metadata, or None if that has none. It sends no request."""
    return consumer._cluster.topic_id(topic)


def unread_offsets(consumer: KafkaConsumer, topic: str) -> dict[int, int]:
    """Returns each partition's lag from cached state.

    `position` may send a request, and fails for a partition that has just been revoked.
    """
    states = [entry for entry in dict(consumer._subscription.assignment).items() if entry[0].topic == topic]
    known = [(partition, state) for partition, state in states if state.highwater is not None and state.position]
    return {partition.partition: max(0, state.highwater - state.position.offset) for partition, state in known}


def request_rejoin(consumer: KafkaConsumer) -> None:
    consumer._coordinator.request_rejoin()


def resume_dropped_join(consumer: KafkaConsumer) -> None:
    """Asks for the join again, if the group is not stable and the client no longer knows that it must join.

    A join that new metadata has set off is forgotten for good when it outlasts the poll that began it.
    """
    if not consumer._coordinator.need_rejoin():
        request_rejoin(consumer)


def close_producer(producer: KafkaProducer, seconds: float) -> None:
    """Closes a producer even if its flush times out, when `close` would raise and leave the sender thread running."""
    try:
        producer.close(timeout=seconds)
    except KafkaError:
        producer._sender.force_close()
        producer._closed = True


def limit_requests(producer: KafkaProducer, most_bytes: int) -> None:
    """Limits the size of a produce request but not of a message. The client has one setting for both."""
    producer._sender.config["max_request_size"] = most_bytes


def send_as_it_is(
    producer: KafkaProducer,
    topic: str,
    key: bytes | None,
    value: bytes | None,
    partition: int | None,
    headers: Sequence[tuple[str, bytes | None]],
    timestamp: int | None,
    is_compressed: bool | None,
) -> Any:
    """Sends any record that Kafka allows, with gzip, without compression, or as the producer is set.

    The client refuses a header without a value, and a record with neither a key nor a value.
    """
    record_accumulator.MemoryRecordsBuilder = _NullAwareBuilder
    # It is read when a batch is begun, and the topics that go without compression have batches of their own.
    codecs = {None: producer.config.get("compression_attrs", 0), True: DefaultRecordBatch.CODEC_GZIP, False: 0}
    producer._accumulator.config["compression_attrs"] = codecs[is_compressed]
    filled = [(name, _NULL_HEADER if content is None else content) for name, content in headers]
    return producer.send(topic, _NULL_VALUE if value is None else value, key, filled, partition, timestamp)


def limit_transaction_waits(producer: KafkaProducer, seconds: float) -> None:
    """Adds a timeout to sending offsets and committing, which otherwise block for as long as the broker is down."""

    def limited(request: Callable[..., Any]) -> Callable[..., Any]:
        def request_and_wait(*arguments: Any) -> Any:
            result = request(*arguments)
            producer._sender.wakeup()
            if not result.wait(seconds * 1000):
                raise KafkaTimeoutError(f"no answer within {seconds:g} s")
            return result

        return request_and_wait

    manager = producer._transaction_manager
    manager.send_offsets_to_transaction = limited(manager.send_offsets_to_transaction)
    manager.begin_commit = limited(manager.begin_commit)


def limit_polled_bytes(consumer: KafkaConsumer, room: Callable[[], int]) -> None:
    """Limits the decompressed bytes that a poll returns.

    The client's own limits count compressed bytes, and a megabyte of blank frames decompresses to gigabytes.
    """
    unpack = consumer._fetcher.fetched_records

    def unpack_in_steps(max_records: int, update_offsets: bool) -> tuple[dict[TopicPartition, Any], bool]:
        polled: dict[TopicPartition, list[ConsumerRecord]] = defaultdict(list)
        bytes_left, count = room(), FIRST_STEP
        while True:
            step, has_backlog = unpack(min(max_records, count), update_offsets)
            size = 0
            for partition, records in step.items():
                polled[partition] += records
                max_records = max_records - len(records)
                size += sum(map(record_size, records))
            bytes_left, count = bytes_left - size, min(2 * count, LONGEST_STEP) if size < STEP_BYTES else FIRST_STEP
            if not step or min(max_records, bytes_left) <= 0:
                return dict(polled), has_backlog

    consumer._fetcher.fetched_records = unpack_in_steps


def record_size(record: ConsumerRecord) -> int:
    """Returns a record's size to within a few bytes, since an absent key or value has the size -1."""
    size: int = record.serialized_key_size + record.serialized_value_size + record.serialized_header_size
    return size if size > 0 else 0


class CooperativeAssignor(CooperativeStickyAssignor):  # type: ignore[misc]
    """Claims only the partitions that the member still owns.

    The client's own assignor keeps claiming lost ones, and then nobody reads them. The `rider` goes wherever the
    partition 0 of `topic` goes, since it is little work and must not take the place of an input partition.
    """

    def __init__(self, owned: Callable[[], set[TopicPartition]], topic: str, rider: str | None) -> None:
        super().__init__()
        self._owned, self._topic, self._rider = owned, topic, rider
        self._incomplete_at: float | None = None

    def is_follow_up_overdue(self) -> bool:
        """Tells, once, that this member's last assignment held a partition back and no second round has come.

        The member that gave the partition up should ask for that round, but its request can be lost.
        """
        if self._incomplete_at is None or time.monotonic() - self._incomplete_at < FOLLOW_UP_SECONDS:
            return False
        self._incomplete_at = None
        return True

    def parse_member_metadata(self, metadata: Any) -> Any:
        parsed = super().parse_member_metadata(metadata)
        partitions = [partition for partition in parsed.partitions if partition.topic == self._topic]
        return parsed._replace(partitions=partitions, subscription=[self._topic])

    def assign(self, cluster: Any, members: list[Any]) -> Any:
        assignments = super().assign(cluster, members)
        able = [member for member in members if self._rider in member.metadata.topics]
        indices = {name: [partition.partition for partition in own.partitions()] for name, own in assignments.items()}
        holders = {m.member_id for m in able if any(own.topic == self._rider for own in m.metadata.owned_partitions)}
        # Where the owner of partition 0 doesn't read the rider, its holder or any other member that does will do.
        chosen = max(able, key=lambda m: (0 in indices[m.member_id], m.member_id in holders), default=None)
        # Another holder first gives it up, and then all join again.
        if chosen and any(indices.values()) and holders <= {chosen.member_id}:
            topics = [(self._topic, indices[chosen.member_id]), (self._rider, [0])]
            assignments[chosen.member_id] = type(assignments[chosen.member_id])(self.version, topics, b"")
        assigned = sum(len(own.partitions()) for own in assignments.values())
        is_complete = assigned >= len(cluster.partitions_for_topic(self._topic) or ()) + (1 if able else 0)
        self._incomplete_at = None if is_complete else time.monotonic()
        return assignments


class _NullHeader(bytes):
    pass


_NULL_HEADER, _NULL_VALUE = _NullHeader(), bytearray()


class _NullAwareBuilder(MemoryRecordsBuilder):  # type: ignore[misc]
    __slots__ = ()

    def append(self, timestamp: int | None, key: Any, value: Any, headers: Any = ()) -> Any:
        headers = [(name, None if content is _NULL_HEADER else content) for name, content in headers]
        return super().append(timestamp, key, None if value is _NULL_VALUE else value, headers)


class _LenientBytes(bytes):
    def __getitem__(self, index: Any) -> Any:
        part = super().__getitem__(index)
        return _LenientBytes(part) if isinstance(index, slice) else part

    def decode(self, encoding: str = "utf-8", errors: str = "replace") -> str:
        return super().decode(encoding, errors)


class _LenientBatch(DefaultRecordBatch):  # type: ignore[misc]
    __slots__ = ()

    def _read_msg(self) -> Any:
        try:
            return super()._read_msg()
        except UnicodeDecodeError:  # the batch's position has not moved yet
            self._buffer: bytes = _LenientBytes(self._buffer)  # type: ignore[misc]
            return super()._read_msg()


class _LenientRecords(MemoryRecords):  # type: ignore[misc]
    __slots__ = ()

    def next_batch(self) -> Any:
        if isinstance(batch := super().next_batch(), DefaultRecordBatch):
            batch.__class__ = _LenientBatch
        return batch

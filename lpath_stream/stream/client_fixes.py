"""Every use of kafka-python's private parts. Each works around a fault or a gap of version 3.0."""

from typing import Any

from kafka import KafkaConsumer, KafkaProducer
from kafka.errors import KafkaError
from kafka.record.default_records import DefaultRecordBatch

_read_strictly = DefaultRecordBatch._read_msg


def tolerate_bad_header_names() -> None:
    """At a header name that is not UTF-8, the client raises once and then spins for ever.

    Seeking past the record would lose the rest of its batch. Java's client replaces the bad bytes.
    """
    DefaultRecordBatch._read_msg = _read_leniently


def forbid_creating_topics(client: KafkaConsumer | KafkaProducer) -> None:
    """The setting of this name never reaches the requests, so a deleted topic would come back with defaults."""
    metadata = client._cluster if isinstance(client, KafkaConsumer) else client._metadata
    metadata.config["allow_auto_create_topics"] = False


def forget_offset_requests(consumer: KafkaConsumer) -> None:
    """After a `committed` that timed out, the next one would get that old request's answer."""
    consumer._coordinator._offset_fetch_futures.clear()


def current_topic_id(consumer: KafkaConsumer, topic: str) -> Any:
    """From the consumer's own metadata, so it costs no request. None where that has no id."""
    return consumer._cluster.topic_id(topic)


def close_producer(producer: KafkaProducer, seconds: float) -> None:
    """When its flush times out, `close` raises and leaves the sender running."""
    try:
        producer.close(timeout=seconds)
    except KafkaError:
        producer._sender.force_close()
        producer._closed = True


class _LenientBytes(bytes):
    def __getitem__(self, index: Any) -> Any:
        part = super().__getitem__(index)
        return _LenientBytes(part) if isinstance(index, slice) else part

    def decode(self, encoding: str = "utf-8", errors: str = "replace") -> str:
        return super().decode(encoding, errors)


def _read_leniently(batch: Any) -> Any:
    try:
        return _read_strictly(batch)
    except UnicodeDecodeError:  # the batch's position has not moved yet
        batch._buffer = _LenientBytes(batch._buffer)
        return _read_strictly(batch)

"""Makes sure that an offset still means what it did, for the worker and the readers alike."""

from collections.abc import Iterable

from kafka import KafkaConsumer, TopicPartition

from lpath_stream.errors import LPathError
from lpath_stream.logs import get_logger
from lpath_stream.stream.client_fixes import current_topic_id
from lpath_stream.stream.topic_admin import TopicInfo, printed_id

log = get_logger(__name__)

REQUEST_MS = 5000


class TopicChangedError(LPathError):
    """Going on would mix the offsets of two different logs."""


def spans(consumer: KafkaConsumer, partitions: Iterable[TopicPartition]) -> dict[TopicPartition, range]:
    """The offsets that each partition holds now, up to its first open transaction."""
    partitions = sorted(partitions)
    starts = consumer.beginning_offsets(partitions, timeout_ms=REQUEST_MS)
    ends = consumer.end_offsets(partitions, timeout_ms=REQUEST_MS)
    return {partition: range(starts[partition], ends[partition]) for partition in partitions}


def resume_at(wanted: int | None, span: range, partition: TopicPartition) -> int:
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


def check_not_recreated(consumer: KafkaConsumer, topic: TopicInfo) -> None:
    now = printed_id(current_topic_id(consumer, topic.name))
    if now and topic.id and now != topic.id:
        raise TopicChangedError(
            f"The topic {topic.name!r} was deleted and created again. Start this command again to read the new one."
        )

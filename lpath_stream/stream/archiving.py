"""Copies the feature log and the dead letters from Kafka into an archive."""

import threading
import time
from pathlib import Path

from kafka import TopicPartition

from lpath_stream.audit.archive import Archive
from lpath_stream.errors import LPathError
from lpath_stream.logs import get_logger
from lpath_stream.stream.cluster import Cluster
from lpath_stream.stream.outputs import NO_OUTPUT_YET
from lpath_stream.stream.reading import TopicReader
from lpath_stream.stream.topic_admin import TopicAdmin
from lpath_stream.stream.topic_names import Topics

log = get_logger(__name__)

TOPIC_WAIT_SECONDS = 60


def archive_topics(
    cluster: Cluster, topics: Topics, folder: Path, follow: bool, flush_seconds: float, stop: threading.Event
) -> dict[str, int]:
    """Goes on from where the archive in `folder` ends, and returns the counts of what it added."""
    with TopicAdmin(cluster) as admin:
        if follow:
            admin.wait_for(topics.dead_letters, stop, TOPIC_WAIT_SECONDS)  # the worker creates it last
        found = [admin.require(name, NO_OUTPUT_YET) for name in (topics.features, topics.dead_letters)]
    ids = {info.name: info.id for info in found}

    def bookmark(partition: TopicPartition) -> str:
        """With the topic's id, since a recreated topic reuses offsets."""
        return f"{partition.topic}/{ids[partition.topic]}/{partition.partition}"

    with Archive(folder) as archive, TopicReader(cluster, found) as reader:

        def flush() -> None:
            archive.flush({bookmark(partition): offset for partition, offset in reader.positions().items()})

        for partition, span in reader.spans().items():
            reader.seek({partition: _resume_at(archive.offsets.get(bookmark(partition)), span, partition)})
        flushed_at = time.monotonic()
        for records in reader.follow(stop) if follow else reader.until_end():
            for record in records:
                add = archive.add_segment if record.topic == topics.features else archive.add_dead_letter
                add(record.value or b"", f"{record.topic}-{record.partition}-{record.offset}")
            if archive.full or time.monotonic() - flushed_at > flush_seconds:
                flush()
                flushed_at = time.monotonic()
            if stop.is_set():
                break
        flush()
    return archive.added


def _resume_at(archived: int | None, span: range, partition: TopicPartition) -> int:
    if archived is None:
        return span.start
    if archived > span.stop:
        raise LPathError(
            f"The archive reaches offset {archived} of {partition.topic}/{partition.partition}, which ends at "
            f"{span.stop}: the topic was truncated or replaced. Archive it into a new folder."
        )
    if archived < span.start:
        missed = {"topic": partition.topic, "partition": partition.partition, "first": archived}
        log.error("Retention deleted messages before they were archived", **missed, last=span.start - 1)
    return max(archived, span.start)

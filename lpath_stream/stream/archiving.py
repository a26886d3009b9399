"""Copies the feature log and the dead letters from Kafka into an archive."""

import threading
import time
from pathlib import Path

from kafka import TopicPartition

from lpath_stream.audit.archive import Archive
from lpath_stream.stream.cluster import Cluster
from lpath_stream.stream.continuity import TopicChangedError
from lpath_stream.stream.outputs import NO_OUTPUT_YET
from lpath_stream.stream.reading import TopicReader
from lpath_stream.stream.topic_admin import TopicAdmin
from lpath_stream.stream.topic_names import Topics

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
            archive.flush({bookmark(partition): offset for partition, offset in reader.offsets.items()})

        reader.seek({partition: archive.offsets.get(bookmark(partition)) for partition in reader.offsets})
        flushed_at = time.monotonic()
        try:
            for records in reader.follow(stop) if follow else reader.until_end():
                for record in records:
                    add = archive.add_segment if record.topic == topics.features else archive.add_dead_letter
                    add(record.value or b"", f"{record.topic}-{record.partition}-{record.offset}")
                if archive.full or time.monotonic() - flushed_at > flush_seconds:
                    flush()
                    flushed_at = time.monotonic()
                if stop.is_set():
                    break
        except TopicChangedError:
            flush()  # Kafka no longer has these rows
            raise
        flush()
    return archive.added

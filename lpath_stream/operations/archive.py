"""Copies the feature log, the dead letters, the incidents, and any evidence and labels from Kafka into an archive."""

import threading
import time
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import Unpack

from lpath_stream.common.loggers import get_logger
from lpath_stream.errors import UnreachableError
from lpath_stream.kafka.cluster import Cluster
from lpath_stream.kafka.consumer import Partition, Record, TopicChangedError
from lpath_stream.kafka.failures import BrokerError
from lpath_stream.kafka.topic_admin import TopicAdmin
from lpath_stream.kafka.topic_reader import TopicReader
from lpath_stream.log.archive.writer import Archive
from lpath_stream.log.reader.topics import TopicLog
from lpath_stream.log.topic_names import Topics
from lpath_stream.settings.commands import ARCHIVE
from lpath_stream.settings.keywords import ArchiveKeywords, Place
from lpath_stream.settings.options import with_defaults

log = get_logger(__name__)

TOPIC_WAIT_SECONDS = 60


def archive(
    topic: str, out: Place, stop: threading.Event | None = None, **keywords: Unpack[ArchiveKeywords]
) -> dict[str, int]:
    """Copies a topic's log to Parquet, and counts what it added. The keywords are the flags of `archive`."""
    settings = with_defaults("archive", ARCHIVE, {"topic": topic, "out": out, **keywords})
    cluster, topics, stop = Cluster.of(settings), Topics(topic, settings.output_prefix), stop or threading.Event()
    return archive_topics(cluster, topics, settings.out, settings.follow, settings.flush_seconds, stop)


def archive_topics(
    cluster: Cluster, topics: Topics, place: str | Path, follow: bool, flush_seconds: float, stop: threading.Event
) -> dict[str, int]:
    """Goes on from where the archive at `place` ends, and returns the counts of what it added."""
    archive, source = Archive(place), TopicLog(cluster, topics)
    with TopicAdmin(cluster) as admin:
        if follow:
            admin.wait_for(topics.incidents, stop, TOPIC_WAIT_SECONDS)  # of the three, the worker creates it last
        found = source.required_topics(admin)
    ids = {info.name: info.id for info in found}

    def offset_key(partition: Partition) -> str:
        """Names a partition in the checkpoint. It includes the topic's id, since a recreated topic reuses offsets."""
        return f"{partition.topic}/{ids[partition.topic]}/{partition.partition}"

    with (
        archive,
        TopicAdmin(cluster) as admin,
        TopicReader(cluster, found[:1], admin) as rows,
        TopicReader(cluster, found[1:], admin) as others,
        ExitStack() as stack,
    ):
        order: list[TopicReader] = []  # once that topic exists

        def add(records: list[Record]) -> None:
            for record in records:
                name = f"{record.topic}-{record.partition}-{record.offset}"
                if record.topic == topics.labels:
                    archive.add_labels(record.value or b"", name)
                else:
                    archive.add(source.data_sets[record.topic], record.value or b"", name)

        def store() -> None:
            offsets = (entry for reader in (rows, others, *order) for entry in reader.offsets.items())
            archive.flush({offset_key(partition): offset for partition, offset in offsets})

        def read_order_log() -> None:
            """It comes before the incidents, or replay would expect some that are not stored yet."""
            for topic in source.order_topic(admin) if not order else ():
                ids[topic.name] = topic.id
                reader = stack.enter_context(TopicReader(cluster, [topic], admin))
                reader.seek({partition: archive.offsets.get(offset_key(partition)) for partition in reader.offsets})
                order.append(reader)
            for records in order[0].until_end(settled=True) if order else ():
                add(records)
                if records and archive.full:
                    store()

        def catch_up_and_store() -> None:
            """Reads the other topics to their ends, and then stores everything.

            Feature rows that were stored ahead of their transactions' dead letters would look like holes in the log.
            """
            try:
                read_order_log()
                for topic in source.new_optional_topics(admin, others):
                    ids[topic.name] = topic.id
                    others.add(topic, lambda partition: archive.offsets.get(offset_key(partition)))
                for records in others.until_end(settled=True):
                    add(records)
                    if records and archive.full:
                        store()
            except (BrokerError, UnreachableError) as error:
                if not follow or (isinstance(error, BrokerError) and error.is_permanent):
                    raise
                log.warning("The broker doesn't answer. Still trying.", cause=getattr(error, "cause", str(error)))
            store()

        for reader in (rows, others):
            reader.seek({partition: archive.offsets.get(offset_key(partition)) for partition in reader.offsets})
        stored_at = time.monotonic()
        try:
            for records in rows.follow(stop) if follow else rows.until_end():
                add(records)
                if archive.full or time.monotonic() - stored_at > flush_seconds:
                    catch_up_and_store()
                    stored_at = time.monotonic()
                if stop.is_set():
                    break
            catch_up_and_store()
        except TopicChangedError:
            with suppress(TopicChangedError):
                catch_up_and_store()
            store()  # Kafka no longer has these rows
            raise
    return archive.added

"""Copies the feature log, the dead letters, the incidents, and any evidence and labels from Kafka into an archive."""

import math
import threading
import time
from contextlib import ExitStack, suppress
from datetime import timedelta
from pathlib import Path
from typing import NamedTuple, Unpack

from lpath_stream.common.loggers import get_logger
from lpath_stream.common.machine import now_ms
from lpath_stream.errors import LPathError, UnreachableError, UsageError
from lpath_stream.kafka.cluster import Cluster
from lpath_stream.kafka.consumer import Partition, Record, TopicChangedError
from lpath_stream.kafka.failures import BrokerError
from lpath_stream.kafka.topic_admin import TopicAdmin
from lpath_stream.kafka.topic_reader import TopicReader
from lpath_stream.log.archive.notes import Gap
from lpath_stream.log.archive.upkeep import Upkeep
from lpath_stream.log.archive.writer import Archive
from lpath_stream.log.reader.topics import TopicLog
from lpath_stream.log.signing import SigningKey, load_signing_key
from lpath_stream.log.topic_names import Topics
from lpath_stream.settings.commands import ARCHIVE
from lpath_stream.settings.keywords import ArchiveKeywords, Place
from lpath_stream.settings.options import with_defaults

log = get_logger(__name__)

TOPIC_WAIT_SECONDS = 60
EXPIRE_SECONDS = 3600
INCIDENTS_STAY_MS = 86_400_000  # in Kafka after `--trim`, for a subscriber that is behind


class Copying(NamedTuple):
    follow: bool = False
    flush_seconds: float = 60
    key: SigningKey | None = None
    acknowledgement: str | None = None
    keep: timedelta | None = None
    trims: bool = False


def archive(
    topic: str, out: Place, stop: threading.Event | None = None, **keywords: Unpack[ArchiveKeywords]
) -> dict[str, int]:
    """Copies a topic's log to Parquet, and counts what it added. The keywords are the flags of `archive`.

    It raises, once all that Kafka has is stored, if the archive has a gap that nobody has acknowledged.
    """
    settings = with_defaults("archive", ARCHIVE, {"topic": topic, "out": out, **keywords})
    cluster, topics, stop = Cluster.of(settings), Topics(topic, settings.output_prefix), stop or threading.Event()
    key = settings.signing_key and load_signing_key(settings.signing_key)
    if settings.acknowledge and (settings.follow or not key):
        raise UsageError("--acknowledge needs --signing-key, and is for one run: leave out --follow.")
    copying = Copying(settings.follow, settings.flush_seconds, key, settings.acknowledge, settings.keep, settings.trim)
    added, gaps = archive_topics(cluster, topics, settings.out, copying, stop)
    if gaps:
        more = f", and there are {len(gaps) - 1:,} more gaps" if len(gaps) > 1 else ""
        raise LPathError(
            f"The archive has all that Kafka still holds, but is not whole: {gaps[0]}{more}. Archive more often, or "
            "raise the retention. To accept the loss, run it once with --acknowledge REASON --signing-key KEY."
        )
    return added


def archive_topics(
    cluster: Cluster, topics: Topics, place: str | Path, copying: Copying, stop: threading.Event
) -> tuple[dict[str, int], list[Gap]]:
    """Goes on from where the archive at `place` ends. Returns the counts of what it did, and the open gaps."""
    archive, source, follow = Archive(place, copying.key), TopicLog(cluster, topics), copying.follow
    done = dict.fromkeys(("acknowledged", "expired", "trimmed"), 0)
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
        upkeep, expired_at = Upkeep(archive.store, archive.checkpoint, copying.key), -math.inf

        def stored_offset(partition: Partition) -> int | None:
            """Evidence is meant to expire. Of the rest, all that came before a first run is missed too."""
            return archive.offsets.get(offset_key(partition), None if partition.topic == topics.evidence else 0)

        def add(records: list[Record]) -> None:
            for record in records:
                name = f"{record.topic}-{record.partition}-{record.offset}"
                if record.topic == topics.labels:
                    archive.add_labels(record.value or b"", name)
                else:
                    archive.add(source.data_sets[record.topic], record.value or b"", name)

        def store() -> None:
            for reader in (rows, others, *order):
                while reader.lost:
                    partition, lost = reader.lost.pop(0)
                    if partition.topic != topics.evidence:
                        upkeep.note_gap(offset_key(partition), lost)
            offsets = (entry for reader in (rows, others, *order) for entry in reader.offsets.items())
            archive.flush({offset_key(partition): offset for partition, offset in offsets})

        def tidy() -> None:
            nonlocal expired_at
            if copying.keep and time.monotonic() - expired_at > EXPIRE_SECONDS:
                done["expired"], expired_at = done["expired"] + upkeep.expire(copying.keep), time.monotonic()
            for reader in (rows, others, *order) if copying.trims else ():
                done["trimmed"] += _trim(admin, reader, topics)

        def read_order_log() -> None:
            """It comes before the incidents, or replay would expect some that are not stored yet."""
            for topic in source.order_topic(admin) if not order else ():
                ids[topic.name] = topic.id
                reader = stack.enter_context(TopicReader(cluster, [topic], admin))
                reader.seek({partition: stored_offset(partition) for partition in reader.offsets})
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
                    others.add(topic, stored_offset)
                for records in others.until_end(settled=True):
                    add(records)
                    if records and archive.full:
                        store()
                store()
                tidy()
            except (BrokerError, UnreachableError) as error:
                if not follow or (isinstance(error, BrokerError) and error.is_permanent):
                    raise
                log.warning("The broker doesn't answer. Still trying.", cause=getattr(error, "cause", str(error)))
                store()

        for reader in (rows, others):
            reader.seek({partition: stored_offset(partition) for partition in reader.offsets})
        stored_at = time.monotonic()
        try:
            for records in rows.follow(stop) if follow else rows.until_end():
                add(records)
                if archive.full or time.monotonic() - stored_at > copying.flush_seconds:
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
        if copying.acknowledgement:
            done["acknowledged"] = upkeep.acknowledge(copying.acknowledgement)
    return archive.added | done, upkeep.ledger.open_gaps()


def _trim(admin: TopicAdmin, reader: TopicReader, topics: Topics) -> int:
    """Deletes what a reader has read, which must all be stored, and counts the offsets. Labels are still in use."""
    spans, recent = reader.spans_since(None), reader.spans_since(now_ms() - INCIDENTS_STAY_MS)
    ends = {
        partition: min(offset, recent[partition].start) if partition.topic == topics.incidents else offset
        for partition, offset in reader.offsets.items()
        if partition.topic != topics.labels
    }
    if due := {partition: end for partition, end in ends.items() if end > spans[partition].start}:
        admin.delete_before({(*partition,): end for partition, end in due.items()})
    return sum(end - spans[partition].start for partition, end in due.items())

"""Reads `kafka://TOPIC` as a SOURCE of images."""

import heapq
import os
from collections import Counter
from collections.abc import Iterator
from functools import partial
from itertools import tee
from types import SimpleNamespace
from typing import TypeAlias

from lpath_stream.common.loggers import get_logger
from lpath_stream.errors import UsageError
from lpath_stream.inputs.messages.message_format import MessageFormat
from lpath_stream.inputs.sources.items import Item, NamedSource
from lpath_stream.kafka.cluster import Cluster
from lpath_stream.kafka.consumer import Partition, Record
from lpath_stream.kafka.topic_admin import TopicAdmin, TopicInfo
from lpath_stream.kafka.topic_reader import TopicReader
from lpath_stream.log.messages import to_milliseconds
from lpath_stream.log.reader.selection import Selection
from lpath_stream.log.reader.topics import place_of
from lpath_stream.log.topic_names import Topics

log = get_logger(__name__)

DEFAULT_COUNT = 10_000  # if neither a count nor a time is given, since a topic may hold terabytes
LATER_TO_STOP = 1000  # reading stops after so many records in a row from after --until
Offsets: TypeAlias = dict[Partition, list[int]]


def topic_source(address: str, settings: SimpleNamespace, takes_vectors: bool = False) -> NamedSource:
    """Returns a topic's images, or its vectors, as a source.

    The records are chosen now, so that each reading gives the same ones. It joins no group and commits nothing.
    """
    name = address.partition("://")[2].rstrip("/")
    if any(sign in name for sign in "/?:@"):
        raise UsageError("Give a topic as kafka://TOPIC. The rest has flags: --bootstrap-servers, --count and --since.")
    times = Selection(settings.since, settings.until)
    cluster, message_format = Cluster.of(settings), MessageFormat.of(settings)
    message_format.check()
    with TopicAdmin(cluster) as admin:
        topic = admin.require(Topics(name).input, "Check the name after kafka://.")
    since, until = (None if at is None else to_milliseconds(at) for at in (times.since, times.until))
    with TopicReader(cluster, [topic]) as reader:
        spans = reader.spans_since(since)
        if since is None and until is None:
            most = settings.count or DEFAULT_COUNT
            chosen = _newest(_last_offsets(reader, spans, most), most)
        else:
            chosen = {p: [*_offsets_between(reader.within(p, span), since, until)] for p, span in spans.items()}
            chosen = _newest(chosen, settings.count) if settings.count else chosen
    if not (count := sum(map(len, chosen.values()))):
        raise UsageError(f"The topic {name!r} has no records" + (" of that time. Widen it." if since or until else "."))
    log.info("Reading a topic", topic=name, records=count)
    return NamedSource(f"kafka://{name}", partial(_images, cluster, topic, chosen, message_format, takes_vectors))


def _last_offsets(reader: TopicReader, spans: dict[Partition, range], count: int) -> Offsets:
    """Finds the offsets of the last `count` records or more.

    It has to read them, since transactions and compaction leave gaps in the offsets.
    """
    found: Offsets = {partition: [] for partition in spans}
    unread, step = dict(spans), -(-count // len(spans))
    while (lacking := count - sum(map(len, found.values()))) > 0 and any(unread.values()):
        step = max(step, lacking // sum(map(bool, unread.values())))
        for partition, span in unread.items():
            found[partition][:0] = [record.offset for record in reader.within(partition, span[-step:])]
            unread[partition] = span[:-step]
    return found


def _offsets_between(records: Iterator[Record], since: int | None, until: int | None) -> Iterator[int]:
    """Yields the offsets of the records between two times. Timestamps may be out of order, since clocks differ."""
    later = 0
    for record in records:
        later = later + 1 if until is not None and record.timestamp >= until else 0
        if later == LATER_TO_STOP:
            return
        if not later and record.timestamp >= (since or 0):
            yield record.offset


def _newest(offsets: Offsets, count: int) -> Offsets:
    """Keeps the newest `count` offsets, shared equally between the partitions that have enough."""
    ranks = heapq.nsmallest(count, ((rank, p) for p in offsets for rank in range(len(offsets[p]))))
    return {partition: offsets[partition][-share:] for partition, share in Counter(p for _, p in ranks).items()}


def _images(
    cluster: Cluster, topic: TopicInfo, chosen: Offsets, format: MessageFormat, takes_vectors: bool
) -> Iterator[Item]:
    opener = format.vectors if takes_vectors else format.images
    with TopicReader(cluster, [topic]) as reader:
        for partition, offsets in sorted(entry for entry in chosen.items() if entry[1]):
            wanted, span = set(offsets), range(offsets[0], offsets[-1] + 1)
            records, ahead = tee(record for record in reader.within(partition, span) if record.offset in wanted)
            for record, opened in zip(records, opener(ahead), strict=True):
                for index, image in enumerate([opened] if takes_vectors else opened.pictures()):
                    yield Item(f"{_id_of(record)}#{index}" if index else _id_of(record), image.image, record.key)


def _id_of(record: Record) -> str:
    """Names a record with its key first, so that sorting by name keeps each camera's frames together."""
    return f"{os.fsdecode(record.key)}@{place_of(record)}" if record.key else place_of(record)

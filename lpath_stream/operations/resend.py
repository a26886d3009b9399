"""Sends the originals of dead letters to their input topic again, each of them once."""

from collections import defaultdict
from collections.abc import Iterator
from contextlib import closing
from itertools import groupby
from types import SimpleNamespace
from typing import get_args

from lpath_stream.common.loggers import get_logger
from lpath_stream.errors import TOMBSTONE, ImageErrorCode, UsageError, did_you_mean
from lpath_stream.kafka.cluster import Cluster
from lpath_stream.kafka.consumer import Partition, Record
from lpath_stream.kafka.producers import StreamProducer
from lpath_stream.kafka.topic_admin import TopicAdmin, TopicInfo
from lpath_stream.kafka.topic_reader import TopicReader, all_records
from lpath_stream.log.reader.selection import Selection
from lpath_stream.log.reader.topics import place_of
from lpath_stream.log.schema import DEAD_LETTERS
from lpath_stream.log.segments import SegmentError, decode_message
from lpath_stream.log.topic_names import NO_OUTPUT_YET, Topics
from lpath_stream.worker.origins import RESENT_FROM

log = get_logger(__name__)

RESENT_CONFIGS = {"cleanup.policy": "delete", "retention.ms": "-1"}
NOTED_AT_A_TIME = 1000  # so many at most are sent twice after a crash
WIDEST_GAP = 100  # offsets between two originals; past it, a seek is quicker than reading on


def resend(cluster: Cluster, topics: Topics, settings: SimpleNamespace) -> tuple[int, int]:
    """Returns how many were sent, and how many of the chosen ones are no longer in the input topic."""
    codes, times = set(settings.error or get_args(ImageErrorCode)), Selection(settings.since, settings.until)
    for code in codes - set(known := get_args(ImageErrorCode)):
        raise UsageError(f"{code!r} is no error code.{did_you_mean(code, known)} They are {', '.join(known)}.")
    with TopicAdmin(cluster) as admin:
        source, letters = (
            admin.require(topics.input, "Check --topic."),
            admin.require(topics.dead_letters, NO_OUTPUT_YET),
        )
        resent, limit = admin.ensure(topics.resent, 1, RESENT_CONFIGS), admin.max_message_bytes(topics.input)
    done = {record.key for record in all_records(cluster, resent)}
    wanted: dict[Partition, set[int]] = defaultdict(set)
    gone = 0
    for letter in all_records(cluster, letters):
        try:
            rows = decode_message(DEAD_LETTERS, letter.value or b"")
        except SegmentError as error:
            log.warning("Passed over a message that is no dead letter", id=place_of(letter), cause=str(error))
            continue
        for row in rows.filter(times.mask(rows)).drop_columns("timestamp").to_pylist():
            # A tombstone would delete whatever its key has held since.
            if row["error"] not in codes or row["message"] == TOMBSTONE or row["topic"] != source.name:
                continue
            if _note_of(row["topic_id"], row["id"]) in done:
                continue
            if row["topic_id"] == source.id:
                wanted[Partition(source.name, row["partition"])].add(row["offset"])
            else:
                gone += 1
    sent = _send(cluster, source, topics.resent, limit, wanted)
    return sent, gone + sum(map(len, wanted.values())) - sent


def _send(cluster: Cluster, source: TopicInfo, notes: str, limit: int, wanted: dict[Partition, set[int]]) -> int:
    sent = 0
    with TopicReader(cluster, [source]) as reader, closing(StreamProducer(cluster, limit)) as producer:
        for _, group in groupby(enumerate(_originals(reader, wanted)), lambda entry: entry[0] // NOTED_AT_A_TIME):
            names = []
            for _, record in group:
                names.append(name := place_of(record))
                headers = [
                    *(header for header in record.headers if header[0] != RESENT_FROM),
                    (RESENT_FROM, name.encode()),
                ]
                producer.send(source.name, record.key, record.value or b"", None, headers, record.partition)
            producer.flush()  # a note must not outrun its copy
            for name in names:
                producer.send(notes, _note_of(source.id, name), b"")
            producer.flush()
            sent += len(names)
    return sent


def _originals(reader: TopicReader, wanted: dict[Partition, set[int]]) -> Iterator[Record]:
    spans = reader.spans_since(None)
    for partition, offsets in sorted(wanted.items()):
        runs: list[range] = []
        for offset in sorted(offset for offset in offsets if offset in spans.get(partition, ())):
            start = runs.pop().start if runs and offset - runs[-1].stop <= WIDEST_GAP else offset
            runs.append(range(start, offset + 1))
        yield from (record for run in runs for record in reader.within(partition, run) if record.offset in offsets)


def _note_of(topic_id: str | None, record_id: str) -> bytes:
    return f"{topic_id}/{record_id}".encode()

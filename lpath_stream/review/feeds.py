"""A log as it grows: all that it holds, and then whatever is added."""

import threading
import time
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple, TypeAlias

from lpath_stream.errors import UnreachableError
from lpath_stream.kafka.consumer import Record
from lpath_stream.kafka.failures import BrokerError
from lpath_stream.kafka.topic_admin import TopicAdmin
from lpath_stream.kafka.topic_reader import TopicReader
from lpath_stream.log.archive.label_files import label_files
from lpath_stream.log.archive.stores import Store, open_store
from lpath_stream.log.labels import Label, decode_labels
from lpath_stream.log.reader.parts import Damage, LogEntry, Part, log_from_messages, parquet_files, read_file
from lpath_stream.log.reader.places import InArchive, InTopics, LogPlace
from lpath_stream.log.reader.topics import new_companions, place_of
from lpath_stream.log.schema import EVIDENCE, FEATURES, INCIDENTS, DataSet
from lpath_stream.log.segments import SegmentError

LOOK_SECONDS = 2.0
UNNEEDED = ("look", "incident_tests", "group", "truncated", "seal")


class CaughtUp(NamedTuple):
    """All that the log held a moment ago has been read, unless there is a `problem`."""

    problem: str | None = None


Feed: TypeAlias = Iterator[LogEntry | list[Label] | CaughtUp]


def follow(place: LogPlace, stop: threading.Event) -> Feed:
    return _follow_archive(place.folder, stop) if isinstance(place, InArchive) else _follow_topics(place, stop)


def _follow_archive(folder: str | Path, stop: threading.Event) -> Feed:
    store, sizes, rows_read = open_store(folder), dict[str, int](), Counter[str]()
    while not stop.is_set():
        try:
            yield from _news_in(store, sizes, rows_read)
            yield CaughtUp(None if store.exists() else f"The log {store.name!r} is gone.")
        except OSError as error:
            yield CaughtUp(f"The log can't be read ({error}). Still trying.")
        stop.wait(LOOK_SECONDS)


def _news_in(store: Store, sizes: dict[str, int], rows_read: Counter[str]) -> Feed:
    """`archive` replaces a file only by one with more rows at its end."""
    for path in label_files(store):
        if path not in sizes:
            yield _labels_in(f"{store.name}/{path}", store.read(path))
            sizes[path] = 0
    for data_set in (INCIDENTS, FEATURES, EVIDENCE):
        for path, size in parquet_files(store, data_set).items():
            if sizes.get(path) == size:
                continue
            start = 0
            for part in read_file(store, path, data_set, UNNEEDED):
                if isinstance(part, Part):
                    start, known = start + len(part.rows), max(0, rows_read[path] - start)
                    rows_read[path] = max(rows_read[path], start)
                    part = part._replace(rows=part.rows.slice(min(known, len(part.rows))))
                yield part
            sizes[path] = size


def _follow_topics(place: InTopics, stop: threading.Event) -> Feed:
    topics = place.topics
    data_sets: dict[str, DataSet] = {topics.features: FEATURES, topics.incidents: INCIDENTS, topics.evidence: EVIDENCE}

    def decoded(records: list[Record]) -> Feed:
        labels = (record for record in records if record.topic == topics.labels)
        yield from (_labels_in(place_of(record), record.value or b"") for record in labels)
        others = (record for record in records if record.topic in data_sets)
        yield from log_from_messages((data_sets[r.topic], place_of(r), r.value or b"") for r in others)

    with TopicAdmin(place.cluster) as admin:
        found = [admin.require(name, "It was deleted.") for name in (topics.features, topics.incidents)]
        with TopicReader(place.cluster, found) as reader:
            while not stop.is_set():
                try:
                    for topic in new_companions(admin, topics, reader):
                        reader.add(topic)
                    reader.check_in()
                    for records in reader.until_end():
                        yield from decoded(records)
                    yield CaughtUp()
                    deadline = time.monotonic() + LOOK_SECONDS
                    while time.monotonic() < deadline and not stop.is_set():
                        yield from decoded(reader.poll())
                except (BrokerError, UnreachableError) as error:
                    if isinstance(error, BrokerError) and error.is_permanent:
                        raise
                    yield CaughtUp("Kafka doesn't answer, so this page is out of date. Still trying.")
                    stop.wait(LOOK_SECONDS)


def _labels_in(where: str, content: bytes) -> list[Label] | Damage:
    try:
        return decode_labels(content)
    except SegmentError as error:
        return Damage(where, str(error))

"""Reads a log from a worker's topics."""

import threading
import time
from collections.abc import Collection, Iterable, Iterator
from contextlib import closing

import pyarrow as pa

from lpath_stream.errors import UnreachableError
from lpath_stream.kafka.cluster import Cluster
from lpath_stream.kafka.consumer import Record
from lpath_stream.kafka.failures import BrokerError
from lpath_stream.kafka.producers import StreamProducer
from lpath_stream.kafka.topic_admin import TopicAdmin, TopicInfo
from lpath_stream.kafka.topic_reader import TopicReader, all_records
from lpath_stream.log.labels import Labels
from lpath_stream.log.reader.protocol import (
    ROWS_AT_A_TIME,
    CaughtUp,
    Damage,
    Feed,
    Log,
    Part,
    labels_entry,
    latest_labels,
)
from lpath_stream.log.schema import DEAD_LETTERS, EVIDENCE, FEATURES, INCIDENTS, ORDER, DataSet
from lpath_stream.log.segments import SegmentError, decode_message
from lpath_stream.log.topic_names import NO_OUTPUT_YET, Topics

MESSAGES_AT_A_TIME = 1024
LABEL_CONFIGS = {"cleanup.policy": "delete", "retention.ms": "-1"}  # labels are people's work, so they never expire


class TopicLog:
    """Implements `LogReader` for Kafka. `archive` also uses it, to find the topics that it copies."""

    def __init__(self, cluster: Cluster, topics: Topics) -> None:
        self._cluster, self._topics = cluster, topics
        self.name = topics.input
        self.data_sets: dict[str, DataSet] = {
            topics.features: FEATURES,
            topics.dead_letters: DEAD_LETTERS,
            topics.incidents: INCIDENTS,
            topics.order: ORDER,
            topics.evidence: EVIDENCE,
        }

    def check(self) -> None:
        with TopicAdmin(self._cluster) as admin:
            self.required_topics(admin)

    def read(self, unneeded: Collection[str] = ()) -> Log:
        with TopicAdmin(self._cluster) as admin:
            found = self.required_topics(admin)
            found[1:1] = self.order_topic(admin)
        for topic in found:
            # The feature rows come first, and the others wait for open transactions, so none is missing beside them.
            yield from self._parts(all_records(self._cluster, topic, settled=topic.name != self._topics.features))

    def read_evidence(self, unneeded: Collection[str] = ()) -> Log:
        self.check()
        return self._parts(self._records_if_any(self._topics.evidence))

    def read_labels(self) -> Labels:
        self.check()
        records = self._records_if_any(self._topics.labels)
        return latest_labels(labels_entry(place_of(record), record.value or b"") for record in records)

    def follow(self, stop: threading.Event, poll_seconds: float, unneeded: Collection[str] = ()) -> Feed:
        with TopicAdmin(self._cluster) as admin:
            found = [admin.require(name, "It was deleted.") for name in (self._topics.features, self._topics.incidents)]
            with TopicReader(self._cluster, found) as reader:
                while not stop.is_set():
                    try:
                        yield from self._catch_up(admin, reader)
                        deadline = time.monotonic() + poll_seconds
                        while time.monotonic() < deadline and not stop.is_set():
                            yield from self._entries(reader.poll())
                    except (BrokerError, UnreachableError) as error:
                        if isinstance(error, BrokerError) and error.is_permanent:
                            raise
                        yield CaughtUp("Kafka doesn't answer, so this page is out of date. Still trying.")
                        stop.wait(poll_seconds)

    def write_labels(self, messages: Iterable[bytes]) -> None:
        with TopicAdmin(self._cluster) as admin:
            admin.ensure(self._topics.labels, 1, LABEL_CONFIGS)
        with closing(StreamProducer(self._cluster, 2**20)) as producer:
            for content in messages:
                producer.send(self._topics.labels, b"labels", content)
            producer.flush()

    def required_topics(self, admin: TopicAdmin) -> list[TopicInfo]:
        """Returns the topics of the feature rows, the dead letters and the incidents, in this order."""
        names = (self._topics.features, self._topics.dead_letters, self._topics.incidents)
        return [admin.require(name, NO_OUTPUT_YET) for name in names]

    def order_topic(self, admin: TopicAdmin) -> list[TopicInfo]:
        """Returns the topic of the order log, if the worker merges its partitions."""
        return [found] if (found := admin.find_if_allowed(self._topics.order)) else []

    def new_optional_topics(self, admin: TopicAdmin, reader: TopicReader) -> list[TopicInfo]:
        """Returns the topics of evidence and labels that exist by now, and that `reader` doesn't read yet."""
        being_read = {partition.topic for partition in reader.offsets}
        missing = {self._topics.evidence, self._topics.labels} - being_read - {self._topics.input}
        return [found for name in sorted(missing) if (found := admin.find_if_allowed(name))]

    def _catch_up(self, admin: TopicAdmin, reader: TopicReader) -> Feed:
        for topic in self.new_optional_topics(admin, reader):
            reader.add(topic)
        reader.check_in()
        for records in reader.until_end():
            yield from self._entries(records)
        yield CaughtUp()

    def _records_if_any(self, name: str) -> Iterator[Record]:
        with TopicAdmin(self._cluster) as admin:
            topic = admin.find_if_allowed(name)
        if topic:
            yield from all_records(self._cluster, topic)

    def _entries(self, records: list[Record]) -> Feed:
        for record in records:
            if record.topic == self._topics.labels:
                yield labels_entry(place_of(record), record.value or b"")
        yield from self._parts(record for record in records if record.topic in self.data_sets)

    def _parts(self, records: Iterable[Record]) -> Log:
        return log_from_messages(
            (self.data_sets[record.topic], place_of(record), record.value or b"") for record in records
        )


def place_of(record: Record) -> str:
    return f"{record.topic}/{record.partition}/{record.offset}"


def log_from_messages(messages: Iterable[tuple[DataSet, str, bytes]]) -> Log:
    """Decodes messages, and joins neighbours into one table, since a table costs as much as a thousand rows."""
    held: list[Part] = []
    count = 0
    for data_set, where, content in messages:
        try:
            rows = decode_message(data_set, content)
        except SegmentError as error:
            yield Damage(where, str(error))
            continue
        if held and (count >= ROWS_AT_A_TIME or len(held) >= MESSAGES_AT_A_TIME or held[0].rows.schema != rows.schema):
            yield _joined(held)
            held, count = [], 0
        held.append(Part(data_set, rows))
        count += len(rows)
    if held:
        yield _joined(held)


def _joined(parts: list[Part]) -> Part:
    return Part(parts[0].data_set, pa.concat_tables(part.rows for part in parts).combine_chunks())

"""The three topics that make up a worker's log, and the two that may lie beside it."""

from collections.abc import Iterator

from lpath_stream.kafka.cluster import Cluster
from lpath_stream.kafka.consumer import Record
from lpath_stream.kafka.topic_admin import TopicAdmin, TopicInfo
from lpath_stream.kafka.topic_reader import TopicReader
from lpath_stream.log.schema import DEAD_LETTERS, EVIDENCE, FEATURES, INCIDENTS, DataSet
from lpath_stream.log.topic_names import Topics

NO_OUTPUT_YET = "The worker creates it: check --topic and --output-prefix, and that `lpath-stream run` has run."


def data_sets_of(topics: Topics) -> dict[str, DataSet]:
    return {topics.features: FEATURES, topics.dead_letters: DEAD_LETTERS, topics.incidents: INCIDENTS}


def find_log(admin: TopicAdmin, topics: Topics) -> list[TopicInfo]:
    return [admin.require(name, NO_OUTPUT_YET) for name in data_sets_of(topics)]


def log_messages(cluster: Cluster, topics: Topics) -> Iterator[tuple[DataSet, str, bytes]]:
    """Each message with its place. The feature rows come first, so that nothing else is missing from their span."""
    with TopicAdmin(cluster) as admin:
        found = find_log(admin, topics)
    for info, data_set in zip(found, data_sets_of(topics).values(), strict=True):
        with TopicReader(cluster, [info]) as reader:
            for records in reader.until_end(settled=data_set != FEATURES):
                for record in records:
                    yield data_set, place_of(record), record.value or b""


def evidence_messages(cluster: Cluster, topics: Topics) -> Iterator[tuple[DataSet, str, bytes]]:
    return ((EVIDENCE, place, content) for place, content in messages_if_any(cluster, topics.evidence))


def messages_if_any(cluster: Cluster, topic: str) -> Iterator[tuple[str, bytes]]:
    with TopicAdmin(cluster) as admin:
        found = admin.find_if_allowed(topic)
    if found:
        with TopicReader(cluster, [found]) as reader:
            for records in reader.until_end():
                yield from ((place_of(record), record.value or b"") for record in records)


def new_companions(admin: TopicAdmin, topics: Topics, reader: TopicReader) -> list[TopicInfo]:
    """The topics of evidence and labels that exist by now, and that `reader` doesn't read yet."""
    missing = {topics.evidence, topics.labels} - {topics.input, *(partition.topic for partition in reader.offsets)}
    return [found for name in sorted(missing) if (found := admin.find_if_allowed(name))]


def place_of(record: Record) -> str:
    return f"{record.topic}/{record.partition}/{record.offset}"

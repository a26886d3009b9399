"""Where a log lies, with its evidence and its labels: in an archive, or in a worker's topics."""

import os
from collections.abc import Collection, Iterable
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path
from types import SimpleNamespace
from typing import TypeAlias

from lpath_stream.common.loggers import get_logger
from lpath_stream.errors import UsageError
from lpath_stream.kafka.cluster import Cluster
from lpath_stream.kafka.producers import StreamProducer
from lpath_stream.kafka.topic_admin import TopicAdmin
from lpath_stream.log.archive.label_files import label_files, write_label_file
from lpath_stream.log.archive.stores import open_store
from lpath_stream.log.labels import Label, decode_labels, newest
from lpath_stream.log.reader.parts import Log, evidence_from_folder, log_from_folder, log_from_messages
from lpath_stream.log.reader.topics import evidence_messages, find_log, log_messages, messages_if_any
from lpath_stream.log.segments import SegmentError
from lpath_stream.log.topic_names import Topics
from lpath_stream.settings.parsers import place

log = get_logger(__name__)

LABEL_CONFIGS = {"cleanup.policy": "delete", "retention.ms": "-1"}  # people's work is kept for good


@dataclass(frozen=True)
class InArchive:
    folder: str | Path

    def check(self) -> None:
        next(self.log(()), None)

    def log(self, unneeded: Collection[str]) -> Log:
        return log_from_folder(self.folder, unneeded)

    def evidence(self, unneeded: Collection[str]) -> Log:
        self.check()
        return evidence_from_folder(self.folder, unneeded)

    def labels(self) -> list[Label]:
        self.check()
        store = open_store(self.folder)
        return _newest_in((f"{store.name}/{path}", store.read(path)) for path in label_files(store))

    def keep_labels(self, messages: Iterable[bytes]) -> None:
        store = open_store(self.folder)
        for content in messages:
            write_label_file(store, content)


@dataclass(frozen=True)
class InTopics:
    cluster: Cluster
    topics: Topics

    def check(self) -> None:
        with TopicAdmin(self.cluster) as admin:
            find_log(admin, self.topics)

    def log(self, unneeded: Collection[str]) -> Log:
        return log_from_messages(log_messages(self.cluster, self.topics))

    def evidence(self, unneeded: Collection[str]) -> Log:
        self.check()
        return log_from_messages(evidence_messages(self.cluster, self.topics))

    def labels(self) -> list[Label]:
        self.check()
        return _newest_in(messages_if_any(self.cluster, self.topics.labels))

    def keep_labels(self, messages: Iterable[bytes]) -> None:
        with TopicAdmin(self.cluster) as admin:
            admin.ensure(self.topics.labels, 1, LABEL_CONFIGS)
        with closing(StreamProducer(self.cluster, 2**20)) as producer:
            for content in messages:
                producer.send(self.topics.labels, b"labels", content)
            producer.flush()


LogPlace: TypeAlias = InArchive | InTopics


def log_place(log_dir: str | os.PathLike[str] | None, settings: SimpleNamespace) -> LogPlace:
    if bool(log_dir) == bool(settings.topic):
        raise UsageError("This needs a log: give either the folder that `archive` wrote, or --topic T.")
    if log_dir:
        return InArchive(place(log_dir))
    return InTopics(Cluster.of(settings), Topics(settings.topic, settings.output_prefix))


def _newest_in(messages: Iterable[tuple[str, bytes]]) -> list[Label]:
    """With those that were taken back."""
    labels = []
    for where, content in messages:
        try:
            labels += decode_labels(content)
        except SegmentError as error:
            log.warning("Passed over a message among the labels", where=where, cause=str(error))
    return newest(labels)

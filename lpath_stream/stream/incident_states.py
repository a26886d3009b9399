"""The incident tests of the partitions that this worker owns, and their state in `T.state`.

Each commit notes where its state lies, so taking over a partition reads one message, however long the topic is.
"""

import json
import time
import zlib
from collections import Counter
from functools import cached_property

from kafka import KafkaConsumer, OffsetAndMetadata, TopicPartition
from kafka.errors import KafkaTimeoutError, OffsetOutOfRangeError

from lpath_stream.audit.incident_tests import stream_name
from lpath_stream.errors import LPathError
from lpath_stream.logs import get_logger
from lpath_stream.scoring.incidents.watch import Watch
from lpath_stream.stream.cluster import Cluster
from lpath_stream.stream.commits import Output
from lpath_stream.stream.continuity import REQUEST_MS, spans
from lpath_stream.stream.notes import Note
from lpath_stream.stream.topic_admin import TopicInfo

log = get_logger(__name__)

FORMAT_VERSION = 1


def encode_state(watch: Watch, next_offset: int) -> bytes:
    state = {"format_version": FORMAT_VERSION, "next_offset": next_offset, "watch": watch.state()}
    return zlib.compress(json.dumps(state, separators=(",", ":")).encode(), 1)


def decode_state(content: bytes, stream: str, next_offset: int) -> Watch | None:
    """None unless it is the state of this stream at this offset."""
    try:
        state = json.loads(zlib.decompress(content))
        if state["format_version"] > FORMAT_VERSION:
            raise LPathError("A newer release wrote the state of this group's incident tests. Upgrade lpath-stream.")
        fits = (state["watch"]["stream"], state["next_offset"]) == (stream, next_offset)
        return Watch.from_state(state["watch"]) if fits else None
    except (zlib.error, ValueError, KeyError, TypeError):
        return None


class IncidentStates:
    """A watch runs ahead of the commits, so each rewind must `restore` them."""

    def __init__(self, cluster: Cluster, source: TopicInfo, topic: str) -> None:
        self._cluster, self._source, self._topic = cluster, source, topic
        self._watches: dict[int, Watch] = {}

    @cached_property
    def _consumer(self) -> KafkaConsumer:
        """The noted message is known to be committed, and others' open transactions must not hide it."""
        return self._cluster.consumer(isolation_level="read_uncommitted", fetch_max_wait_ms=10)

    def close(self) -> None:
        if "_consumer" in vars(self):
            self._consumer.close(autocommit=False)

    def check_access(self) -> None:
        """Or a missing ACL would show only at the first restart."""
        partition = TopicPartition(self._topic, 0)
        self._consumer.assign([partition])
        self._consumer.seek(partition, spans(self._consumer, [partition])[partition].stop)
        deadline = time.monotonic() + REQUEST_MS / 1000
        while self._consumer.highwater(partition) is None and time.monotonic() < deadline:
            self._consumer.poll(10)

    def restore(self, committed: dict[int, OffsetAndMetadata | None]) -> None:
        self._watches = {}
        for partition, commit in committed.items():
            if commit is None:
                continue
            place = Note.parse(commit.metadata).state_at
            if watch := decode_state(self._read(*place) if place else b"", self._stream(partition), commit.offset):
                self._watches[partition] = watch
            else:
                log.warning(
                    "The offsets were reset or the state is gone, so the incident tests start afresh. "
                    "Incidents that were open will not be closed.",
                    partition=partition,
                )

    def watch(self, partition: int, offset: int) -> Watch:
        """`offset` is that of the next record."""
        if partition not in self._watches:
            self._watches[partition] = Watch(self._stream(partition), since=offset)
        return self._watches[partition]

    def output(self, partition: int, next_offset: int) -> Output:
        key = f"{self._source.name}/{partition}".encode()
        return Output(self._topic, key, encode_state(self._watches[partition], next_offset), state_of=partition)

    def open_incidents(self) -> Counter[str]:
        return Counter(kind for watch in self._watches.values() for kind, _ in watch.open)

    def _stream(self, partition: int) -> str:
        return stream_name(self._source.name, self._source.id, partition)

    def _read(self, index: int, offset: int) -> bytes:
        partition = TopicPartition(self._topic, index)
        known = self._consumer.partitions_for_topic(self._topic)
        if known and index not in known:
            return b""
        if offset not in spans(self._consumer, [partition])[partition]:
            return b""
        self._consumer.assign([partition])
        self._consumer.seek(partition, offset)
        deadline = time.monotonic() + REQUEST_MS / 1000
        while time.monotonic() < deadline:
            try:
                records = self._consumer.poll(50, max_records=1).get(partition)
            except OffsetOutOfRangeError:
                return b""
            if records or (self._consumer.position(partition, timeout_ms=REQUEST_MS) or 0) > offset:
                return bytes(records[0].value or b"") if records else b""
        raise KafkaTimeoutError(f"{self._topic} doesn't answer")

"""Writes the streams' state to `T.state`, and restores it. Each commit notes where its head lies.

The keys are `TOPIC/PARTITION` for the head and `TOPIC/PARTITION/PART/SOURCE` for the rest, so compaction keeps the
latest of each. A small state is also written whole now and then, and restoring reads only from that snapshot on.
"""

import re
import uuid
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass

from lpath_stream.common.loggers import get_logger
from lpath_stream.kafka.consumer import Commit, Record
from lpath_stream.kafka.topic_admin import TopicInfo
from lpath_stream.log.messages import MERGED, StreamId
from lpath_stream.stream import migrations, state
from lpath_stream.stream.state import DAMAGE, Head, Key, Parts
from lpath_stream.stream.step import Step, Stream
from lpath_stream.worker.commits import OffsetMetadata, Output
from lpath_stream.worker.state_topic import StateTopic

log = get_logger(__name__)

MOST_SNAPSHOT_BYTES = 2 * 2**20  # a larger state is left to compaction
SNAPSHOT_AFTER = 8  # times as many entries as the last one had, which bounds what restoring must read
LEAST_SNAPSHOT_SIZE = 8  # entries that a snapshot counts as


@dataclass
class _Position:
    """How far one partition's changelog is written."""

    state_partition: int
    start: tuple[str, int]  # the name and the first offset of the stream that it holds
    head: Head | None = None  # the latest
    entries_to_snapshot: int = 0
    obsolete: list[Key] | None = None  # set until the first write after a migration


@dataclass(frozen=True)
class _Committed:
    """Reads one partition's entries, from its last snapshot up to its committed head."""

    topic: StateTopic
    head_key: bytes
    state_partition: int
    offsets: range

    def values(self) -> Iterator[bytes]:
        return (record.value for record in self.topic.records(self.state_partition, self.offsets) if record.value)

    def parts(self) -> Parts:
        parts: Parts = {}
        for record in self.topic.records(self.state_partition, self.offsets):
            if record.key and record.key.startswith(self.head_key + b"/"):
                number, slash, source = record.key[len(self.head_key) + 1 :].partition(b"/")
                name = source.decode() if slash else None
                parts[name] = of_source = parts.pop(name, {})  # so that the latest written comes last
                if record.value:
                    of_source[int(number)] = record.value
                else:
                    of_source.pop(int(number), None)
        return parts


class Changelog:
    def __init__(self, topic: StateTopic, input_topic: TopicInfo, orphans: Mapping[int, Commit] = {}) -> None:
        """`orphans` point to the states of an earlier input topic of the same name, by partition."""
        self._topic, self._input, self._orphans = topic, input_topic, orphans
        self._positions: dict[int, _Position] = {}

    def write(self, partition: int, stream: Stream, step: Step) -> list[Output]:
        """Returns the messages that store what `step` has changed, with the head last."""
        position = self._positions.get(partition)
        if position is None or position.start != (stream.name, stream.since):
            position = _Position(partition % self._topic.partitions, (stream.name, stream.since))
            self._positions[partition] = position
            entries, is_snapshot = state.changed_entries(step) | dict(state.all_entries(stream)), True
        else:
            entries, is_snapshot = _entries_to_write(position, stream, step)
        position.entries_to_snapshot -= len(entries)
        if is_snapshot:
            position.entries_to_snapshot = SNAPSHOT_AFTER * max(len(entries), LEAST_SNAPSHOT_SIZE)
        position.head = Head.of(stream, uuid.uuid4().hex[:16])

        name, head_key, place = self._topic.name, self._head_key(partition), position.state_partition
        outputs = [Output(name, _key_bytes(head_key, key), value, place) for key, value in entries.items()]
        outputs.append(Output(name, head_key, position.head.encode(), place, head_of=partition))
        if is_snapshot:
            outputs[0] = outputs[0]._replace(snapshot_of=partition)
        return outputs

    def restore(self, streams: dict[int, Stream], committed: dict[int, Commit | None]) -> None:
        """Makes `streams` those of the owned partitions, each as it was at its commit."""
        for partition in streams.keys() - committed.keys():
            self._drop(streams, partition)
        for partition, own in committed.items():
            if (commit := own or self._orphans.get(partition)) is None:
                self._drop(streams, partition)
                continue
            try:
                self._restore(streams, partition, commit)
            except DAMAGE as error:
                self._drop(streams, partition)
                log.warning(
                    "The offsets were reset or the state is gone, so the detectors start afresh. "
                    "Incidents that were open will not be closed.",
                    partition=partition,
                    cause=str(error),
                )

    def _restore(self, streams: dict[int, Stream], partition: int, commit: Commit) -> None:
        noted = OffsetMetadata.parse(commit.metadata)
        if noted.head_at is None:
            raise ValueError("the committed offset points to no state")
        place, offset = noted.head_at
        content, name = self._topic.message(place, offset), StreamId(self._input.name, self._input.id, partition).name
        head, ours = Head.decode(content), self._positions.get(partition)
        if head and partition != MERGED and head.next_offset != commit.offset:  # the merged stream counts by itself
            raise ValueError("it is the state at another offset")
        if head and ours and ours.head == head and Head.of(streams[partition], head.write) == head:
            return  # this worker wrote it, and has not gone on since
        self._drop(streams, partition)
        log.debug("Reading the state", partition=partition)
        entries = _Committed(self._topic, self._head_key(partition), place, range(noted.snapshot_at or 0, offset + 1))
        if head:
            stream, obsolete = state.restore(head, entries.parts()), None
        else:
            stream, obsolete = migrations.migrate(name, commit.offset, content, entries)
        # A worker without transactions may have written past its last commit, so the next write is a snapshot.
        streams[partition] = stream
        self._positions[partition] = _Position(place, (stream.name, stream.since), head, 0, obsolete)

    def _drop(self, streams: dict[int, Stream], partition: int) -> None:
        streams.pop(partition, None)
        self._positions.pop(partition, None)

    def _head_key(self, partition: int) -> bytes:
        return f"{self._input.name}/{partition}".encode()


def partitions_with_state(records: Iterable[Record], input_topic: TopicInfo) -> set[int]:
    """Finds the partitions whose heads are among these records. Those of an earlier topic of that name don't count."""
    found = set()
    for record in records:
        if record.value and (key := re.fullmatch(rb"[^/]+/(\d+)(#\d+)?", record.key or b"")):
            name, head = StreamId(input_topic.name, input_topic.id, int(key[1])).name, Head.decode(record.value)
            if head.stream == name if head else migrations.is_head_of(name, record.value):
                found.add(int(key[1]))
    return found


def orphans_among(records: Iterable[Record], input_topic: TopicInfo) -> dict[int, Commit]:
    """Stands in for the commits that Kafka deleted with an earlier input topic of this name."""
    found: dict[int, Commit | None] = {}
    for record in records:
        key = re.fullmatch(rb"([^/]+)/(\d+)", record.key or b"")
        if key and key[1].decode() == input_topic.name and (head := Head.decode(record.value or b"")):
            is_ours = head.stream == StreamId(input_topic.name, input_topic.id, int(key[2])).name
            noted = OffsetMetadata("", (record.partition, record.offset))
            found[int(key[2])] = None if is_ours else Commit(head.next_offset, str(noted))
    return {partition: commit for partition, commit in found.items() if commit}


def _entries_to_write(position: _Position, stream: Stream, step: Step) -> tuple[dict[Key, bytes | None], bool]:
    """Returns the entries, and whether they are a snapshot."""
    entries: dict[Key, bytes | None] = {}
    if position.obsolete is not None:
        entries = dict.fromkeys(position.obsolete) | state.changed_entries(Step(changed=dict(stream.sources.by_name)))
        position.obsolete = None
    entries |= state.changed_entries(step)
    if position.entries_to_snapshot > 0:
        return entries, False
    snapshot, size = {}, 0
    for key, value in state.all_entries(stream):
        snapshot[key], size = value, size + len(value)
        if size > MOST_SNAPSHOT_BYTES:
            position.entries_to_snapshot = SNAPSHOT_AFTER * len(snapshot)
            return entries, False
    return entries | snapshot, True


def _key_bytes(head_key: bytes, key: Key) -> bytes:
    return b"%s/%d" % (head_key, key.part) + (b"" if key.source is None else b"/" + key.source.encode())

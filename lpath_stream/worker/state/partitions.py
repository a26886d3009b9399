"""Each commit notes where its state lies, so a worker that takes a partition over goes on exactly from there."""

import json
import re
import zlib
from collections import Counter
from collections.abc import Iterable

from lpath_stream.common.loggers import get_logger
from lpath_stream.common.stored import from_stored, to_stored
from lpath_stream.errors import NewerReleaseError
from lpath_stream.kafka.cluster import Cluster
from lpath_stream.kafka.consumer import Commit, Record
from lpath_stream.kafka.topic_admin import TopicInfo
from lpath_stream.log.incident_tests import stream_name
from lpath_stream.scoring.scorer import Scorer
from lpath_stream.stream.fleet import CameraFleet, Tests, tests_for
from lpath_stream.stream.fleet_pieces import changed_pieces
from lpath_stream.stream.partition import IncidentChange, PartitionIncidents
from lpath_stream.stream.partition_pieces import from_format_1
from lpath_stream.worker.commits import OffsetMetadata, Output
from lpath_stream.worker.state.fleets import FleetHead, piece_key, read_fleet
from lpath_stream.worker.state.journal import Header, Journal, read_journal
from lpath_stream.worker.state.topic import StateTopic

log = get_logger(__name__)

NUMBER_BYTES = 11
FLEET_FORMAT = 2  # 1 held all the incident tests in one message, and 3 is their journal


def encode_head(head: FleetHead, next_offset: int) -> bytes:
    state = {"format_version": FLEET_FORMAT, "next_offset": next_offset, "fleet": to_stored(head)}
    return zlib.compress(json.dumps(state, separators=(",", ":")).encode(), 1)


def decode_state(content: bytes, stream: str, next_offset: int | None) -> PartitionIncidents | FleetHead | None:
    """None unless it is the state of this stream, and at this offset if one is given."""
    try:
        state = json.loads(zlib.decompress(content))
        if state["format_version"] > FLEET_FORMAT:
            raise NewerReleaseError(f"the format {state['format_version']}", "The state of this group's incident tests")
        found = from_stored(FleetHead, state["fleet"]) if "fleet" in state else from_format_1(state["watch"])
        return found if found.stream == stream and next_offset in (None, state["next_offset"]) else None
    except (zlib.error, ValueError, KeyError, TypeError):
        return None


def partitions_with_state(records: Iterable[Record], source: TopicInfo) -> set[int]:
    """Those of this very topic, and not of an earlier one with its name, that these records of `T.state` are about."""
    found = set()
    for record in records:
        if record.value and (key := re.fullmatch(rb"[^/]+/(\d+)(#\d+)?", record.key or b"")):
            stream, header = stream_name(source.name, source.id, int(key[1])), Header.of(record.value)
            if header.is_of(stream) if header else decode_state(record.value, stream, None):
                found.add(int(key[1]))
    return found


class IncidentStates:
    """The tests run ahead of the commits, so each rewind must `restore` them."""

    def __init__(self, cluster: Cluster, source: TopicInfo, topic: str, state_partitions: int = 1) -> None:
        self.topic, self._source, self._name = StateTopic(cluster, topic), source, topic
        self._state_partitions = state_partitions
        self._tests: dict[int, Tests] = {}
        self._journals: dict[int, Journal] = {}
        self._heads: dict[int, tuple[FleetHead, int]] = {}  # the latest of each fleet, and where all its pieces lie

    def close(self) -> None:
        self.topic.close()

    def restore(self, committed: dict[int, Commit | None]) -> None:
        for partition in self._tests.keys() - committed.keys():
            self._drop(partition)
        for partition, commit in committed.items():
            if commit is None:
                self._drop(partition)
            elif not self._restore(partition, commit):
                log.warning(
                    "The offsets were reset or the state is gone, so the incident tests start afresh. "
                    "Incidents that were open will not be closed.",
                    partition=partition,
                )

    def tests_of(self, partition: int, offset: int, scorer: Scorer) -> tuple[Tests, list[IncidentChange]]:
        """`offset` is that of the next record. A bundle of another kind closes the incidents of the one before."""
        earlier = self._tests.get(partition)
        tests, closings = tests_for(scorer, earlier, self._stream(partition), offset)
        if tests is not earlier:
            self._drop(partition)
            self._tests[partition] = tests
        return tests, closings

    def fleets(self) -> dict[int, CameraFleet]:
        return {partition: tests for partition, tests in self._tests.items() if isinstance(tests, CameraFleet)}

    def outputs(self, partition: int, next_offset: int, most_bytes: int) -> list[Output]:
        tests, key = self._tests[partition], self._key(partition)
        if isinstance(tests, PartitionIncidents):
            journal, place = self._journals.setdefault(partition, Journal()), partition % self._state_partitions
            # A later journal takes the same keys, so that compaction drops this one.
            return [
                Output(self._name, key + (b"#%d" % number if number else b""), message, partition, place, number == 0)
                for number, message in journal.write(tests, next_offset, most_bytes - len(key) - NUMBER_BYTES)
            ]
        earlier, place = self._heads.get(partition, (None, partition % self._state_partitions))
        head = FleetHead.of(tests, earlier)
        self._heads[partition] = (head, place)
        pieces = changed_pieces(tests, head.run).items()
        return [
            *(Output(self._name, piece_key(key, *name), piece, None, place) for name, piece in pieces),
            Output(self._name, key, encode_head(head, next_offset), partition, place),
        ]

    def open_incidents(self) -> Counter[str]:
        return Counter(kind for tests in self._tests.values() for kind, _ in tests.open)

    def _restore(self, partition: int, commit: Commit) -> bool:
        noted = OffsetMetadata.parse(commit.metadata)
        place = noted.state_at
        message = self.topic.message(*place) if place else b""
        if place and (last := Header.of(message)):
            return self._restore_journal(partition, commit.offset, last, place, noted.journal_from)
        found = decode_state(message, self._stream(partition), commit.offset)
        if place and self._heads.get(partition) == (found, place[0]):
            return True
        self._drop(partition)
        if isinstance(found, PartitionIncidents):
            self._tests[partition] = found
        elif found and place:
            log.info("Reading the cameras' memories", partition=partition, cameras=found.cameras)
            if fleet := read_fleet(found, commit.offset, self._key(partition), self.topic.up_to(*place)):
                self._tests[partition], self._heads[partition] = fleet, (found, place[0])
        return partition in self._tests

    def _restore_journal(
        self, partition: int, next_offset: int, last: Header, place: tuple[int, int], start: int | None
    ) -> bool:
        if (ours := self._journals.get(partition)) and ours.last == last and last.next_offset == next_offset:
            return True
        self._drop(partition)
        messages = self.topic.messages(place[0], range(place[1] if start is None else start, place[1] + 1))
        if tests := read_journal(last, self._stream(partition), next_offset, messages):
            self._tests[partition] = tests
        return tests is not None

    def _drop(self, partition: int) -> None:
        self._journals.pop(partition, None)
        self._tests.pop(partition, None)
        self._heads.pop(partition, None)

    def _key(self, partition: int) -> bytes:
        return f"{self._source.name}/{partition}".encode()

    def _stream(self, partition: int) -> str:
        return stream_name(self._source.name, self._source.id, partition)

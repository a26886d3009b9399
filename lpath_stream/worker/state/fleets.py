"""A partition's cameras in `T.state`: a message for each piece, and after them a head, to which the commit points."""

import uuid
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Self

from lpath_stream.common.stored import from_stored, stored_as, to_stored
from lpath_stream.kafka.consumer import Record
from lpath_stream.stream.fleet import CameraFleet
from lpath_stream.stream.fleet_pieces import restore_cameras
from lpath_stream.stream.silence import PartitionClock


@stored_as("stream since run write cameras clock")
@dataclass(frozen=True)
class FleetHead:
    stream: str
    since: int
    run: str  # the same for as long as these tests go on
    write: str  # new at each commit: a worker whose last write was committed need not read the pieces again
    cameras: int
    clock: dict[str, int]

    @classmethod
    def of(cls, fleet: CameraFleet, earlier: Self | None) -> Self:
        run, write = earlier.run if earlier else uuid.uuid4().hex[:16], uuid.uuid4().hex[:16]
        return cls(fleet.stream, fleet.since, run, write, len(fleet.cameras), to_stored(fleet.clock))


def piece_key(head_key: bytes, source: str | None, number: int) -> bytes:
    return b"%s/%d" % (head_key, number) + (b"" if source is None else b"/" + source.encode())


def read_fleet(head: FleetHead, next_offset: int, head_key: bytes, records: Iterable[Record]) -> CameraFleet | None:
    """None where a piece is missing or damaged."""
    fleet = CameraFleet(head.stream, head.since, next_offset, from_stored(PartitionClock, head.clock))
    by_source: dict[str | None, dict[int, bytes]] = defaultdict(dict)
    try:
        for record in records:
            if record.key and record.key.startswith(head_key + b"/"):
                number, slash, source = record.key[len(head_key) + 1 :].partition(b"/")
                pieces = by_source[source.decode() if slash else None]
                pieces.pop(int(number), None)
                pieces |= {int(number): record.value} if record.value else {}
        restore_cameras(fleet, head.run, by_source)
    except (ValueError, KeyError, TypeError):
        return None
    return fleet if len(fleet.cameras) == head.cameras else None

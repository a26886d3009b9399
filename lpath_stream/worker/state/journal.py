"""A partition's incident tests in `T.state`: a snapshot, and after it only the sources that have changed."""

import os
import struct
import zlib
from collections.abc import Iterable, Iterator
from typing import NamedTuple, Self

import pyarrow as pa

from lpath_stream.errors import NewerReleaseError
from lpath_stream.stream.partition import PartitionIncidents
from lpath_stream.stream.partition_pieces import from_pieces, pieces_of

MAGIC, FORMAT_VERSION = b"LPS", 3
HEADER = struct.Struct("<3sB8sIqqII")
MOST_PIECE_BYTES = 256 * 2**10
SNAPSHOT_AFTER = 4  # times as many changes as there are sources, which bounds what a restart must read
ZSTD = pa.Codec("zstd", 1)


class Header(NamedTuple):
    """Each message begins with one."""

    run: bytes  # the same from one snapshot to the next
    number: int
    next_offset: int
    since: int
    stream_crc: int
    piece_bytes: int

    @classmethod
    def of(cls, message: bytes) -> Self | None:
        if not message.startswith(MAGIC) or len(message) < HEADER.size:
            return None
        _, version, *fields = HEADER.unpack_from(message)
        if version > FORMAT_VERSION:
            raise NewerReleaseError(f"the format {version}", "The state of this group's incident tests")
        return cls(*fields)

    def is_of(self, stream: str) -> bool:
        return self.stream_crc == zlib.crc32(stream.encode())


class Journal:
    def __init__(self) -> None:
        self.last: Header | None = None
        self._changes = 0

    def write(self, tests: PartitionIncidents, next_offset: int, most_bytes: int) -> Iterator[tuple[int, bytes]]:
        """Each message with its number, which starts from 0 again at a snapshot."""
        table = tests.table
        self._changes += len(table.changed) + len(table.forgotten) + 1
        is_due = len(table.changed) == len(table.members) or self._changes > SNAPSHOT_AFTER * len(table.members)
        if self.last is None or is_due:
            run, first, self._changes = os.urandom(8), 0, 0
        else:
            run, first = self.last.run, self.last.number + 1
        room = min(most_bytes, MOST_PIECE_BYTES) - 2 * HEADER.size  # zstd may add a few bytes
        for number, piece in enumerate(pieces_of(tests, first == 0, room), first):
            self.last = Header(run, number, next_offset, tests.since, zlib.crc32(tests.stream.encode()), len(piece))
            yield number, HEADER.pack(MAGIC, FORMAT_VERSION, *self.last) + ZSTD.compress(piece, asbytes=True)


def read_journal(last: Header, stream: str, next_offset: int, messages: Iterable[bytes]) -> PartitionIncidents | None:
    """None unless it is whole, and the state of this stream at this offset. Others' messages may lie between."""
    if not last.is_of(stream) or last.next_offset != next_offset:
        return None
    ours = {header.number: (header, m) for m in messages if (header := Header.of(m)) and header.run == last.run}
    try:
        in_order = (ours[number] for number in range(last.number + 1))
        pieces = (ZSTD.decompress(m[HEADER.size :], header.piece_bytes, asbytes=True) for header, m in in_order)
        return from_pieces(stream, last.since, pieces)
    except (OSError, ValueError, KeyError, TypeError):
        return None

"""Sorts a log's records by offset. It spills to a temporary file, so that memory stays bounded."""

import tempfile
from collections import defaultdict
from collections.abc import Iterator

import numpy as np
import pyarrow as pa

from lpath_stream.log.columns import grouped, integers
from lpath_stream.log.messages import StreamId

OFFSETS_PER_BUCKET = 2**16
IN_MEMORY_BYTES = 64 * 2**20


class Ordering:
    def __init__(self) -> None:
        self._file = tempfile.SpooledTemporaryFile(IN_MEMORY_BYTES, prefix="lpath-replay-")  # noqa: SIM115
        self._pieces: dict[StreamId, dict[int, list[tuple[int, int]]]] = defaultdict(lambda: defaultdict(list))

    def close(self) -> None:
        self._file.close()

    def add(self, stream: StreamId, rows: pa.Table) -> None:
        bucketed = rows.append_column("bucket", pa.array(integers(rows, "offset") // OFFSETS_PER_BUCKET))
        for (bucket,), part in grouped(bucketed, ["bucket"]):
            sink = pa.BufferOutputStream()
            with pa.ipc.new_stream(sink, rows.schema) as writer:
                writer.write_table(part.drop_columns("bucket"))
            self._pieces[stream][bucket].append((self._file.tell(), self._file.write(sink.getvalue())))

    @property
    def streams(self) -> list[StreamId]:
        return sorted(self._pieces, key=str)

    def read(self, stream: StreamId) -> Iterator[pa.Table]:
        """Yields one partition's records in order. Nothing may be added after the first call."""
        for _, pieces in sorted(self._pieces[stream].items()):
            yield self._joined(pieces)

    def bucket(self, stream: StreamId, number: int) -> pa.Table | None:
        pieces = self._pieces.get(stream, {}).get(number)
        return self._joined(pieces) if pieces else None

    def _joined(self, pieces: list[tuple[int, int]]) -> pa.Table:
        tables = (self._piece(*piece) for piece in pieces)
        rows = pa.concat_tables(tables, promote_options="default").unify_dictionaries().combine_chunks()
        offsets = integers(rows, "offset")
        return rows if (np.diff(offsets) >= 0).all() else rows.take(np.argsort(offsets, kind="stable"))

    def _piece(self, position: int, size: int) -> pa.Table:
        self._file.seek(position)
        return pa.ipc.open_stream(self._file.read(size)).read_all()

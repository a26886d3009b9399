"""Writes an archive: feature rows, dead letters, incidents and evidence as Parquet files by day, and labels."""

import uuid
import zlib
from collections import defaultdict
from collections.abc import Collection, Iterator
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import Self

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from lpath_stream.common.loggers import get_logger
from lpath_stream.errors import UsageError
from lpath_stream.log.archive.checkpoint import CHECKPOINT, Checkpoint
from lpath_stream.log.archive.stores import open_store
from lpath_stream.log.columns import grouped, integers
from lpath_stream.log.days import day_text, days_of
from lpath_stream.log.fields import COLUMN_TYPES, fields_in
from lpath_stream.log.labels import decode_labels, file_for
from lpath_stream.log.messages import StreamId
from lpath_stream.log.schema import DEAD_LETTERS, EVIDENCE, FEATURES, INCIDENTS, DataSet
from lpath_stream.log.segments import SegmentError, decode_message
from lpath_stream.log.signing import SigningKey

log = get_logger(__name__)

UNREADABLE = "_unreadable"
MAX_BUFFERED_BYTES = 128 * 2**20
# Arrow's own objects, which outweigh the data of a one-row table.
TABLE_OVERHEAD_BYTES = 32 * 2**10
FULL_FILE_BYTES, ROW_GROUP_ROWS = 32 * 2**20, 65_536
MOST_REWRITTEN = 16  # files in one flush
COUNTED_AS = {FEATURES: "rows", DEAD_LETTERS: "dead_letters", INCIDENTS: "incidents", EVIDENCE: "pictures"}


class Archive:
    """Buffers messages until `flush` stores them, together with the offsets up to which they were read."""

    def __init__(self, place: str | Path, key: SigningKey | None = None) -> None:
        self.store, self._key = open_store(place), key
        self._tables: dict[tuple[DataSet, tuple[str, ...]], list[pa.Table]] = defaultdict(list)
        self._files: dict[str, bytes] = {}  # stored as they came
        self._buffered_bytes = 0
        self.added = dict.fromkeys([*COUNTED_AS.values(), "labels", "unreadable"], 0)

    def __enter__(self) -> Self:
        store = self.store
        if store.is_file():
            raise UsageError(f"{store.name!r} is a file. Give a folder for the archive.")
        with ExitStack() as stack:
            stack.enter_context(store.exclusive())
            if not store.is_file(CHECKPOINT) and any(path.endswith(".parquet") for path in store.sizes(FEATURES)):
                raise UsageError(
                    f"{store.name!r} has feature files but no {CHECKPOINT}, so their rows would be "
                    "doubled. Restore that file, or archive into a new folder."
                )
            self.checkpoint = Checkpoint(store, self._key)
            self.checkpoint.recover()
            self._held = stack.pop_all()
        return self

    def __exit__(self, *error: object) -> None:
        self._held.close()

    @property
    def offsets(self) -> dict[str, int]:
        return self.checkpoint.offsets

    @property
    def full(self) -> bool:
        return self._buffered_bytes >= MAX_BUFFERED_BYTES

    def add(self, data_set: DataSet, content: bytes, name: str) -> None:
        try:
            rows = decode_message(data_set, content)
        except SegmentError as error:
            self._set_aside(content, name, error)
            return
        # Models differ in their statistics, and a file has one set of columns.
        self._tables[data_set, (*rows.column_names, *self._retyped(data_set, rows))].append(rows)
        self._buffered_bytes += rows.nbytes + TABLE_OVERHEAD_BYTES
        if data_set in COUNTED_AS:
            self.added[COUNTED_AS[data_set]] += len(rows)

    def add_labels(self, content: bytes, name: str) -> None:
        try:
            marks, classes, _ = decode_labels(content)
        except SegmentError as error:
            self._set_aside(content, name, error)
            return
        self.added["labels"] += len(marks) + len(classes)
        self._files[file_for(content)] = content
        self._buffered_bytes += len(content)

    def flush(self, offsets: dict[str, int]) -> None:
        files = dict(self._files)
        for (data_set, columns), tables in self._tables.items():
            for day, rows in _by_day(pa.concat_tables(map(self._with_known_types, tables))):
                folder = f"{data_set}/date={day}"
                path, whole = self._file_for(folder, f"part-{zlib.crc32(repr(columns).encode()):08x}-", rows)
                files[path] = as_parquet(whole)
                self._note_untyped(path, whole)
                if data_set == EVIDENCE:  # uncounted, so that deleting it leaves the log whole
                    continue
                self.checkpoint.note(folder, len(rows), highest_offsets(rows))
        files |= self._typed_again(files.keys())
        if files or self.checkpoint.lacks_signature or not offsets.items() <= self.offsets.items():
            self.checkpoint.commit(files, offsets)
        if files:
            log.info("Archived", **self.added)
        self._tables.clear()
        self._files.clear()
        self._buffered_bytes = 0

    def _retyped(self, data_set: DataSet, rows: pa.Table) -> list[str]:
        """Lists the fields that have another type than they first had. A cast would break the seals."""
        found = fields_in(rows.schema) if data_set == FEATURES else {}
        first = self.checkpoint.field_types
        return [f"{name}:{kind}" for name, kind in found.items() if kind and first.setdefault(name, kind) != kind]

    def _note_untyped(self, path: str, rows: pa.Table) -> None:
        self.checkpoint.untyped.pop(path, None)
        if names := [field.name for field in rows.schema if pa.types.is_null(field.type)]:
            self.checkpoint.untyped[path] = names

    def _typed_again(self, in_hand: Collection[str]) -> dict[str, bytes]:
        """Rewrites a few files that were written before a field's first value, so that all have one schema."""
        known, files = self.checkpoint.field_types.keys(), {}
        due = [path for path, names in self.checkpoint.untyped.items() if known & set(names) and path not in in_hand]
        for path in due[:MOST_REWRITTEN]:
            del self.checkpoint.untyped[path]
            with suppress(pa.ArrowException, OSError):  # it was deleted, or replay will report it
                file = pq.ParquetFile(pa.BufferReader(self.store.read(path)), page_checksum_verification=True)
                files[path] = as_parquet(rows := self._with_known_types(file.read()))
                self._note_untyped(path, rows)
        return files

    def _with_known_types(self, rows: pa.Table) -> pa.Table:
        """Gives a type to the column of each field that had no value yet when the worker wrote it."""
        for index, field in enumerate(rows.schema):
            if pa.types.is_null(field.type) and (kind := self.checkpoint.field_types.get(field.name)):
                rows = rows.set_column(index, field.name, pa.nulls(len(rows), COLUMN_TYPES[kind]))
        return rows

    def _file_for(self, folder: str, stem: str, rows: pa.Table) -> tuple[str, pa.Table]:
        """Returns the path and the whole content of the file that takes these rows.

        The day's last file grows until it is full. It is replaced in one step, so no reader sees a row twice.
        """
        sizes = self.store.sizes(folder)
        numbers = (path.removeprefix(f"{folder}/{stem}").removesuffix(".parquet") for path in sizes)
        last = max((int(number) for number in numbers if number.isdecimal()), default=0)
        if sizes.get(path := f"{folder}/{stem}{last:06}.parquet", FULL_FILE_BYTES) < FULL_FILE_BYTES:
            content = self.store.read(path)
            try:
                earlier = pq.ParquetFile(pa.BufferReader(content), page_checksum_verification=True).read()
                return path, pa.concat_tables([earlier.cast(rows.schema), rows])
            except (pa.ArrowException, OSError, ValueError) as error:
                log.error("A file of the archive is damaged; leaving it as it is", file=path, cause=str(error))
        return f"{folder}/{stem}{last + 1:06}.parquet", rows

    def _set_aside(self, content: bytes, name: str, error: Exception) -> None:
        path = f"{UNREADABLE}/{name}-{uuid.uuid4().hex[:8]}"
        log.error("A message is not the worker's; keeping its bytes", file=path, cause=str(error))
        self._files[path] = content
        self._buffered_bytes += len(content)
        self.added["unreadable"] += 1


def highest_offsets(rows: pa.Table) -> dict[str, int]:
    streams = grouped(rows.select([*StreamId._fields, "offset"]), StreamId._fields)
    return {StreamId(*stream).name: int(integers(part, "offset").max()) for stream, part in streams}


def _by_day(rows: pa.Table) -> Iterator[tuple[str, pa.Table]]:
    days = np.array(days_of(rows), np.int64)
    for day in np.unique(days).tolist():
        yield day_text(day), rows.filter(days == day)


def as_parquet(rows: pa.Table) -> bytes:
    sink = pa.BufferOutputStream()
    repetitive = [field.name for field in rows.schema if not pa.types.is_floating(field.type)]
    pq.write_table(rows, sink, ROW_GROUP_ROWS, compression="zstd", use_dictionary=repetitive, write_page_checksum=True)
    return bytes(sink.getvalue())

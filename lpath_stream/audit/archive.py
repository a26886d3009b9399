"""An archive: the feature log and the dead letters as Parquet data sets, partitioned by day."""

import uuid
from collections import defaultdict
from collections.abc import Iterator
from datetime import UTC, datetime
from pathlib import Path
from typing import Self

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq
from filelock import FileLock, Timeout

from lpath_stream.audit.checkpoint import CHECKPOINT, Checkpoint
from lpath_stream.audit.messages import from_json
from lpath_stream.audit.schema import DEAD_LETTERS
from lpath_stream.audit.segments import SegmentError, check_version, decode_segment
from lpath_stream.errors import LPathError, UsageError
from lpath_stream.logs import get_logger

log = get_logger(__name__)

FEATURES, DEAD_LETTER_SET, UNREADABLE = "features", "dead-letters", "_unreadable"
# For rows without a timestamp. Hive's null partition would stop pyarrow and pandas from reading the set.
NO_DATE = "1970-01-01"
MAX_BUFFERED_BYTES = 128 * 2**20
# Arrow's own objects, which outweigh the data of a one-row table.
TABLE_OVERHEAD_BYTES = 32 * 2**10


class Archive:
    """Buffers what is added; `flush` stores it together with the offsets that it came up to."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._lock = FileLock(folder / "_lock", timeout=0)
        self._tables: dict[tuple[str, tuple[str, ...]], list[pa.Table]] = defaultdict(list)
        self._unreadable: dict[str, bytes] = {}
        self._buffered_bytes = 0
        self.added = {"rows": 0, "dead_letters": 0, "unreadable": 0, "files": 0}

    def __enter__(self) -> Self:
        if self._folder.is_file():
            raise UsageError(f"{str(self._folder)!r} is a file. Give a folder for the archive.")
        self._folder.mkdir(parents=True, exist_ok=True)
        try:
            self._lock.acquire()
        except Timeout:
            raise LPathError(f"Another `archive` is writing to {str(self._folder)!r}. Stop it first.") from None
        try:
            if not (self._folder / CHECKPOINT).exists() and any(self._folder.glob(f"{FEATURES}/*/*.parquet")):
                raise UsageError(
                    f"{str(self._folder)!r} has feature files but no {CHECKPOINT}, so their rows would be "
                    "doubled. Restore that file, or archive into a new folder."
                )
            self._checkpoint = Checkpoint(self._folder)
        except BaseException:
            self._lock.release()
            raise
        return self

    def __exit__(self, *error: object) -> None:
        self._lock.release()

    @property
    def offsets(self) -> dict[str, int]:
        return self._checkpoint.offsets

    @property
    def full(self) -> bool:
        return self._buffered_bytes >= MAX_BUFFERED_BYTES

    def add_segment(self, content: bytes, name: str) -> None:
        try:
            rows = decode_segment(content)
        except SegmentError as error:
            self._set_aside(content, name, error)
        else:
            self._buffer(FEATURES, rows)
            self.added["rows"] += len(rows)

    def add_dead_letter(self, content: bytes, name: str) -> None:
        try:
            fields = from_json(content)
            check_version(fields["schema_version"])
            row = pa.Table.from_pylist([fields], DEAD_LETTERS)
        except (ValueError, KeyError, TypeError, AttributeError, OverflowError, RecursionError) as error:
            self._set_aside(content, name, error)
        else:
            self._buffer(DEAD_LETTER_SET, row)
            self.added["dead_letters"] += 1

    def flush(self, offsets: dict[str, int]) -> None:
        files = dict(self._unreadable)
        stamp = datetime.now(UTC).strftime("%Y%m%dT%H%M%S%f")
        for (data_set, _), tables in self._tables.items():
            for day, rows in _by_day(pa.concat_tables(tables)):
                files[f"{data_set}/date={day}/part-{stamp}-{uuid.uuid4().hex[:8]}.parquet"] = _parquet(rows)
        if files or not offsets.items() <= self.offsets.items():
            self._checkpoint.commit(files, offsets)
        if files:
            self.added["files"] += len(files)
            log.info("Archived", **self.added)
        self._tables.clear()
        self._unreadable.clear()
        self._buffered_bytes = 0

    def _buffer(self, data_set: str, rows: pa.Table) -> None:
        # Models differ in their statistics, and a file has one set of columns.
        self._tables[data_set, tuple(rows.column_names)].append(rows)
        self._buffered_bytes += rows.nbytes + TABLE_OVERHEAD_BYTES

    def _set_aside(self, content: bytes, name: str, error: Exception) -> None:
        path = f"{UNREADABLE}/{name}-{uuid.uuid4().hex[:8]}"
        log.error("A message is not the worker's; keeping its bytes", file=path, cause=str(error))
        self._unreadable[path] = content
        self._buffered_bytes += len(content)
        self.added["unreadable"] += 1


def _by_day(rows: pa.Table) -> Iterator[tuple[str, pa.Table]]:
    days = rows["timestamp"].cast(pa.timestamp("ms")).cast(pa.date32()).cast(pa.string()).fill_null(NO_DATE)
    for day in days.unique().to_pylist():
        yield day, rows.filter(pc.equal(days, day))


def _parquet(rows: pa.Table) -> bytes:
    sink = pa.BufferOutputStream()
    pq.write_table(rows, sink, compression="zstd", write_page_checksum=True)
    return bytes(sink.getvalue())

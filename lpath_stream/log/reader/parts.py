"""The log as a stream of tables, from an archive or from the topics' messages."""

from collections import Counter
from collections.abc import Collection, Iterable, Iterator
from pathlib import Path
from typing import NamedTuple, TypeAlias

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from lpath_stream.errors import LPathError, UsageError
from lpath_stream.log.archive.checkpoint import CHECKPOINT, Checkpoint
from lpath_stream.log.archive.stores import Store, open_store
from lpath_stream.log.columns import integers
from lpath_stream.log.reader.selection import Selection
from lpath_stream.log.schema import DATA_SETS, EVIDENCE, FEATURES, DataSet
from lpath_stream.log.seals import DAY_MS
from lpath_stream.log.segments import SegmentError, check_columns, check_versions, decode_message

ROWS_AT_A_TIME, MESSAGES_AT_A_TIME = 16_384, 1024


class Part(NamedTuple):
    data_set: DataSet
    rows: pa.Table


class Damage(NamedTuple):
    where: str
    cause: str
    day: str | None = None  # where it can only touch the records of that day
    reach: dict[str, int] | None = None  # that day's highest offsets, by stream


class Extract(NamedTuple):
    """Says that only feature rows will follow, so nothing can be known to be missing."""


class NoCheckpoint(NamedTuple):
    """Says that nothing tells how many rows there should be."""


class Misfiled(NamedTuple):
    """A file that a query would read otherwise than replay does, which matters only to a signed log."""

    where: str
    cause: str


LogEntry: TypeAlias = Part | Damage | Extract | NoCheckpoint | Misfiled
Log: TypeAlias = Iterator[LogEntry]


def log_from_folder(place: str | Path, unneeded: Collection[str] = ()) -> Log:
    """`place` is an archive, any part of its features, or one file. `unneeded` columns may be left out."""
    store = open_store(place)
    if not store.exists():
        raise UsageError(f"There is no log at {store.name!r}. Give the folder that `archive --out` wrote.")
    if store.is_file() or not any(map(store.exists, DATA_SETS)):
        yield Extract()
        for path in [""] if store.is_file() else parquet_files(store, ""):
            yield from read_file(store, path, FEATURES, unneeded)
        return
    checkpoint, found = Checkpoint(store), Counter[str]()
    if not store.is_file(CHECKPOINT):
        yield NoCheckpoint()
    written, unpublished = checkpoint.rows, checkpoint.unpublished_folders()
    for data_set in DATA_SETS:  # in this order, since `archive` may be adding to them
        for path in (path for path in store.sizes(data_set) if path.endswith(".parquet")):
            if _is_hidden(path):
                yield Misfiled(f"{store.name}/{path}", "replay passes over this name, and a query may not. Delete it")
                continue
            for part in read_file(store, path, data_set, unneeded):
                yield part
                if isinstance(part, Part):
                    found[path.rpartition("/")[0]] += len(part.rows)
                    if _is_of_other_day(part.rows, _day_of(path)):
                        yield Misfiled(f"{store.name}/{path}", "it holds records of another day than its folder's")
    for folder in sorted((written - found).keys() - unpublished):
        cause = f"it holds {found[folder]:,} of the {written[folder]:,} rows that `archive` wrote there"
        yield Damage(f"{store.name}/{folder}", cause, _day_of(folder), checkpoint.reach.get(folder))


def evidence_from_folder(place: str | Path, unneeded: Collection[str] = ()) -> Log:
    store = open_store(place)
    for path in [] if store.is_file() else parquet_files(store, EVIDENCE):
        yield from read_file(store, path, EVIDENCE, unneeded)


def log_from_messages(messages: Iterable[tuple[DataSet, str, bytes]]) -> Log:
    """Joins neighbours, since a table costs as much as a thousand rows."""
    held: list[Part] = []
    count = 0
    for data_set, where, content in messages:
        try:
            rows = decode_message(data_set, content)
        except SegmentError as error:
            yield Damage(where, str(error))
            continue
        if held and (count >= ROWS_AT_A_TIME or len(held) >= MESSAGES_AT_A_TIME or held[0].rows.schema != rows.schema):
            yield _joined(held)
            held, count = [], 0
        held.append(Part(data_set, rows))
        count += len(rows)
    if held:
        yield _joined(held)


def check_whole(part: LogEntry, selection: Selection) -> None:
    if isinstance(part, Damage) and selection.may_touch(part.day):
        raise LPathError(f"The log is damaged at {part.where}: {part.cause}. Restore it, or choose another stretch.")


def _joined(parts: list[Part]) -> Part:
    return Part(parts[0].data_set, pa.concat_tables(part.rows for part in parts).combine_chunks())


def parquet_files(store: Store, folder: str) -> dict[str, int]:
    """With their sizes."""
    sizes = store.sizes(folder)
    return {path: sizes[path] for path in sizes if path.endswith(".parquet") and not _is_hidden(path)}


def _day_of(path: str) -> str | None:
    return path.partition("date=")[2].partition("/")[0] or None


def _is_of_other_day(rows: pa.Table, day: str | None) -> bool:
    days = np.unique(integers(rows, "timestamp").clip(0) // DAY_MS).astype("datetime64[D]")
    return day is not None and bool((days.astype(str) != day).any())


def _is_hidden(path: str) -> bool:
    return any(name.startswith((".", "_")) for name in path.split("/"))


def read_file(store: Store, path: str, data_set: DataSet, unneeded: Collection[str]) -> Iterator[Part | Damage]:
    try:
        with store.open(path) as source:
            file = pq.ParquetFile(source, page_checksum_verification=True, pre_buffer=False)
            check_versions(file.read(["schema_version"], use_threads=False))  # a newer release may have other columns
            check_columns(data_set, file.schema_arrow)
            columns = [
                name for name in file.schema_arrow.names if data_set not in (FEATURES, EVIDENCE) or name not in unneeded
            ]
            for batch in file.iter_batches(ROWS_AT_A_TIME, columns=columns, use_threads=False):
                rows = pa.Table.from_batches([batch])
                check_versions(rows)
                yield Part(data_set, rows)
    except (SegmentError, pa.ArrowException, OSError) as error:
        yield Damage(f"{store.name}/{path}".rstrip("/"), str(error), _day_of(path))

"""Reads a log from the Parquet files that `archive` wrote."""

import threading
from collections import Counter
from collections.abc import Collection, Iterable, Iterator
from dataclasses import dataclass, field
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq

from lpath_stream.errors import UsageError
from lpath_stream.log.archive.checkpoint import CHECKPOINT, Checkpoint
from lpath_stream.log.archive.stores import Store, open_store
from lpath_stream.log.days import day_text, days_of
from lpath_stream.log.labels import LABELS, Labels, file_for
from lpath_stream.log.reader.protocol import (
    FOLLOWED,
    ROWS_AT_A_TIME,
    CaughtUp,
    Damage,
    Extract,
    Feed,
    Log,
    Misfiled,
    NoCheckpoint,
    Part,
    labels_entry,
    latest_labels,
)
from lpath_stream.log.schema import DATA_SETS, EVIDENCE, FEATURES, DataSet
from lpath_stream.log.segments import SegmentError, check_columns, check_versions


@dataclass
class _Progress:
    """Remembers how much of each file has been read, by its path."""

    sizes: dict[str, int] = field(default_factory=dict)
    rows: Counter[str] = field(default_factory=Counter)
    label_files: set[str] = field(default_factory=set)


class ArchiveLog:
    """Implements `LogReader` for an archive, any folder of its feature files, or one such file."""

    def __init__(self, place: str | Path) -> None:
        self._store = open_store(place)
        self.name = str(place)

    def check(self) -> None:
        next(self.read(), None)

    def read(self, unneeded: Collection[str] = ()) -> Log:
        store = self._store
        if not store.exists():
            raise UsageError(f"There is no log at {store.name!r}. Give the folder that `archive --out` wrote.")
        if store.is_file():
            yield Extract()
            yield from _read_file(store, "", FEATURES, unneeded)
        elif not any(map(store.exists, DATA_SETS)):
            yield Extract()
            yield from self._new_rows("", FEATURES, unneeded, _Progress())
        else:
            yield from self._checked_rows(unneeded)

    def read_evidence(self, unneeded: Collection[str] = ()) -> Log:
        self.check()
        return self._new_rows(EVIDENCE, EVIDENCE, unneeded, _Progress())

    def read_labels(self) -> Labels:
        self.check()
        return latest_labels(self._new_labels(_Progress()))

    def follow(self, stop: threading.Event, poll_seconds: float, unneeded: Collection[str] = ()) -> Feed:
        progress = _Progress()
        while not stop.is_set():
            try:
                yield from self._new_labels(progress)
                for data_set in FOLLOWED:
                    yield from self._new_rows(data_set, data_set, unneeded, progress)
                yield CaughtUp(None if self._store.exists() else f"The log {self._store.name!r} is gone.")
            except OSError as error:
                yield CaughtUp(f"The log can't be read ({error}). Still trying.")
            stop.wait(poll_seconds)

    def write_labels(self, messages: Iterable[bytes]) -> None:
        """Writes each message to a file of its own, so that no writer waits for another."""
        for content in messages:
            path = file_for(content)
            self._store.write(f"{path}.part", content)
            self._store.move(f"{path}.part", path)

    def _checked_rows(self, unneeded: Collection[str]) -> Log:
        """Reads a whole archive, and checks its files against their folders' days and the checkpoint's counts."""
        store = self._store
        checkpoint, found = Checkpoint(store), Counter[str]()
        if not store.is_file(CHECKPOINT):
            yield NoCheckpoint()
        written, unpublished = checkpoint.rows, checkpoint.unpublished_folders()
        for data_set in DATA_SETS:  # in this order, since `archive` may be adding to them
            for path in self._files(data_set, ".parquet"):
                where = f"{store.name}/{path}"
                if _is_hidden(path):
                    yield Misfiled(where, "replay passes over this name, and a query may not. Delete it")
                    continue
                for entry in _read_file(store, path, data_set, unneeded):
                    yield entry
                    if isinstance(entry, Part):
                        found[path.rpartition("/")[0]] += len(entry.rows)
                        if _has_other_days(entry.rows, _day_in(path)):
                            yield Misfiled(where, "it holds records of another day than its folder's")
        for folder in sorted((written - found).keys() - unpublished):
            cause = f"it holds {found[folder]:,} of the {written[folder]:,} rows that `archive` wrote there"
            yield Damage(f"{store.name}/{folder}", cause, _day_in(folder), checkpoint.reach.get(folder))

    def _new_rows(self, folder: str, data_set: DataSet, unneeded: Collection[str], progress: _Progress) -> Log:
        """Yields the rows that `progress` doesn't cover. `archive` only ever adds rows at the end of a file."""
        for path, size in self._files(folder, ".parquet").items():
            if _is_hidden(path) or progress.sizes.get(path) == size:
                continue
            position = 0
            for entry in _read_file(self._store, path, data_set, unneeded):
                if isinstance(entry, Damage):
                    yield entry
                    continue
                already_read = min(progress.rows[path] - position, len(entry.rows))
                position += len(entry.rows)
                progress.rows[path] = max(progress.rows[path], position)
                yield Part(data_set, entry.rows.slice(already_read))
            progress.sizes[path] = size

    def _new_labels(self, progress: _Progress) -> Iterator[Labels | Damage]:
        for path in self._files(LABELS, ".json"):
            if path not in progress.label_files and not path.startswith(f"{LABELS}/."):
                yield labels_entry(f"{self._store.name}/{path}", self._store.read(path))
                progress.label_files.add(path)

    def _files(self, folder: str, suffix: str) -> dict[str, int]:
        """Returns the size of each such file in and below a folder, by path."""
        if self._store.is_file():
            return {}
        return {path: size for path, size in self._store.sizes(folder).items() if path.endswith(suffix)}


def _read_file(store: Store, path: str, data_set: DataSet, unneeded: Collection[str]) -> Iterator[Part | Damage]:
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
        yield Damage(f"{store.name}/{path}".rstrip("/"), str(error), _day_in(path))


def _day_in(path: str) -> str | None:
    return path.partition("date=")[2].partition("/")[0] or None


def _has_other_days(rows: pa.Table, day: str | None) -> bool:
    return day is not None and any(day_text(found) != day for found in set(days_of(rows)))


def _is_hidden(path: str) -> bool:
    return any(name.startswith((".", "_")) for name in path.split("/"))

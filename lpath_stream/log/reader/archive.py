"""Reads a log from the Parquet files that `archive` wrote."""

import hashlib
import re
import threading
from collections import Counter
from collections.abc import Collection, Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from lpath_stream.errors import UsageError
from lpath_stream.log.archive.checkpoint import CHECKPOINT, Checkpoint
from lpath_stream.log.archive.notes import ERASED, Reach, furthest
from lpath_stream.log.archive.stores import Store, open_store
from lpath_stream.log.archive.writer import highest_offsets
from lpath_stream.log.days import day_in, day_text, days_of
from lpath_stream.log.labels import LABELS, Labels, file_for
from lpath_stream.log.proofs import is_proof, read_proof
from lpath_stream.log.reader.protocol import (
    FOLLOWED,
    ROWS_AT_A_TIME,
    CaughtUp,
    Damage,
    Erased,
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
from lpath_stream.log.tombstones import TOMBSTONES


@dataclass
class _Progress:
    """Remembers how much of each file has been read, by its path."""

    sizes: dict[str, int] = field(default_factory=dict)
    rows: Counter[str] = field(default_factory=Counter)
    label_files: set[str] = field(default_factory=set)


@dataclass
class _Tally:
    """Counts what each folder holds, and how far it reaches."""

    rows: Counter[str] = field(default_factory=Counter)
    reach: dict[str, Reach] = field(default_factory=dict)

    def add(self, folder: str, rows: pa.Table) -> None:
        self.rows[folder] += len(rows)
        self.reach[folder] = furthest([self.reach.get(folder, {}), highest_offsets(rows)])

    def shortfalls(self, checkpoint: Checkpoint) -> Iterator[tuple[str, str]]:
        for folder in sorted({*checkpoint.rows, *checkpoint.reach}):
            held, written, reach = self.rows[folder], checkpoint.rows[folder], self.reach.get(folder, {})
            short = [
                (name, last) for name, last in checkpoint.reach.get(folder, {}).items() if reach.get(name, -1) < last
            ]
            if held < written:
                yield folder, f"it holds {held:,} of the {written:,} rows that `archive` wrote there"
            elif short:
                name, last = short[0]
                place = "/".join(name.split("/")[::2])
                yield folder, f"`archive` wrote {place} there up to the offset {last}, which it no longer holds"


class ArchiveLog:
    """Implements `LogReader` for an archive, any folder of its feature files, one such file, or a proof."""

    def __init__(self, place: str | Path) -> None:
        self._store = open_store(place)
        self.name = str(place)

    def check(self) -> None:
        next(self.read(), None)

    def read(self, unneeded: Collection[str] = ()) -> Log:
        store = self._store
        if not store.exists():
            raise UsageError(f"There is no log at {store.name!r}. Give the folder that `archive --out` wrote.")
        if is_proof(Path(store.name)):
            for link in read_proof(Path(store.name)):
                yield from (link, Part(link.data_set, link.rows))
        elif store.is_file():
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
        """Reads a whole archive, and checks its files against their folders' days and the checkpoint."""
        store = self._store
        checkpoint, tally = Checkpoint(store), _Tally()
        yield checkpoint.ledger if store.is_file(CHECKPOINT) else NoCheckpoint()
        drafts = checkpoint.drafts
        for data_set in DATA_SETS:  # in this order, since `archive` may be adding to them
            pending = (
                path for path, draft in drafts.items() if path.startswith(f"{data_set}/") and store.is_file(draft)
            )
            for path in sorted({*pending, *self._files(data_set, ".parquet")}):
                where = f"{store.name}/{path}"
                if _is_hidden(path):
                    yield Misfiled(where, "replay passes over this name, and a query may not. Delete it")
                    continue
                for entry in _read_file(store, path, data_set, unneeded, drafts.get(path)):
                    yield entry
                    if isinstance(entry, Part):
                        tally.add(path.rpartition("/")[0], entry.rows)
                        if _has_other_days(entry.rows, day_in(path)):
                            yield Misfiled(where, "it holds records of another day than its folder's")
        for note in checkpoint.ledger.of_kind("erasure"):
            for path, sha256 in note.content["files"].items():
                if not checkpoint.ledger.has_expired(day_in(path)) or store.is_file(path):  # it came late
                    yield from self._tombstones(path, sha256, drafts.get(path), tally)
        for folder, cause in tally.shortfalls(checkpoint):
            yield Damage(f"{store.name}/{folder}", cause, day_in(folder), checkpoint.reach.get(folder))

    def _tombstones(self, path: str, sha256: str, draft: str | None, tally: "_Tally") -> Log:
        try:
            if not re.fullmatch(rf"{ERASED}/date=[\d-]+/\w+\.parquet", path):
                raise ValueError("`erase` writes no such file")
            with _opened(self._store, path, draft) as file:
                content = file.read()
            if hashlib.sha256(content).hexdigest() != sha256:
                raise ValueError("it is not the file that `erase` signed for")
            tombstones = pq.ParquetFile(pa.BufferReader(content)).read().select(TOMBSTONES.names).cast(TOMBSTONES)
        except (OSError, ValueError, KeyError) as error:
            yield Damage(f"{self._store.name}/{path}", str(error), day_in(path), {})
            return
        for data_set in DATA_SETS:
            if len(rows := tombstones.filter(pc.equal(tombstones["data_set"], data_set))):
                tally.add(f"{data_set}/date={day_in(path)}", rows)
                yield Erased(data_set, rows)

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


def _read_file(
    store: Store, path: str, data_set: DataSet, unneeded: Collection[str], draft: str | None = None
) -> Iterator[Part | Damage]:
    try:
        with _opened(store, path, draft) as source:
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
        yield Damage(f"{store.name}/{path}".rstrip("/"), str(error), day_in(path))


def _opened(store: Store, path: str, draft: str | None) -> Any:
    """A commit counts from the moment of its checkpoint, even if a kill has kept its files from their places."""
    with suppress(FileNotFoundError):
        if draft and store.is_file(draft):
            return store.open(draft)
    return store.open(path)


def _has_other_days(rows: pa.Table, day: str | None) -> bool:
    return day is not None and any(day_text(found) != day for found in set(days_of(rows)))


def _is_hidden(path: str) -> bool:
    return any(name.startswith((".", "_")) for name in path.split("/"))

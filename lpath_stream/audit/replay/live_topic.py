"""Compares an archive with the topics that it was made from, which shows what was cut from its end."""

from collections import defaultdict
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from lpath_stream.audit.replay.findings import Findings, keep_example
from lpath_stream.log.archive.notes import Ledger
from lpath_stream.log.columns import grouped, integers, vectors
from lpath_stream.log.days import day_text, days_of
from lpath_stream.log.messages import StreamId
from lpath_stream.log.reader.protocol import Erased, Log, Part
from lpath_stream.log.reader.selection import Selection
from lpath_stream.log.schema import DEAD_LETTERS, FEATURES
from lpath_stream.log.seals import MARK_BYTES

RECORD = np.dtype([("offset", "i8"), ("mark", "i8"), ("day", "i4"), ("is_archived", "?")])


class LiveTopic:
    """Keeps 21 bytes for each of the topics' selected records. Two that bear one seal's mark have the same content."""

    def __init__(self, log: Log, selection: Selection) -> None:
        parts: dict[StreamId, list[NDArray[Any]]] = defaultdict(list)
        for entry in log:
            if isinstance(entry, Part) and entry.data_set in (FEATURES, DEAD_LETTERS):
                for stream, rows in grouped(selection.of(entry.rows), StreamId._fields):
                    parts[StreamId(*stream)].append(_records(rows))
        self._records = {stream: np.sort(np.concatenate(own), order="offset") for stream, own in parts.items()}
        self._ledger = Ledger()

    def watching(self, archive: Log) -> Log:
        for entry in archive:
            if isinstance(entry, Ledger):
                self._ledger = entry
            elif isinstance(entry, Part | Erased) and entry.data_set in (FEATURES, DEAD_LETTERS):
                for stream, rows in grouped(entry.rows, StreamId._fields):
                    if (live := self._records.get(StreamId(*stream))) is not None:
                        own = _records(rows)
                        places = np.searchsorted(live["offset"], own["offset"]).clip(max=len(live) - 1)
                        is_same = (live["offset"][places] == own["offset"]) & (live["mark"][places] == own["mark"])
                        live["is_archived"][places[is_same]] = True
            yield entry

    def report(self, found: Findings) -> None:
        found.in_topic = sum(map(len, self._records.values()))
        for stream, live in self._records.items():
            expired = [day for day in np.unique(live["day"]).tolist() if self._ledger.has_expired(day_text(day))]
            is_there = live["is_archived"] | np.isin(live["day"], expired)
            lacking = np.setdiff1d(live["offset"], live["offset"][is_there])
            found.not_archived += len(lacking)
            if len(lacking):
                keep_example(found.not_archived_examples, f"{stream.topic}/{stream.partition}/{lacking[0]}")


def _records(rows: pa.Table) -> NDArray[Any]:
    records = np.zeros(len(rows), RECORD)
    records["offset"], records["day"] = integers(rows, "offset"), days_of(rows)
    if "seal" in rows.column_names:
        marks = pc.binary_slice(rows["seal"].cast(pa.binary()), 0, MARK_BYTES)
        records["mark"] = vectors(marks, MARK_BYTES).view("<i8")[:, 1]
    return records

"""Reads only the selected part of a log."""

import threading
from collections.abc import Collection, Iterable, Iterator
from typing import TypeVar

from lpath_stream.log.labels import Labels
from lpath_stream.log.reader.protocol import Feed, Log, LogReader, Part
from lpath_stream.log.reader.selection import Selection

Entry = TypeVar("Entry")


class FilteredLog:
    """Implements `LogReader`. It is not for replay, which needs the other records too."""

    def __init__(self, reader: LogReader, selection: Selection) -> None:
        self._reader, self._selection, self.name = reader, selection, reader.name

    def check(self) -> None:
        self._reader.check()

    def read(self, unneeded: Collection[str] = ()) -> Log:
        return self._selected(self._reader.read(unneeded))

    def read_evidence(self, unneeded: Collection[str] = ()) -> Log:
        return self._selected(self._reader.read_evidence(unneeded))

    def read_labels(self) -> Labels:
        return self._reader.read_labels()

    def follow(self, stop: threading.Event, poll_seconds: float, unneeded: Collection[str] = ()) -> Feed:
        return self._selected(self._reader.follow(stop, poll_seconds, unneeded))

    def write_labels(self, messages: Iterable[bytes]) -> None:
        self._reader.write_labels(messages)

    def _selected(self, entries: Iterator[Entry]) -> Iterator[Entry | Part]:
        for entry in entries:
            yield Part(entry.data_set, self._selection.of(entry.rows)) if isinstance(entry, Part) else entry

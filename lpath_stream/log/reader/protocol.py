"""What a reader of a log does, and the entries that it yields."""

import threading
from collections.abc import Collection, Iterable, Iterator
from typing import NamedTuple, Protocol, TypeAlias

import pyarrow as pa

from lpath_stream.common.loggers import get_logger
from lpath_stream.errors import LPathError
from lpath_stream.log.archive.notes import Ledger
from lpath_stream.log.labels import Labels, decode_labels, newest
from lpath_stream.log.proofs import ProvenLink
from lpath_stream.log.reader.selection import Selection
from lpath_stream.log.schema import EVIDENCE, FEATURES, INCIDENTS, DataSet
from lpath_stream.log.segments import SegmentError

log = get_logger(__name__)

ROWS_AT_A_TIME = 16_384
FOLLOWED: tuple[DataSet, ...] = (INCIDENTS, FEATURES, EVIDENCE)


class Part(NamedTuple):
    """Holds some rows of one data set."""

    data_set: DataSet
    rows: pa.Table


class Erased(NamedTuple):
    """Holds the tombstones of some erased rows of one data set."""

    data_set: DataSet
    rows: pa.Table


class Damage(NamedTuple):
    """Reports a file or a message that can't be read, or a folder that has lost rows."""

    where: str
    cause: str
    day: str | None = None  # set if it can only affect that day's records
    reach: dict[str, int] | None = None  # that day's highest offsets, by stream


class Extract(NamedTuple):
    """Says that only feature rows will follow, so nothing can be known to be missing."""


class NoCheckpoint(NamedTuple):
    """Says that the archive has no checkpoint, so its expected row counts are unknown."""


class Misfiled(NamedTuple):
    """Reports a file that a query would read differently from replay. This matters only to a signed log."""

    where: str
    cause: str


class CaughtUp(NamedTuple):
    """Says that all that the log held a moment ago has been read, unless there is a `problem`."""

    problem: str | None = None


LogEntry: TypeAlias = Part | Erased | Damage | Extract | NoCheckpoint | Misfiled | Ledger | ProvenLink
Log: TypeAlias = Iterator[LogEntry]
Feed: TypeAlias = Iterator[LogEntry | Labels | CaughtUp]


class LogReader(Protocol):
    """Reads a log, once or as it grows. It may leave out the `unneeded` columns, where that saves time."""

    @property
    def name(self) -> str:
        """Returns the folder or the input topic, as the user gave it."""

    def check(self) -> None:
        """Raises if there is no such log."""

    def read(self, unneeded: Collection[str] = ()) -> Log:
        """Yields the feature rows, the order log, the dead letters, and then the incidents."""

    def read_evidence(self, unneeded: Collection[str] = ()) -> Log:
        """Yields the evidence, if the log has any."""

    def read_labels(self) -> Labels:
        """Returns each image's latest mark and class, including those that were taken back, and the samples."""

    def follow(self, stop: threading.Event, poll_seconds: float, unneeded: Collection[str] = ()) -> Feed:
        """Yields the labels and the `FOLLOWED` data sets, and then whatever is added, until `stop` is set."""

    def write_labels(self, messages: Iterable[bytes]) -> None:
        """Stores encoded labels beside the log."""


def selected_rows(entries: Log, data_set: DataSet, selection: Selection) -> Iterator[pa.Table]:
    """Yields one data set's selected rows. It raises at any damage that may affect the selection."""
    for entry in entries:
        if isinstance(entry, Damage) and selection.may_touch(entry.day):
            raise LPathError(
                f"The log is damaged at {entry.where}: {entry.cause}. Restore it, or choose another stretch."
            )
        if isinstance(entry, Part) and entry.data_set == data_set:
            yield selection.of(entry.rows)


def readable_rows(entries: Log, data_set: DataSet) -> Iterator[pa.Table]:
    """Yields one data set's rows, and skips what is damaged."""
    return (entry.rows for entry in entries if isinstance(entry, Part) and entry.data_set == data_set)


def labels_entry(where: str, content: bytes) -> Labels | Damage:
    try:
        return decode_labels(content)
    except SegmentError as error:
        return Damage(where, str(error))


def latest_labels(entries: Iterable[Labels | Damage]) -> Labels:
    found = list(entries)
    for entry in found:
        if isinstance(entry, Damage):
            log.warning("Passed over a message among the labels", where=entry.where, cause=entry.cause)
    return newest(entry for entry in found if isinstance(entry, Labels))

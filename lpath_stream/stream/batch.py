"""The input of the stream core: records as columns, and the control events that come between them."""

from dataclasses import dataclass, replace
from typing import Any, Literal, NamedTuple, Self, TypeAlias

import numpy as np
from numpy.typing import NDArray

from lpath_stream.common.field_names import Fields
from lpath_stream.errors import ImageError
from lpath_stream.scoring.embeddings import Embeddings
from lpath_stream.scoring.rows import Floats

# Each is named as in the feature log, and has a value for each record of a batch.
Columns: TypeAlias = dict[str, NDArray[Any]]


@dataclass(frozen=True)
class Batch:
    """Holds records in order. Each field has a value for each record, and a placeholder where `is_scored` is false."""

    offsets: NDArray[np.int64]  # in the stream
    places: NDArray[np.int64]  # (records, 2): the partition and the offset in the input topic
    timestamps: NDArray[np.int64]  # the records' own, in ms; negative for none
    observed_at: NDArray[np.int64]  # the worker's clock when it read them, in ms; 0 where that is unknown
    sources: list[str | None]
    is_scored: NDArray[np.bool_]  # false for a dead letter, and for a row of another model
    is_foreign: NDArray[np.bool_]  # true for a row of another model
    is_faulty: NDArray[np.bool_]  # true for a dead letter, unless it is only a tombstone
    errors: list[ImageError | None]  # why each dead letter is one, where that is known
    rows: NDArray[np.float32]
    embeddings: Embeddings
    descriptors: NDArray[np.uint8]  # frame descriptors, of no length unless the bundle makes them
    false_alarm_rates: Floats
    picked_from: NDArray[np.int64]  # a record's images, where its row is that of a later one that is flagged; else 1
    fields: list[Fields]

    def __len__(self) -> int:
        return len(self.offsets)

    def __getitem__(self, part: slice) -> Self:
        return replace(self, **{name: column[part] for name, column in vars(self).items()})

    @property
    def is_sample(self) -> NDArray[np.bool_]:
        """Tells the rows that tests of a stream may count.

        A row that was picked from N images for being flagged counts once in N times, as one at random would have.
        """
        draws = (self.places[:, 1].astype(np.uint64) * np.uint64(0x9E3779B97F4A7C15) >> np.uint64(40)).astype(np.int64)
        return np.asarray(self.is_scored & (draws % self.picked_from == 0))

    def not_in_future(self, time: int, at: int) -> int:
        """Limits a record's time to the moment at which the record `at` was read, since a clock may be far ahead."""
        return min(time, int(self.observed_at[at]) or time)

    def take(self, indices: NDArray[np.intp]) -> Self:
        columns: dict[str, Any] = {
            name: [column[index] for index in indices] if isinstance(column, list) else column[indices]
            for name, column in vars(self).items()
        }
        return replace(self, **columns)


class ControlEvent(NamedTuple):
    """Something that happens to a source between two records. Its incident messages record it, so that it replays."""

    before_offset: int
    observed_at: int  # the worker's clock, in ms
    # It is overdue and no record waits; an operator accepts or erases it; or its stream is no longer used.
    trigger: Literal["idle", "accept", "erase", "forget"]
    source: str | None
    request: tuple[int, int] | None = None  # orders a source's requests, so that each is taken once


def object_column(values: list[Any]) -> NDArray[np.object_]:
    """Makes a column of Python objects. `np.array` would turn tuples into a second axis."""
    return np.fromiter(values, object, len(values))

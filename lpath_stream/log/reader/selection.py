"""Selects a log's records by time, source, key, id, header and field."""

import os
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta
from types import SimpleNamespace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from lpath_stream.errors import UsageError
from lpath_stream.inputs.fields import CONVERTERS
from lpath_stream.log.columns import integers
from lpath_stream.log.days import day_at, day_text
from lpath_stream.log.fields import COLUMN_TYPES, field_column
from lpath_stream.log.messages import time_text, to_milliseconds
from lpath_stream.settings.parsers import Condition

COMPARISONS = {"=": pc.equal, "<": pc.less, "<=": pc.less_equal, ">": pc.greater, ">=": pc.greater_equal}


@dataclass(frozen=True)
class Selection:
    since: datetime | None = None
    until: datetime | None = None  # not included
    key: list[bytes] | None = None  # any of them
    id: list[str] | None = None
    where: Sequence[Condition] = ()  # all must hold; but of several that say what one field equals, any
    source: list[str] | None = None  # any of them; "" stands for the records that name none
    header: Sequence[Condition] = ()  # each name must have one of its values

    @classmethod
    def of_settings(cls, settings: SimpleNamespace) -> "Selection":
        keys = [os.fsencode(key) for key in settings.key] if settings.key else None
        since, until = (getattr(settings, name, None) for name in ("since", "until"))
        return cls(since, until, keys, settings.id, settings.where or (), settings.source, settings.header or ())

    def __post_init__(self) -> None:
        if self.since and self.until and self.until <= self.since:
            raise UsageError("--until must be later than --since.")

    def mask(self, rows: pa.Table) -> NDArray[np.bool_]:
        chosen = np.ones(len(rows), bool)
        if self.since or self.until:
            times = integers(rows, "timestamp")
            chosen &= times >= max(0, to_milliseconds(self.since) if self.since else 0)
            if self.until:
                chosen &= times < to_milliseconds(self.until)
        for name, values in (("key", self.key), ("id", self.id)):
            if values is not None:
                chosen &= pc.is_in(rows[name], pa.array(values)).to_numpy()
        if self.source is not None:
            chosen &= pc.is_in(rows["source"].cast(pa.string()).fill_null(""), pa.array(self.source)).to_numpy()
        for name in {condition.name for condition in self.header}:
            values = pa.array([os.fsencode(one.value) for one in self.header if one.name == name], pa.binary())
            headers = rows["headers"].cast(pa.map_(pa.string(), pa.binary()))
            chosen &= pc.is_in(pc.map_lookup(headers, name, "first"), values).to_numpy()
        for name in {condition.name for condition in self.where}:
            column, own = field_column(rows, name), [condition for condition in self.where if condition.name == name]
            if column is None:
                return np.zeros(len(rows), bool)
            if equal := [_holds(column, condition) for condition in own if condition.sign == "="]:
                chosen &= np.any(equal, axis=0)
            for condition in own:
                chosen &= condition.sign == "=" or _holds(column, condition)
        return chosen

    def in_words(self, first: int, last: int) -> str:
        """Describes the selected images, given the times of the first and the last."""
        whose = " or ".join(name or "no source" for name in self.source) if self.source else "all sources"
        keys = [" or ".join(key.decode(errors="backslashreplace") for key in self.key)] if self.key else []
        further = [
            *keys,
            *(["chosen records"] if self.id else []),
            *(" ".join(condition) for condition in (*self.where, *self.header)),
        ]
        period = [" to ".join((time_text(time) or "")[:16].replace("T", " ") for time in (first, last)) + " UTC"]
        return ", ".join([whose, *further, *(period if last >= 0 else [])])[:500]

    def of(self, rows: pa.Table) -> pa.Table:
        return rows if self == Selection() else rows.filter(self.mask(rows))

    def may_lie_between(self, times: NDArray[np.int64], other_times: NDArray[np.int64]) -> NDArray[np.bool_]:
        """Tells whether missing records may have been selected, from the times of their neighbours on either side."""
        chosen = np.full(len(times), self.id is None)
        if self.since:
            chosen &= np.maximum(times, other_times) >= to_milliseconds(self.since)
        if self.until:
            chosen &= np.minimum(times, other_times) < to_milliseconds(self.until)
        return chosen

    def is_before(self, day: str | None) -> bool:
        return bool(day and self.since and day < day_text(day_at(self.since)))

    def is_after(self, day: str | None) -> bool:
        last = self.until and day_text(day_at(self.until - timedelta(milliseconds=1)))
        return bool(day and last and day > last)

    def may_touch(self, day: str | None) -> bool:
        """Tells whether any of a UTC day, given as YYYY-MM-DD, may be selected."""
        return not (self.is_before(day) or self.is_after(day))


def _holds(column: pa.ChunkedArray, condition: Condition) -> NDArray[np.bool_]:
    kind = next((name for name, column_type in COLUMN_TYPES.items() if column_type == column.type), None) or "text"
    if kind == "text" and condition.sign != "=" and CONVERTERS["number"](condition.value) is not None:
        kind, column = "number", pa.array([*map(CONVERTERS["number"], column.to_pylist())], pa.float64())
    value = CONVERTERS[kind](condition.value)
    if value is None and kind == "integer":
        value, column = CONVERTERS["number"](condition.value), column.cast(pa.float64(), safe=False)
    if value is None:
        raise UsageError(
            f"The field {condition.name} has the type {kind}, which {condition.value!r} is not. Check --where."
        )
    if pa.types.is_null(column.type):
        return np.zeros(len(column), bool)
    return np.asarray(COMPARISONS[condition.sign](column, value).fill_null(False))

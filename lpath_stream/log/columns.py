"""Converts Arrow columns to NumPy arrays, and groups rows."""

from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from lpath_stream.errors import UsageError
from lpath_stream.log.stream_context import CLOCK


def floats(rows: pa.Table, name: str, dtype: type = np.float64) -> NDArray[Any]:
    """Returns a column as floats. A null becomes NaN, which equals nothing."""
    return np.asarray(rows[name].cast(pa.from_numpy_dtype(dtype), safe=False).to_numpy())


def integers(rows: pa.Table, name: str, null: int = -1) -> NDArray[np.int64]:
    """Returns a column as integers. A timestamp becomes its milliseconds."""
    column = rows[name]
    if pa.types.is_timestamp(column.type):
        column = column.cast(pa.timestamp("ms", column.type.tz), safe=False)
    return np.asarray(column.cast(pa.int64()).fill_null(null).to_numpy())


def arrivals_of(rows: pa.Table) -> NDArray[np.int64]:
    """Returns when the worker read each feature row's record, in ms, or failing that its timestamp."""
    coded = rows["incident_tests"].cast(pa.string()).fill_null("").combine_chunks().dictionary_encode()
    clocks = pc.struct_field(pc.extract_regex(coded.dictionary, rf"{CLOCK}(?P<at>\d{{1,18}})$"), "at")
    found = np.asarray(clocks.cast(pa.int64()).fill_null(0).take(coded.indices))
    return np.where(found > 0, found, integers(rows, "timestamp"))


def require_columns(rows: pa.Table, names: Iterable[str]) -> None:
    if missing := set(names) - set(rows.column_names):
        raise UsageError(f"The log lacks the column {min(missing)!r}. Use the files as they were archived.")


def statistics_of(rows: pa.Table, names: list[str]) -> NDArray[np.float32]:
    require_columns(rows, names)
    return np.array([floats(rows, name, np.float32) for name in names], np.float32).reshape(len(names), len(rows)).T


def vectors(column: pa.ChunkedArray, length: int) -> NDArray[np.uint8]:
    """Returns a binary column as (rows, length). A value that is null or of another length becomes zeros."""
    column = column.cast(pa.large_binary())
    is_whole = pc.equal(pc.binary_length(column), length).fill_null(False)
    found = np.zeros((len(column), length), np.uint8)
    if length and len(whole := column.filter(is_whole).cast(pa.binary(length)).combine_chunks()):
        content = np.frombuffer(whole.buffers()[1], np.uint8, len(whole) * length, whole.offset * length)
        found[np.asarray(is_whole)] = content.reshape(-1, length)
    return found


def embeddings_of(rows: pa.Table, length: int) -> NDArray[np.int8]:
    require_columns(rows, ["embedding"] if length else [])
    return vectors(rows["embedding"], length).view(np.int8) if length else np.empty((len(rows), 0), np.int8)


def sources_of(rows: pa.Table) -> list[str | None]:
    if rows["source"].null_count == len(rows):
        return [None] * len(rows)
    coded = rows["source"].combine_chunks().cast(pa.string()).dictionary_encode(null_encoding="encode")
    sources: list[str | None] = np.array(coded.dictionary.to_pylist(), object)[coded.indices.to_numpy()].tolist()
    return sources


def grouped(rows: pa.Table, names: Sequence[str]) -> Iterator[tuple[tuple[Any, ...], pa.Table]]:
    """Yields each combination of values in these columns, with its rows in their original order."""
    if not names:
        yield (), rows
        return
    values = rows[names[0]].unique()
    for value in values:
        matches = pc.equal(rows[names[0]], value) if value.is_valid else pc.is_null(rows[names[0]])
        for others, part in grouped(rows if len(values) == 1 else rows.filter(matches), names[1:]):
            yield (value.as_py(), *others), part

"""Keeps what the stream core needs of each logged record, and makes batches of that."""

from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from lpath_stream.inputs.descriptors import DESCRIPTOR_BYTES
from lpath_stream.log.columns import floats, integers, sources_of
from lpath_stream.log.stream_context import CLOCK
from lpath_stream.stream.batch import Batch

CONTEXT_AND_CLOCK = rf"(?s)^(?P<context>.*?)(?:{CLOCK}(?P<clock>\d{{1,18}}))?$"


def slim_records(rows: pa.Table, statistics: NDArray[np.float32] | None, further: tuple[str, ...]) -> pa.Table:
    """Reduces feature rows, or dead letters if there are no `statistics`. It keeps the `further` columns too."""
    columns: dict[str, Any] = {name: integers(rows, name) for name in ("offset", "previous_offset", "timestamp")}
    columns["source"] = rows["source"].cast(pa.string())
    columns["model_id"] = _coded(rows["model_id"])
    # Apart from its clock, the context seldom changes. So replay can take many of the worker's batches at once.
    texts = _coded(rows["incident_tests"])
    context, clock = pc.extract_regex(texts.dictionary, CONTEXT_AND_CLOCK).flatten()
    columns["context"] = context.dictionary_encode().take(texts.indices)
    columns["observed_at"] = pc.utf8_lpad(clock, 1, "0").cast(pa.int64()).take(texts.indices)
    if statistics is None:
        columns["row"] = pa.nulls(len(rows), pa.list_(pa.float32()))
    else:
        ends = np.arange(len(rows) + 1, dtype=np.int32) * statistics.shape[1]
        columns["row"] = pa.ListArray.from_arrays(ends, statistics.ravel())
    for name in further:
        columns[name] = rows[name].cast(pa.binary()) if name == "look" else floats(rows, name)
    return pa.table(columns)


def batch_of(records: pa.Table, width: int) -> Batch:
    """Makes a batch of slim records, whose rows have `width` statistics."""
    is_scored, rows = records["row"].is_valid().to_numpy(), np.zeros((len(records), width), np.float32)
    rows[is_scored] = records["row"].combine_chunks().flatten().to_numpy().reshape(-1, width)
    return Batch(
        offsets=integers(records, "offset"),
        timestamps=integers(records, "timestamp"),
        observed_at=integers(records, "observed_at"),
        sources=sources_of(records),
        is_scored=is_scored,
        errors=[None] * len(records),
        rows=rows,
        descriptors=_descriptors(records),
        false_alarm_rates=numbers(records, "false_alarm_rate"),
    )


def numbers(records: pa.Table, name: str) -> NDArray[np.float64]:
    """Returns a column, which a stretch of nothing but dead letters lacks."""
    return floats(records, name) if name in records.column_names else np.zeros(len(records))


def _coded(column: pa.ChunkedArray) -> pa.DictionaryArray:
    return column.cast(pa.string()).fill_null("").combine_chunks().dictionary_encode()


def _descriptors(records: pa.Table) -> NDArray[np.uint8]:
    if "look" not in records.column_names:
        return np.empty((len(records), 0), np.uint8)
    whole = ((look or b"").ljust(DESCRIPTOR_BYTES)[:DESCRIPTOR_BYTES] for look in records["look"].to_pylist())
    return np.frombuffer(b"".join(whole), np.uint8).reshape(len(records), DESCRIPTOR_BYTES)

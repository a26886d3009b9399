"""Keeps what the stream core needs of each logged record, and makes batches of that."""

import math
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from lpath_stream.common.field_names import CONFIDENCE, NO_FIELDS, PREDICTION, Fields, as_text
from lpath_stream.inputs.descriptors import DESCRIPTOR_BYTES
from lpath_stream.log.columns import floats, integers, sources_of, vectors
from lpath_stream.log.schema import SNAPSHOT
from lpath_stream.log.stream_context import CLOCK
from lpath_stream.scoring.scorer import Scorer
from lpath_stream.stream.batch import Batch
from lpath_stream.stream.dead_letters import is_fault

CONTEXT_AND_CLOCK = rf"(?s)^(?P<context>.*?)(?:{CLOCK}(?P<clock>\d{{1,18}}))?$"


def slim_records(rows: pa.Table, statistics: NDArray[np.float32] | None, further: tuple[str, ...]) -> pa.Table:
    """Reduces feature rows, or dead letters if there are no `statistics`. It keeps the `further` columns too."""
    columns: dict[str, Any] = {name: integers(rows, name) for name in ("offset", "previous_offset", "timestamp")}
    columns |= {"input_partition": integers(rows, "partition"), "input_offset": columns["offset"]}
    columns |= {"source": rows["source"].cast(pa.string()), **context_columns(rows)}
    if statistics is None:
        columns["row"] = pa.nulls(len(rows), pa.list_(pa.float32()))
        columns["is_faulty"] = pa.array(map(is_fault, rows["message"].to_pylist()), pa.bool_())
    else:
        ends = np.arange(len(rows) + 1, dtype=np.int32) * statistics.shape[1]
        columns["row"] = pa.ListArray.from_arrays(ends, statistics.ravel())
        columns["is_faulty"] = np.zeros(len(rows), bool)
        if CONFIDENCE in rows.column_names:  # no other field decides an incident
            columns[CONFIDENCE] = rows[CONFIDENCE].cast(pa.float64())
            columns[PREDICTION] = _predictions(rows)
        if "image_index" in rows.column_names:
            columns["picked_from"] = np.where(integers(rows, "image_index") > 0, integers(rows, "image_count"), 1)
    for name in further:
        columns[name] = rows[name].cast(pa.binary()) if name in ("look", "embedding") else floats(rows, name)
    if SNAPSHOT in rows.column_names:
        columns[SNAPSHOT] = rows[SNAPSHOT].cast(pa.large_binary())
    return pa.table(columns)


def erased_records(tombstones: pa.Table) -> pa.Table:
    """Returns records that only keep the chain of offsets whole."""
    columns = {name: integers(tombstones, name) for name in ("offset", "previous_offset", "timestamp")}
    return pa.table(
        columns | {"observed_at": np.zeros(len(tombstones), np.int64), "is_erased": np.ones(len(tombstones), bool)}
    )


def context_columns(rows: pa.Table) -> dict[str, pa.Array]:
    """Apart from its clock, the context seldom changes. So replay can take many of the worker's batches at once."""
    texts = _coded(rows["incident_tests"])
    context, clock = pc.extract_regex(texts.dictionary, CONTEXT_AND_CLOCK).flatten()
    return {
        "model_id": _coded(rows["model_id"]),
        "context": context.dictionary_encode().take(texts.indices),
        "observed_at": pc.utf8_lpad(clock, 1, "0").cast(pa.int64()).take(texts.indices),
    }


def batch_of(records: pa.Table, scorer: Scorer) -> Batch:
    """Makes a batch of slim records, whose rows are of this scorer's model."""
    is_scored, width = records["row"].is_valid().to_numpy(), len(scorer.statistics)
    rows = np.zeros((len(records), width), np.float32)
    rows[is_scored] = records["row"].combine_chunks().flatten().to_numpy().reshape(-1, width)
    return Batch(
        offsets=integers(records, "offset"),
        places=np.column_stack([integers(records, "input_partition"), integers(records, "input_offset")]),
        timestamps=integers(records, "timestamp"),
        observed_at=integers(records, "observed_at"),
        sources=sources_of(records),
        is_scored=is_scored,
        is_foreign=numbers(records, "is_foreign") > 0,
        is_faulty=records["is_faulty"].to_numpy(),
        errors=[None] * len(records),
        rows=rows,
        embeddings=_vectors(records, "embedding", scorer.embedding_length).view(np.int8),
        descriptors=_vectors(records, "look", DESCRIPTOR_BYTES),
        false_alarm_rates=numbers(records, "false_alarm_rate"),
        picked_from=np.fmax(numbers(records, "picked_from"), 1).astype(np.int64),
        fields=_fields(records),
    )


def numbers(records: pa.Table, name: str) -> NDArray[np.float64]:
    """Returns a column, which a stretch of nothing but dead letters lacks."""
    return floats(records, name) if name in records.column_names else np.zeros(len(records))


def _predictions(rows: pa.Table) -> pa.Array:
    values = rows[PREDICTION].to_pylist() if PREDICTION in rows.column_names else [None] * len(rows)
    return pa.array(map(as_text, values), pa.string())


def _fields(records: pa.Table) -> list[Fields]:
    if CONFIDENCE not in records.column_names:
        return [NO_FIELDS] * len(records)
    pairs = zip(floats(records, CONFIDENCE).tolist(), records[PREDICTION].to_pylist(), strict=True)
    return [{CONFIDENCE: value, PREDICTION: name} if math.isfinite(value) else NO_FIELDS for value, name in pairs]


def _coded(column: pa.ChunkedArray) -> pa.DictionaryArray:
    return column.cast(pa.string()).fill_null("").combine_chunks().dictionary_encode()


def _vectors(records: pa.Table, name: str, length: int) -> NDArray[np.uint8]:
    return vectors(records[name], length) if name in records.column_names else np.empty((len(records), 0), np.uint8)

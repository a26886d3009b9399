"""A segment is one message of the feature log, and a whole Parquet file. Any output reads back as a table."""

import os
from collections import Counter
from collections.abc import Iterator
from dataclasses import replace
from functools import cache
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from lpath_stream.common.stored import to_stored
from lpath_stream.errors import LPathError
from lpath_stream.log.feature_rows import FeatureRows
from lpath_stream.log.fields import COLUMN_TYPES
from lpath_stream.log.messages import Author, check_version, from_json
from lpath_stream.log.row_digests import row_digests
from lpath_stream.log.schema import (
    FEATURES,
    OPTIONAL_COLUMNS,
    ORIGIN_FIELDS,
    PREVIEWS,
    SCHEMA_VERSION,
    SCHEMAS,
    SNAPSHOT,
    DataSet,
)
from lpath_stream.log.seals import SALT_BYTES, Chain

ZSTD_FROM_ROWS = 100  # below it, Kafka's compression of whole messages does better
PLACE = ("topic", "partition", "offset")


class SegmentError(LPathError):
    """A message or a file is not one that the worker writes."""


class Segment(NamedTuple):
    content: bytes
    chain: Chain  # including this segment's links
    is_shortened: bool = False


def encode_segments(author: Author, parts: list[tuple[FeatureRows, Chain]], max_bytes: int) -> Iterator[Segment]:
    """Seals and encodes each partition's rows. A segment is over `max_bytes` only if its one row can't be shorter."""
    # One table serves all partitions, since building it costs nearly the same for few rows as for many.
    table = feature_table(author, FeatureRows.joined([rows for rows, _ in parts]))
    salts = [None, pa.py_buffer(os.urandom(SALT_BYTES * len(table)))]
    table = table.append_column(
        "salt", pa.Array.from_buffers(pa.binary(SALT_BYTES), len(table), salts).cast(pa.binary())
    )
    start = 0
    digests = row_digests(table)
    for rows, chain in parts:
        end = start + len(rows)
        sealed, longer = chain.sealed_rows(table.slice(start, end - start), digests[start:end])
        start, content = end, _parquet(sealed)
        if len(content) <= max_bytes or not (smaller := _smaller(rows)):
            yield Segment(content, longer)
            continue
        latest = chain
        for fewer in smaller:
            for segment in encode_segments(author, [(fewer, latest)], max_bytes):
                latest = segment.chain
                yield segment._replace(is_shortened=segment.is_shortened or len(smaller) == 1)


def _parquet(rows: pa.Table) -> bytes:
    # At a few rows a file, dictionaries, statistics and Arrow's own schema would outweigh the data.
    codec, sink = "zstd" if len(rows) >= ZSTD_FROM_ROWS else "none", pa.BufferOutputStream()
    pq.write_table(rows, sink, compression=codec, use_dictionary=False, write_statistics=False, store_schema=False)
    return bytes(sink.getvalue())


def _smaller(rows: FeatureRows) -> list[FeatureRows]:
    """Halves the rows. A single row loses its camera's state, its pictures, and then more and more of its texts."""
    if half := len(rows) // 2:
        return [rows[:half], rows[half:]]
    for bulky in ((SNAPSHOT,), PREVIEWS):
        if rows.values_at(0, bulky):
            return [rows.without(*bulky)]
    if (shorter := rows.origins[0].shortened()) != rows.origins[0]:
        return [replace(rows, origins=[shorter])]
    texts = rows.values_at(0, ("address", *(name for name, kind in rows.field_types.items() if kind == "text")))
    return [rows.without(max(texts, key=lambda name: len(texts[name])))] if texts else []


def feature_table(author: Author, rows: FeatureRows) -> pa.Table:
    same = {"schema_version": SCHEMA_VERSION, **to_stored(author)}
    columns: dict[str, Any] = {
        **{name: [value] * len(rows) for name, value in same.items()},
        **dict(zip(ORIGIN_FIELDS, zip(*rows.origins, strict=True), strict=True)),
        "id": [origin.id for origin in rows.origins],
        **rows.columns,
        **dict(zip(rows.statistics, np.ascontiguousarray(rows.rows.T), strict=True)),
    }
    schema = _feature_schema(frozenset(rows.columns), tuple(rows.field_types.items()), tuple(rows.statistics))
    return pa.Table.from_arrays([_array(columns[field.name], field.type) for field in schema], schema=schema)


def _array(values: Any, kind: pa.DataType) -> pa.Array:
    """Converts a column, and takes a short cut for the many that hold one value throughout."""
    if not isinstance(values, np.ndarray) and values[0] == values[-1] and values.count(values[0]) == len(values):
        return pa.repeat(pa.scalar(values[0], kind), len(values))
    return pa.array(values, kind, from_pandas=False)


def message_table(data_set: DataSet, contents: list[bytes]) -> pa.Table:
    """Converts JSON messages to a table."""
    messages, optional = list(map(from_json, contents)), OPTIONAL_COLUMNS[data_set]
    added = optional if any(message.keys() & optional.names for message in messages) else []
    return pa.Table.from_pylist(messages, pa.schema([*SCHEMAS[data_set], *added]))


def decode_message(data_set: DataSet, content: bytes | None) -> pa.Table:
    """Converts one message of any data set to a table, or raises `SegmentError`."""
    try:
        if data_set == FEATURES:
            file = pq.ParquetFile(pa.BufferReader(content or b""), page_checksum_verification=True)
            rows = file.read(use_threads=False)
        else:
            rows = message_table(data_set, [content or b""])
    except (
        pa.ArrowException,
        OSError,
        ValueError,
        KeyError,
        TypeError,
        AttributeError,
        OverflowError,
        RecursionError,
    ) as error:
        kind = "a whole Parquet file" if data_set == FEATURES else "JSON that the worker wrote"
        raise SegmentError(f"it is not {kind} ({error})") from error
    check_versions(rows)
    check_columns(data_set, rows.schema)
    return rows


def check_columns(data_set: DataSet, schema: pa.Schema) -> None:
    if missing := [name for name in SCHEMAS[data_set].names if name not in schema.names]:
        raise SegmentError(f"it is not part of {data_set}: it has no column {missing[0]!r}")
    # Tools differ in which of the two they read, so the seal could hold for one while a query shows the other.
    if doubled := [name for name, times in Counter(schema.names).items() if times > 1]:
        raise SegmentError(f"it has the column {doubled[0]!r} twice")


def check_versions(rows: pa.Table) -> None:
    """Checks that this release knows the rows' schema version, and that each row names its input record."""
    names = rows.column_names
    if "schema_version" in names and pa.types.is_integer(rows["schema_version"].type):
        check_version(pc.max(rows["schema_version"]).as_py())
    if unknown := [name for name in PLACE if name in names and rows[name].null_count]:
        raise SegmentError(f"a row has no {unknown[0]}")


@cache
def _feature_schema(
    names: frozenset[str], fields: tuple[tuple[str, str | None], ...], statistics: tuple[str, ...]
) -> pa.Schema:
    added = [field for field in OPTIONAL_COLUMNS[FEATURES] if field.name in names]
    added += [(name, COLUMN_TYPES[kind]) for name, kind in sorted(fields)]
    return pa.schema([*SCHEMAS[FEATURES], *added, *((name, pa.float32()) for name in statistics)])

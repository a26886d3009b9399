"""Hashes each row's values. A hash survives a tool's rewriting the files with other types or another column order."""

import hashlib
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from lpath_stream.log.schema import SNAPSHOT

DIGEST_BYTES = 16
# `date` is the folder's name, which tools add as a column. A camera's state sums up other rows, so proofs and erasures
# must be able to drop it, and it can only make replay recompute a verdict that is sealed.
LEFT_OUT = ("seal", "date", SNAPSHOT)
BYTES = pa.large_binary()
NOTHING = pa.scalar(b"", BYTES)


def row_digests(rows: pa.Table) -> list[bytes]:
    """Hashes each row of a table, whose rows must be of one model. A null counts as an absent column."""
    columns = {
        name: column.chunk(0) if column.num_chunks == 1 else column.combine_chunks()
        for name, column in zip(rows.column_names, rows.columns, strict=True)
        if name not in LEFT_OUT and column.null_count < len(rows)
    }
    if partial := [column for column in columns.values() if pa.types.is_floating(column.type) and column.null_count]:
        # The floats are hashed as one field, which must not depend on what the other rows have.
        has_value = np.asarray(partial[0].is_valid())
        with_it, without = (iter(row_digests(rows.filter(chosen))) for chosen in (has_value, ~has_value))
        return [next(with_it if has else without) for has in has_value]
    fields = {name: column for name, column in columns.items() if not pa.types.is_floating(column.type)}
    if floats := sorted(columns.keys() - fields.keys()):  # as one field, since there are dozens
        block = np.empty((len(rows), len(floats)), "<f8")
        for index, name in enumerate(floats):
            block[:, index] = columns[name].to_numpy(zero_copy_only=False)
        name = hashlib.sha256(repr(floats).encode()).hexdigest()
        fields[name] = pa.Array.from_buffers(pa.binary(8 * len(floats)), len(rows), [None, pa.py_buffer(block)])
    sha256 = hashlib.sha256
    return [sha256(row).digest()[:DIGEST_BYTES] for row in _record(fields).to_numpy(zero_copy_only=False)]


def _record(fields: dict[str, pa.Array]) -> pa.Array:
    pieces = []
    for name in sorted(fields):
        kind, encoded = _encoded(fields[name])
        field = [pa.scalar(b"%d:%s%s" % (len(name.encode()), name.encode(), kind), BYTES), *encoded]
        pieces += [_joined(field)] if fields[name].null_count else field
    return _joined(pieces, null_handling="replace")


def _encoded(values: pa.Array) -> tuple[bytes, list[pa.Array]]:
    """Returns a letter for the values' type, and the pieces of a self-delimiting encoding of each value."""
    kind = values.type
    if pa.types.is_dictionary(kind):
        return _encoded(values.dictionary_decode())
    if pa.types.is_timestamp(kind):
        # An overflow must raise, or times that are 2**61 ms apart would have one hash.
        to_microseconds = pc.CastOptions(pa.timestamp("us", kind.tz), allow_time_truncate=True)
        return b"t", [_words(values.cast(options=to_microseconds))]
    if pa.types.is_integer(kind) or pa.types.is_boolean(kind):
        return b"i", [_words(values.cast(pa.int64(), safe=False))]
    if pa.types.is_floating(kind):
        return b"f", [_words(values.cast(pa.float64()))]
    if pa.types.is_map(kind):
        return _encoded(values.cast(pa.list_(pa.struct([("key", kind.key_type), ("value", kind.item_type)]))))
    if pa.types.is_struct(kind):
        record = _record(dict(zip(kind.names, values.flatten(), strict=True)))
        return b"r", _with_length(pc.if_else(values.is_valid(), record, pa.scalar(None, BYTES)))
    if pa.types.is_list(kind) or pa.types.is_large_list(kind):
        items = values.flatten()
        ends = np.append(0, np.cumsum(values.value_lengths().fill_null(0).to_numpy(), dtype=np.int64))
        encoded = _joined(_with_length(_record({"": items}))) if len(items) else pa.array([], BYTES)
        lists = pa.LargeListArray.from_arrays(ends, encoded, mask=values.is_null())
        return b"l", _with_length(pc.binary_join(lists, NOTHING))
    if not (pa.types.is_binary_view(kind) or pa.types.is_fixed_size_binary(kind) or kind in (pa.binary(), BYTES)):
        values = values.cast(pa.large_string())
    return b"b", _with_length(values.cast(BYTES))


def _words(values: pa.Array) -> pa.Array:
    return values.view(pa.binary(8)).cast(BYTES)


def _with_length(values: pa.Array) -> list[pa.Array]:
    return [_words(pc.binary_length(values)), values]


def _joined(pieces: list[Any], null_handling: str = "emit_null") -> pa.Array:
    return pc.binary_join_element_wise(*pieces, NOTHING, null_handling=null_handling)

"""What stands in for an erased record: its place, its day, its seal and its hash, and nothing of what it said."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from lpath_stream.log.columns import grouped, integers
from lpath_stream.log.days import DAY_MS
from lpath_stream.log.row_digests import row_digests
from lpath_stream.log.schema import DataSet

TOMBSTONES = pa.schema(
    [
        *((name, pa.string()) for name in ("data_set", "topic", "topic_id")),
        ("partition", pa.int32()),
        *((name, pa.int64()) for name in ("offset", "previous_offset", "position")),
        ("timestamp", pa.timestamp("ms", tz="UTC")),
        ("seal", pa.binary()),
        ("digest", pa.binary()),
    ]
)


def tombstones_of(data_set: DataSet, rows: pa.Table) -> pa.Table:
    parts = []
    for _, own in grouped(rows, ["model_id"]):  # a hash is of rows of one model
        times = integers(own, "timestamp")
        columns = {name: own[name] if name in own.column_names else pa.nulls(len(own)) for name in TOMBSTONES.names}
        columns["data_set"] = pa.repeat(data_set, len(own))
        columns["timestamp"] = pa.array(np.ma.masked_less(times // DAY_MS * DAY_MS, 0))
        # Without a seal nothing needs the hash, against which a guess could be tested.
        columns["digest"] = pc.if_else(columns["seal"].is_valid(), pa.array(row_digests(own), pa.binary()), None)
        parts.append(pa.table(columns).cast(TOMBSTONES))
    return pa.concat_tables(parts)

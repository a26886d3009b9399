"""The Parquet columns of feature rows and dead letters."""

from collections.abc import Iterable

import pyarrow as pa

COMMON = [
    ("schema_version", pa.int32()),
    ("group", pa.string()),
    ("model_id", pa.string()),
    ("id", pa.string()),
    ("topic", pa.string()),
    ("topic_id", pa.string()),
    ("partition", pa.int32()),
    ("offset", pa.int64()),
    ("previous_offset", pa.int64()),
    ("timestamp", pa.timestamp("ms", tz="UTC")),
    ("key", pa.binary()),
    ("headers", pa.map_(pa.string(), pa.binary())),
    ("source", pa.string()),
    ("truncated", pa.bool_()),
]
REASON = pa.struct([(name, pa.string()) for name in ("view", "statistic", "direction", "text")])
SCORED = pa.schema(
    [
        *COMMON,
        ("score", pa.float64()),
        ("p_value", pa.float64()),
        ("is_ood", pa.bool_()),
        ("reasons", pa.list_(REASON)),
        ("false_alarm_rate", pa.float64()),
        ("image_sha256", pa.string()),
    ]
)
DEAD_LETTERS = pa.schema([*COMMON, ("error", pa.string()), ("message", pa.string())])


def feature_schema(statistics: Iterable[str]) -> pa.Schema:
    return pa.schema([*SCORED, *((name, pa.float32()) for name in statistics)])

"""The Parquet columns of feature rows, dead letters, incidents, the order log and evidence."""

from typing import Final, Literal, TypeAlias

import pyarrow as pa

SCHEMA_VERSION = 1
# Each is the end of a topic's name, and a folder of the archive.
DataSet: TypeAlias = Literal["features", "dead-letters", "incidents", "order", "evidence"]
FEATURES: Final = "features"
DEAD_LETTERS: Final = "dead-letters"
INCIDENTS: Final = "incidents"
ORDER: Final = "order"
EVIDENCE: Final = "evidence"
# What replay verifies. Evidence is kept separately, so that it can be deleted.
DATA_SETS: tuple[DataSet, ...] = (FEATURES, ORDER, DEAD_LETTERS, INCIDENTS)
SNAPSHOT = "camera_state"
PREVIEWS = ("thumbnail", "heat_map")
# These are large, and learning from a log needs none of them.
BULKY_COLUMNS = ("reasons", "region", "salt", "seal", SNAPSHOT, *PREVIEWS)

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
ORIGIN_FIELDS = [name for name, _ in COMMON[4:]]
REASON_FIELDS = ("view", "statistic", "direction", "text")
REASONS = pa.list_(pa.struct([(name, pa.string()) for name in REASON_FIELDS]))
REGION_FIELDS = ("x", "y", "width", "height")
REGION = pa.struct([(name, pa.float64()) for name in REGION_FIELDS])


def _texts(*names: str) -> list[tuple[str, pa.DataType]]:
    return [(name, pa.string()) for name in names]


ARRIVAL = [("address", pa.string()), ("unscored_images", pa.int32())]
SEAL = ("seal", pa.binary())
SALT = ("salt", pa.binary())  # random, so that a row's hash tells nothing even to someone who guesses its values
FIELD_TEXTS = pa.field("fields", pa.map_(pa.string(), pa.string()))  # a feature row has a column for each instead
# Not every bundle, message or release writes these, so a file may lack them.
OPTIONAL_COLUMNS: dict[DataSet, pa.Schema] = {
    FEATURES: pa.schema(
        [
            ("is_learning", pa.bool_()),
            ("bundle_score", pa.float64()),
            ("look", pa.binary()),  # the frame descriptor
            ("region", REGION),
            ("cause", pa.string()),
            ("embedding", pa.binary()),
            (SNAPSHOT, pa.binary()),
            ("image_count", pa.int32()),
            ("image_index", pa.int32()),
            *ARRIVAL,
            SALT,
            SEAL,
        ]
    ),
    DEAD_LETTERS: pa.schema([*ARRIVAL, FIELD_TEXTS, SALT, SEAL]),
    INCIDENTS: pa.schema(
        [
            *_texts("trigger", "thumbnail", "cause"),
            ("share", pa.float64()),
            ("share_range", pa.list_(pa.float64())),
            ("since", pa.timestamp("ms", tz="UTC")),
            ("examples", pa.list_(pa.string())),
            ("position", pa.int64()),
            ("observed_at", pa.int64()),
            FIELD_TEXTS,
            SALT,
            SEAL,
        ]
    ),
    ORDER: pa.schema([SALT, SEAL]),
    EVIDENCE: pa.schema([FIELD_TEXTS, ("observed_at", pa.int64())]),
}
SCHEMAS: dict[DataSet, pa.Schema] = {
    FEATURES: pa.schema(  # and a column for each of the user's fields, and a float32 one for each statistic
        [
            *COMMON,
            ("score", pa.float64()),
            ("p_value", pa.float64()),
            ("is_ood", pa.bool_()),
            ("reasons", REASONS),
            ("false_alarm_rate", pa.float64()),
            *_texts("image_sha256", "incident_tests", *PREVIEWS),
        ]
    ),
    DEAD_LETTERS: pa.schema([*COMMON, *_texts("error", "message", "incident_tests")]),
    INCIDENTS: pa.schema([*COMMON, *_texts("incident_id", "state", "kind"), ("reasons", REASONS)]),
    ORDER: pa.schema([*COMMON, *_texts("incident_tests"), ("runs", pa.list_(pa.list_(pa.int64())))]),
    EVIDENCE: pa.schema([*COMMON, ("p_value", pa.float64()), *_texts("role", "image_sha256", "picture", "heat_map")]),
}

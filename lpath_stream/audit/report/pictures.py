"""Finds the pictures for a report in the evidence."""

from collections import defaultdict
from collections.abc import Iterator
from typing import Any

import pyarrow as pa

from lpath_stream.log.columns import integers
from lpath_stream.log.labels import ImageKey
from lpath_stream.log.reader.parts import Log, Part

PICTURED_INCIDENTS, PICTURES_BEFORE = 20, 2
PLACE = ("topic_id", "partition", "source")


def pictured_ids(evidence: Log) -> pa.Array:
    return pa.array([name for rows in _tables(evidence) for name in rows["id"].to_pylist()], pa.string())


def add_pictures(evidence: Log, worst: list[dict[str, Any]], incidents: list[dict[str, Any]]) -> None:
    """Gives alerts a `thumbnail` and a `heat_map`, and the first incidents a `thumbnail` and some from `before`."""
    alerts = {ImageKey(row["id"], row["image_sha256"]): row for row in worst}
    by_place = defaultdict(list)
    for incident in incidents[:PICTURED_INCIDENTS]:
        if incident["opened"]:
            by_place[tuple(incident[name] for name in PLACE)].append(incident)
    for rows in _tables(evidence):
        for row, time in zip(rows.drop_columns("timestamp").to_pylist(), integers(rows, "timestamp"), strict=True):
            if alert := alerts.get(ImageKey(row["id"], row["image_sha256"])):
                alert |= {"thumbnail": row["picture"], "heat_map": row["heat_map"]}
            for incident in by_place.get(tuple(row[name] for name in PLACE), ()):
                _offer(incident, row | {"time": int(time)})


def _offer(incident: dict[str, Any], picture: dict[str, Any]) -> None:
    if picture["role"] == "sample" and picture["offset"] <= incident["offset"]:
        before = sorted([*incident["before"], picture], key=lambda row: row["offset"])
        incident["before"] = before[-PICTURES_BEFORE:]
    elif picture["role"] == "incident" and picture["offset"] == incident["offset"]:
        incident["thumbnail"] = picture["picture"]


def _tables(evidence: Log) -> Iterator[pa.Table]:
    """Damaged evidence costs only its pictures."""
    return (part.rows for part in evidence if isinstance(part, Part))

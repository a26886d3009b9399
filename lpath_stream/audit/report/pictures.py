"""Finds the pictures for a report in the evidence. Damaged evidence costs only its pictures."""

from collections import defaultdict
from typing import Any, TypeAlias

import pyarrow as pa

from lpath_stream.audit.normal_samples import IncidentSpan, moment_of, samples_before
from lpath_stream.log.columns import integers
from lpath_stream.log.labels import ImageKey
from lpath_stream.log.reader.protocol import Log, readable_rows
from lpath_stream.log.schema import EVIDENCE

PICTURED_INCIDENTS, PICTURES_BEFORE = 20, 2
Row: TypeAlias = dict[str, Any]
SourceKey: TypeAlias = tuple[str | None, int, str | None]
IncidentSpans: TypeAlias = dict[SourceKey, dict[str, IncidentSpan]]  # by source, and then by incident id


def source_key(row: Row) -> SourceKey:
    """Identifies a source as the worker does, within its partition."""
    return row["topic_id"], row["partition"], row["source"]


def pictured_ids(evidence: Log) -> pa.Array:
    ids = [name for rows in readable_rows(evidence, EVIDENCE) for name in rows["id"].to_pylist()]
    return pa.array(ids, pa.string())


def add_pictures(evidence: Log, worst: list[Row], incidents: list[Row], spans: IncidentSpans) -> None:
    """Gives alerts a `thumbnail` and a `heat_map`, and the first incidents a `thumbnail` and pictures from `before`."""
    alerts = {ImageKey(row["id"], row["image_sha256"]): row for row in worst}
    by_source = defaultdict(list)
    for incident in incidents[:PICTURED_INCIDENTS]:
        if incident["opened"]:
            by_source[source_key(incident)].append(incident)
    for rows in readable_rows(evidence, EVIDENCE):
        for row, time in zip(rows.drop_columns("timestamp").to_pylist(), integers(rows, "timestamp"), strict=True):
            if alert := alerts.get(ImageKey(row["id"], row["image_sha256"])):
                alert |= {"thumbnail": row["picture"], "heat_map": row["heat_map"]}
            for incident in by_source.get(source_key(row), ()):
                _offer(incident, row | {"time": int(time)}, spans)


def _offer(incident: Row, picture: Row, spans: IncidentSpans) -> None:
    if picture["role"] != "sample" and picture["id"] == incident["id"]:
        incident["thumbnail"] = picture["picture"]
    elif picture["role"] == "sample":
        candidates = sorted([*incident["before"], picture], key=moment_of, reverse=True)
        own_spans = list(spans[source_key(incident)].values())
        incident["before"] = samples_before(moment_of(incident), candidates, own_spans, PICTURES_BEFORE)

"""Finds the pictures for a report in the evidence. Damaged evidence costs only its pictures."""

from bisect import insort
from collections import defaultdict
from itertools import chain
from operator import itemgetter
from typing import Any, TypeAlias

import pyarrow as pa

from lpath_stream.audit.normal_samples import CANDIDATES, IncidentSpan, in_like_light, is_normal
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


def add_pictures(evidence: Log, images: list[Row], incidents: list[Row], spans: IncidentSpans) -> None:
    """Gives images a `thumbnail` and a `heat_map`, and the first incidents a `thumbnail` and pictures from `before`."""
    wanted, by_source = defaultdict(list), defaultdict(list)
    for image in images:
        wanted[ImageKey(image["id"], image["image_sha256"])].append(image)
    for incident in incidents[:PICTURED_INCIDENTS]:
        if incident["opened"]:
            by_source[source_key(incident)].append(incident)
    for rows in readable_rows(evidence, EVIDENCE):
        for row, time in zip(rows.drop_columns("timestamp").to_pylist(), integers(rows, "timestamp"), strict=True):
            for image in wanted.get(ImageKey(row["id"], row["image_sha256"]), ()):
                image |= {"thumbnail": row["picture"], "heat_map": row["heat_map"]}
            for incident in by_source.get(source_key(row), ()):
                _offer(incident, row | {"time": int(time)}, spans)
    for incident in chain(*by_source.values()):
        opening = incident | {"picture": incident.get("thumbnail")}
        incident["before"] = in_like_light(
            opening, incident["kind"], incident["before"], PICTURES_BEFORE, itemgetter("picture")
        )


def _offer(incident: Row, picture: Row, spans: IncidentSpans) -> None:
    if picture["role"] != "sample" and picture["id"] == incident["id"]:
        incident["thumbnail"] = picture["picture"]
        return
    came_before = picture["offset"] <= incident["offset"]  # by arrival, since its clock may be wrong
    if picture["role"] == "sample" and came_before and is_normal(picture, spans[source_key(incident)].values()):
        insort(incident["before"], picture, key=lambda sample: -sample["offset"])
        del incident["before"][CANDIDATES:]

"""Chooses the pictures that the page shows."""

from contextlib import closing
from functools import cache, partial
from itertools import islice
from typing import Any

from lpath_stream.audit.normal_samples import IncidentSpan, Sample, is_normal, samples_before
from lpath_stream.inputs.previews import content_of
from lpath_stream.review.index import Index

NORMAL_PICTURES, CANDIDATES = 3, 12


def file_of(index: Index, number: int, is_heat_map: bool) -> tuple[str, bytes] | None:
    column = "heat_map" if is_heat_map else "picture"
    return content_of(index.value(f"SELECT {column} FROM pictures WHERE number = ?", [number]))


def latest_picture(index: Index, source: str) -> dict[str, Any] | None:
    query = "SELECT number, time FROM pictures WHERE source = ? ORDER BY time DESC LIMIT 1"
    return next(iter(index.rows(query, [source])), None)


def picture_of(index: Index, record_id: str | None, source: str) -> dict[str, Any] | None:
    query = "SELECT number, time FROM pictures WHERE id = ? AND ? IN (source, '') AND role != 'sample'"
    return next(iter(index.rows(query, [record_id, source])), None)


def pictures_before(index: Index, source: str, opened: int, offset: int) -> list[Sample]:
    query = """SELECT number, time, offset, source FROM pictures WHERE source = ? AND time <= ? AND role = 'sample'
        ORDER BY time DESC, offset DESC"""
    with index.lock, closing(index.database.execute(query, [source, opened])) as rows:
        return samples_before((opened, offset), map(dict, rows), _incidents_of(index, source), NORMAL_PICTURES)


def normal_pictures(index: Index, source: str, time: int) -> list[Sample]:
    """Returns the most ordinary samples just before a time. Failing that, it takes the source's later ones, or any."""
    incidents_of = cache(partial(_incidents_of, index))
    for which in ("source = :source AND time <= :time ORDER BY time DESC", "source = :source", "1"):
        query = f"SELECT number, time, source, p_value FROM pictures WHERE role = 'sample' AND {which}"
        with index.lock, closing(index.database.execute(query, {"source": source, "time": time})) as rows:
            normal = (sample for sample in map(dict, rows) if is_normal(sample, incidents_of(sample["source"])))
            candidates = list(islice(normal, CANDIDATES))
        if candidates:
            return sorted(candidates, key=lambda sample: -(sample["p_value"] or 0))[:NORMAL_PICTURES]
    return []


def _incidents_of(index: Index, source: str) -> list[IncidentSpan]:
    query = "SELECT kind, ifnull(since, opened) AS opened, closed FROM incidents WHERE source = ? ORDER BY 2 DESC"
    return [IncidentSpan(**row) for row in index.rows(query, [source])]

"""Which pictures to show."""

from typing import Any

from lpath_stream.inputs.previews import content_of
from lpath_stream.review.index import Index

NORMAL_PICTURES, CANDIDATES = 3, 12
# An image that was not flagged may still show the fault of an open incident.
OUTSIDE_INCIDENTS = """NOT EXISTS (SELECT 1 FROM incidents WHERE incidents.source = pictures.source
    AND kind NOT IN ('silent', 'dead_letters') AND ifnull(opened, -1) < time AND time < ifnull(closed, time + 1))"""


def file_of(index: Index, number: int, is_heat_map: bool) -> tuple[str, bytes] | None:
    column = "heat_map" if is_heat_map else "picture"
    return content_of(index.value(f"SELECT {column} FROM pictures WHERE number = ?", [number]))


def latest_picture(index: Index, source: str) -> dict[str, Any] | None:
    query = "SELECT number, time FROM pictures WHERE source = ? ORDER BY time DESC LIMIT 1"
    return next(iter(index.rows(query, [source])), None)


def picture_of(index: Index, record_id: str | None, source: str) -> dict[str, Any] | None:
    query = "SELECT number, time FROM pictures WHERE id = ? AND ? IN (source, '') AND role != 'sample'"
    return next(iter(index.rows(query, [record_id, source])), None)


def pictures_before(index: Index, source: str, time: int) -> list[dict[str, Any]]:
    """The last samples of a source, oldest first. There are several, since a fault begins before it is noticed."""
    query = f"""SELECT number, time, source FROM pictures WHERE source = ? AND time <= ? AND role = 'sample'
        AND {OUTSIDE_INCIDENTS} ORDER BY time DESC LIMIT {NORMAL_PICTURES}"""
    return index.rows(query, [source, time])[::-1]


def normal_pictures(index: Index, source: str, time: int) -> list[dict[str, Any]]:
    """The most ordinary of the samples just before that time; or else of this source's later ones, or of any."""
    for which in ("source = :source AND time <= :time ORDER BY time DESC", "source = :source", "1"):
        samples = f"SELECT * FROM pictures WHERE role = 'sample' AND {OUTSIDE_INCIDENTS} AND {which} LIMIT {CANDIDATES}"
        query = f"SELECT number, time, source FROM ({samples}) ORDER BY p_value DESC LIMIT {NORMAL_PICTURES}"
        if found := index.rows(query, {"source": source, "time": time}):
            return found
    return []

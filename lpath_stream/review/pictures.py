"""Chooses the pictures that the page shows."""

import os
import threading
from contextlib import closing, suppress
from functools import cache, partial
from itertools import islice
from typing import Any

from lpath_stream.audit.normal_samples import (
    TYPICAL_P_VALUE,
    IncidentSpan,
    Sample,
    in_like_light,
    is_normal,
    last_normal,
)
from lpath_stream.errors import ImageError
from lpath_stream.inputs.decode import decode
from lpath_stream.inputs.previews import EVIDENCE_PICTURE, content_of, preview
from lpath_stream.review.index import Index
from lpath_stream.review.originals import Originals, Wanted

NORMAL_PICTURES, CANDIDATES = 3, 24
COLUMNS = "number, time, observed_at, offset, source, p_value"
NEWEST_FIRST = "ORDER BY observed_at DESC, offset DESC"  # by arrival, since a source's own clock may be wrong


class OriginalPictures:
    """Draws an image of which no evidence was kept, where its original can still be had."""

    def __init__(self, index: Index, originals: Originals) -> None:
        self._index, self._originals, self._lock = index, originals, threading.Lock()
        self.is_possible = originals.is_possible

    def get(self, number: int) -> tuple[str, bytes] | None:
        query = "SELECT id, image_sha256, address, file, image_index FROM images WHERE number = ?"
        for row in self._index.rows(query, [number]):
            row["file"] = os.fsdecode(row["file"])
            with self._lock:
                content = self._originals.get(Wanted(**row))
            with suppress(ImageError):
                return content_of(preview(decode(content), EVIDENCE_PICTURE)) if content else None
        return None

    def close(self) -> None:
        with self._lock:
            self._originals.close()


def file_of(index: Index, number: int, is_heat_map: bool) -> tuple[str, bytes] | None:
    column = "heat_map" if is_heat_map else "picture"
    return content_of(index.value(f"SELECT {column} FROM pictures WHERE number = ?", [number]))


def latest_picture(index: Index, source: str) -> Sample | None:
    return next(
        iter(index.rows(f"SELECT {COLUMNS} FROM pictures WHERE source = ? {NEWEST_FIRST} LIMIT 1", [source])), None
    )


def picture_of(index: Index, record_id: str | None, source: str) -> Sample | None:
    query = f"SELECT {COLUMNS} FROM pictures WHERE id = ? AND ? IN (source, '') AND role != 'sample'"
    return next(iter(index.rows(query, [record_id, source])), None)


def pictures_before(index: Index, incident: dict[str, Any]) -> list[Sample]:
    source = incident["source"]
    moment = {
        "time": incident["opened"],
        "observed_at": incident["opened_arrival"],
        "offset": incident["opened_offset"],
    }
    opening = picture_of(index, incident["opened_by"], source) or moment
    whose = "source = :source" if source else "1"  # an incident of the whole stream takes any source's
    query = f"SELECT {COLUMNS} FROM pictures WHERE {whose} AND role = 'sample' {NEWEST_FIRST}"
    with index.lock, closing(index.database.execute(query, {"source": source})) as rows:
        earlier = (sample for sample in map(dict, rows) if _moment_of(sample) <= _moment_of(opening))
        candidates = last_normal(earlier, _incidents_of(index, source))

    def content(sample: Sample) -> object:
        return index.value("SELECT picture FROM pictures WHERE number = ?", [sample.get("number")])

    return in_like_light(opening, incident["kind"], candidates, NORMAL_PICTURES, content)


def normal_pictures(index: Index, source: str, time: int) -> list[Sample]:
    """Returns the most ordinary samples just before a time. Failing that, it takes the source's later ones, or any."""
    incidents_of = cache(partial(_incidents_of, index))
    for which in (f"source = :source AND time <= :time {NEWEST_FIRST}", "source = :source", "1"):
        query = f"SELECT {COLUMNS} FROM pictures WHERE role = 'sample' AND p_value >= {TYPICAL_P_VALUE} AND {which}"
        with index.lock, closing(index.database.execute(query, {"source": source, "time": time})) as rows:
            normal = (sample for sample in map(dict, rows) if is_normal(sample, incidents_of(sample["source"])))
            candidates = list(islice(normal, CANDIDATES))
        if candidates:
            return sorted(candidates, key=lambda sample: -sample["p_value"])[:NORMAL_PICTURES]
    return []


def _moment_of(record: Sample) -> tuple[int, int]:
    """An older log, or an incident without a picture, has only the source's own clock."""
    return record["observed_at"] or record["time"], record["offset"]


def _incidents_of(index: Index, source: str) -> list[IncidentSpan]:
    """An incident of the whole stream is every source's."""
    query = (
        "SELECT kind, ifnull(since, opened) AS opened, closed FROM incidents WHERE source IN (?, '') ORDER BY 2 DESC"
    )
    return [IncidentSpan(**row) for row in index.rows(query, [source])]

"""Takes in a log's parts, and keeps what the page asks about: the fleet in memory, and the rest in SQLite."""

import sqlite3
import threading
import uuid
from dataclasses import dataclass, field
from datetime import timedelta
from importlib.resources import files
from typing import Any

import pyarrow as pa

from lpath_stream.inputs.previews import content_of
from lpath_stream.log.columns import grouped, integers
from lpath_stream.log.labels import ImageKey, Label
from lpath_stream.log.messages import EPOCH
from lpath_stream.log.reader.protocol import Part
from lpath_stream.log.schema import EVIDENCE, FEATURES, PREVIEWS
from lpath_stream.review.fleet import Fleet
from lpath_stream.review.grouping import Grouper
from lpath_stream.stream.detectors.protocol import Detector

ALERT_COLUMNS = (*ImageKey._fields, "source", "key", "headers", "address", "score", "p_value", "reasons", *PREVIEWS)
ADD_ALERT = """INSERT OR IGNORE INTO alerts VALUES (
    NULL, :id, :image_sha256, :source, :time, :key, :score, :p_value, :reasons, :origin, :alike,
    (SELECT label FROM labels WHERE (id, image_sha256) = (:id, :image_sha256)),
    (SELECT number FROM pictures WHERE (id, image_sha256) = (:id, :image_sha256)))"""
PICTURE = """INTO pictures VALUES (
    NULL, :id, :image_sha256, :source, :time, :offset, :role, :p_value, :picture, :heat_map)"""
ADD_LABEL = """INSERT OR REPLACE INTO labels SELECT :id, :sha, :label, :by, :at
    WHERE :at >= ifnull((SELECT labelled_at FROM labels WHERE (id, image_sha256) = (:id, :sha)), :at)"""
ADD_INCIDENT = """INSERT OR IGNORE INTO incidents (incident_id, source, is_unnamed, kind, topic, takes_accept, reasons)
    VALUES (:incident_id, :source, :is_unnamed, :kind, :topic, :takes_accept, '')"""
CHANGE_INCIDENT = {
    "open": """UPDATE incidents SET opened = :time, opened_offset = :offset, opened_by = :id, reasons = :reasons,
        since = :since WHERE incident_id = :incident_id""",
    "closed": """UPDATE incidents SET closed = :time, closed_by = :id, closing_reasons = :reasons
        WHERE incident_id = :incident_id""",
}


@dataclass
class Status:
    """Holds what the page says of the log as a whole."""

    log: str  # its folder or topic
    refit_command: str | None  # cameras are not refitted
    run: str = field(default_factory=lambda: uuid.uuid4().hex)  # a page from an earlier run has other alert numbers
    is_loading: bool = True
    problem: str | None = None
    damaged: list[str] = field(default_factory=list)  # a few of the parts that were passed over


class Index:
    """Indexes the parts of a log, which may come in any order. Hold `lock` to read it."""

    def __init__(self, detectors: dict[str, Detector]) -> None:
        self.lock, self.fleet, self._detectors = threading.RLock(), Fleet(), detectors
        self._grouper = Grouper({model_id: detector.scorer for model_id, detector in detectors.items()})
        # With no name, SQLite spills into a private file that no crash can leave behind: pictures may be private.
        self.database = sqlite3.connect("", check_same_thread=False)
        self.database.row_factory = sqlite3.Row
        self.database.executescript((files(__package__) / "tables.sql").read_text())
        self.database.execute("PRAGMA cache_size = -100000")  # in KiB

    def rows(self, query: str, parameters: Any = ()) -> list[dict[str, Any]]:
        with self.lock:
            return [dict(row) for row in self.database.execute(query, parameters)]

    def value(self, query: str, parameters: Any = ()) -> Any:
        """Returns the first value of the first row, or None if there is no row."""
        return next((value for row in self.rows(query, parameters) for value in row.values()), None)

    def add(self, part: Part) -> None:
        if not len(part.rows):
            return
        if part.data_set == FEATURES:
            self._add_features(part.rows)
        elif part.data_set == EVIDENCE:
            self._write(
                f"INSERT OR REPLACE {PICTURE}", [row for row in _as_dicts(part.rows) if content_of(row["picture"])]
            )
        else:
            self._add_incidents(part.rows)

    def add_labels(self, labels: list[Label]) -> None:
        times = {at: (at - EPOCH) // timedelta(microseconds=1) for at in {one.labelled_at for one in labels}}
        rows = [
            {"id": one.id, "sha": one.image_sha256, "label": one.label, "by": one.labelled_by}
            | {"at": times[one.labelled_at]}
            for one in labels
        ]
        self._write(ADD_LABEL, rows)

    def _add_features(self, rows: pa.Table) -> None:
        with self.lock:
            self.fleet.add(rows)
        for (model_id,), alerts in grouped(rows.filter(integers(rows, "is_ood") > 0), ["model_id"]):
            found = _as_dicts(
                alerts.select([name for name in (*ALERT_COLUMNS, "timestamp", "offset") if name in alerts.column_names])
            )
            for row, group in zip(found, self._grouper.groups_of(alerts, model_id), strict=True):
                row["alike"] = group
                headers = (f"{name}: {_text(value)}" for name, value in row["headers"] or () if value)
                row["origin"] = " · ".join(filter(None, [row.get("address"), *headers]))
                row["key"] = _text(row["key"])
            self._write(ADD_ALERT, found)
            thumbnails = [row | {"role": "alert", "picture": row["thumbnail"]} for row in found if row["thumbnail"]]
            self._write(f"INSERT OR IGNORE {PICTURE}", [row for row in thumbnails if content_of(row["picture"])])

    def _add_incidents(self, rows: pa.Table) -> None:
        with self.lock:
            onsets = integers(rows, "since").tolist() if "since" in rows.column_names else [-1] * len(rows)
            for row, source, since in zip(_as_dicts(rows), rows["source"].to_pylist(), onsets, strict=True):
                if row["kind"] != "accepted" and row["state"] in CHANGE_INCIDENT:  # "accepted" only records a request
                    self.fleet.code_of(row["source"])
                    self._write(
                        ADD_INCIDENT,
                        [row | {"is_unnamed": source is None, "takes_accept": self._is_adaptive(row["model_id"])}],
                    )
                    self._write(CHANGE_INCIDENT[row["state"]], [row | {"since": since if since >= 0 else None}])

    def _is_adaptive(self, model_id: str) -> bool:
        """Tells whether a model's detector is adaptive.

        A bundle that wasn't given is taken to be like those that were.
        """
        known = [self._detectors[model_id]] if model_id in self._detectors else self._detectors.values()
        return any(detector.is_adaptive for detector in known)

    def _write(self, statement: str, rows: list[dict[str, Any]]) -> None:
        with self.lock, self.database:
            self.database.executemany(statement, rows)


def _text(value: bytes | None) -> str:
    return (value or b"").decode(errors="backslashreplace")


def _as_dicts(table: pa.Table) -> list[dict[str, Any]]:
    """Converts rows to dictionaries, with the time, the source and the reasons in the form that SQLite holds."""
    rows: list[dict[str, Any]] = table.drop_columns("timestamp").to_pylist()
    for row, time in zip(rows, integers(table, "timestamp").tolist(), strict=True):
        reasons = "\n".join(reason["text"] or "" for reason in row.get("reasons") or ())
        row |= {"time": time, "source": row["source"] or "", "reasons": reasons}
    return rows

"""Takes in a log's parts, and keeps what the page asks about: the fleet in memory, and the rest in SQLite."""

import sqlite3
import threading
import uuid
from dataclasses import dataclass, field
from datetime import timedelta
from importlib.resources import files
from typing import Any

import pyarrow as pa

from lpath_stream.audit.endings import ending_of
from lpath_stream.common.field_names import as_text
from lpath_stream.inputs.previews import content_of
from lpath_stream.log.columns import arrivals_of, grouped, integers
from lpath_stream.log.fields import fields_in
from lpath_stream.log.labels import ImageKey, Labels, RandomSample
from lpath_stream.log.messages import EPOCH
from lpath_stream.log.reader.protocol import Part
from lpath_stream.log.schema import EVIDENCE, FEATURES, PREVIEWS
from lpath_stream.review.fleet import Fleet
from lpath_stream.review.grouping import Grouper
from lpath_stream.review.originals import file_named_by
from lpath_stream.stream.detectors.protocol import Detector
from lpath_stream.worker.origins import SENT_FILE

IMAGE_COLUMNS = (
    *ImageKey._fields,
    *("source", "timestamp", "offset", "key", "headers", "address", "image_index", "is_ood", "p_value", "reasons"),
    *PREVIEWS,
)
# A set may bring an alert before the log's reader does, which alone gives it a group.
ADD_IMAGE = """INSERT INTO images VALUES (
    NULL, :id, :image_sha256, :source, :time, :arrival, :is_ood, :p_value, :reasons, :file, :address, :image_index,
    :details, :alike,
    (SELECT label FROM labels WHERE (id, image_sha256) = (:id, :image_sha256)),
    (SELECT number FROM pictures WHERE (id, image_sha256) = (:id, :image_sha256)))
    ON CONFLICT DO UPDATE SET alike = ifnull(alike, excluded.alike)"""
PICTURE = """INTO pictures VALUES (
    NULL, :id, :image_sha256, :source, :time, :observed_at, :offset, :role, :p_value, :picture, :heat_map)"""
ADD_LABEL = """INSERT OR REPLACE INTO {table} SELECT :id, :sha, :label, :by, :at
    WHERE :at >= ifnull((SELECT labelled_at FROM {table} WHERE (id, image_sha256) = (:id, :sha)), :at)"""
ADD_INCIDENT = """INSERT OR IGNORE INTO incidents (incident_id, source, is_unnamed, kind, topic, is_camera, reasons)
    VALUES (:incident_id, :source, :is_unnamed, :kind, :topic, :is_camera, '')"""
CHANGE_INCIDENT = {
    "open": """UPDATE incidents SET opened = :time, opened_offset = :offset, opened_arrival = :observed_at,
        opened_by = :id, reasons = :reasons, since = :since, examples = :examples WHERE incident_id = :incident_id""",
    "closed": """UPDATE incidents SET closed = :time, closed_arrival = :observed_at, closed_by = :id,
        closing_reasons = :reasons, ending = :ending WHERE incident_id = :incident_id""",
}


@dataclass
class Status:
    """Holds what the page says of the log as a whole."""

    log: str  # its folder or topic
    is_archive: bool
    commands: dict[str, str]  # that the page suggests, by name
    run: str = field(default_factory=lambda: uuid.uuid4().hex)  # a page from an earlier run has other image numbers
    is_loading: bool = True
    problem: str | None = None
    worker_problem: str | None = None
    damaged: list[str] = field(default_factory=list)  # a few of the parts that were passed over


class Index:
    """Indexes the parts of a log, which may come in any order. Hold `lock` to read it."""

    def __init__(self, detectors: dict[str, Detector]) -> None:
        self.lock, self.fleet, self._detectors = threading.RLock(), Fleet(), detectors
        self.samples: dict[str, RandomSample] = {}
        self.worker_group: str | None = None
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

    @property
    def version(self) -> int:
        """Grows whenever an image's mark changes."""
        return int(self.value("SELECT max(version) FROM changes") or 0)

    def number_of(self, image: ImageKey) -> int | None:
        found: int | None = self.value("SELECT number FROM images WHERE (id, image_sha256) = (?, ?)", image)
        return found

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

    def add_labels(self, labels: Labels) -> None:
        for table, found in (("labels", labels.marks), ("classes", labels.classes)):
            times = {at: (at - EPOCH) // timedelta(microseconds=1) for at in {one.labelled_at for one in found}}
            rows = [
                {"id": one.id, "sha": one.image_sha256, "label": one.label or one.true_class}
                | {"by": one.labelled_by, "at": times[one.labelled_at]}
                for one in found
            ]
            self._write(ADD_LABEL.format(table=table), rows)
        with self.lock:
            self.samples |= {sample.id: sample for sample in labels.samples}

    def add_images(self, rows: pa.Table, groups: list[int] | None = None) -> None:
        fields = list(fields_in(rows.schema))
        found = _as_dicts(rows.select([name for name in IMAGE_COLUMNS if name in rows.column_names]))
        values = rows.select(fields).to_pylist() if fields else [{}] * len(rows)
        for at, (row, arrival) in enumerate(zip(found, arrivals_of(rows).tolist(), strict=True)):
            details = {name: as_text(value) for name, value in values[at].items()}
            details |= {name: _text(value) for name, value in row["headers"] or () if name != SENT_FILE}
            row |= {"arrival": arrival, "alike": groups and groups[at], "address": row.get("address")}
            row["image_index"] = row.get("image_index") or 0
            row["details"] = " · ".join(f"{name}: {value}" for name, value in details.items() if value)
            row["file"] = (file_named_by(row) or "").encode(errors="surrogateescape")
        self._write(ADD_IMAGE, found)
        thumbnails = [
            row | {"role": "alert", "picture": row["thumbnail"]} for row in found if content_of(row.get("thumbnail"))
        ]
        self._write(f"INSERT OR IGNORE {PICTURE}", [row | {"observed_at": 0} for row in thumbnails])

    def add_set(self, rows: pa.Table) -> int:
        """Remembers some images in their order, and returns the set's name."""
        with self.lock:
            self.add_images(rows)
            name = int(self.value("SELECT max(name) FROM sets") or 0) + 1
            members = [
                one | {"name": name, "rank": rank} for rank, one in enumerate(rows.select(ImageKey._fields).to_pylist())
            ]
            statement = "SELECT :name, number, :rank FROM images WHERE (id, image_sha256) = (:id, :image_sha256)"
            self._write(f"INSERT OR IGNORE INTO sets {statement}", members)
        return name

    def _add_features(self, rows: pa.Table) -> None:
        with self.lock:
            self.fleet.add(rows)
        if "group" in rows.column_names:
            self.worker_group = rows["group"][-1].as_py()
        for (model_id,), alerts in grouped(rows.filter(integers(rows, "is_ood") > 0), ["model_id"]):
            self.add_images(alerts, self._grouper.groups_of(alerts, model_id))

    def _add_incidents(self, rows: pa.Table) -> None:
        onsets = integers(rows, "since").tolist() if "since" in rows.column_names else [-1] * len(rows)
        messages = rows.select(["source", "reasons"]).to_pylist()
        with self.lock:
            for row, message, since in zip(_as_dicts(rows), messages, onsets, strict=True):
                if row["kind"] != "accepted" and row["state"] in CHANGE_INCIDENT:  # "accepted" only records a request
                    self.fleet.code_of(row["source"])
                    row |= {"is_unnamed": message["source"] is None, "is_camera": self._is_adaptive(row["model_id"])}
                    row |= {"since": since if since >= 0 else None, "examples": "\n".join(row.get("examples") or ())}
                    self._write(ADD_INCIDENT, [row])
                    self._write(CHANGE_INCIDENT[row["state"]], [row | {"ending": ending_of(message)}])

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
    """Converts rows to dictionaries, with the times, the source and the reasons in the form that SQLite holds."""
    rows: list[dict[str, Any]] = table.drop_columns("timestamp").to_pylist()
    for row, time in zip(rows, integers(table, "timestamp").tolist(), strict=True):
        reasons = "\n".join(reason["text"] or "" for reason in row.get("reasons") or ())
        row |= {"time": time, "source": row["source"] or "", "reasons": reasons}
        row["observed_at"] = row.get("observed_at") or 0
    return rows

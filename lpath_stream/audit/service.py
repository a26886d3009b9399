"""Reads, verifies and learns from a log: an archive at `log_dir`, or the topics of a `topic`.

The keywords are the flags of the commands of these names.
"""

from collections.abc import Callable, Iterator
from pathlib import Path
from types import SimpleNamespace
from typing import Any, Unpack

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from lpath_stream.audit.recalibration import recalibrated
from lpath_stream.audit.replay.comparison import comparer_for
from lpath_stream.audit.replay.findings import Findings
from lpath_stream.audit.replay.live_topic import LiveTopic
from lpath_stream.audit.replay.proof import ProofWriter
from lpath_stream.audit.replay.verdict_check import json_safe
from lpath_stream.audit.replay.verification import detectors_of, verify
from lpath_stream.common.durable import check_file_destination
from lpath_stream.errors import UsageError, did_you_mean
from lpath_stream.log.columns import integers
from lpath_stream.log.fields import fields_in, joined
from lpath_stream.log.labels import Label
from lpath_stream.log.messages import time_text
from lpath_stream.log.reader import open_log
from lpath_stream.log.reader.archive import ArchiveLog
from lpath_stream.log.reader.protocol import Part, selected_rows
from lpath_stream.log.reader.selection import Selection
from lpath_stream.log.schema import BULKY_COLUMNS, DEAD_LETTERS, EVIDENCE, FEATURES, SCHEMAS, DataSet
from lpath_stream.log.signing import PublicKey, load_public_key
from lpath_stream.model.bundle import Bundle
from lpath_stream.model.monitor import AnyBundle, as_bundle, load_bundles
from lpath_stream.settings.commands import LOG, LOG_PLACE, RECALIBRATE, REPLAY, REPORT
from lpath_stream.settings.keywords import (
    LogKeywords,
    LogPlaceKeywords,
    Place,
    RecalibrateKeywords,
    ReplayKeywords,
    ReportKeywords,
)
from lpath_stream.settings.options import with_defaults
from lpath_stream.settings.parsers import Choice, place

LISTED = ("id", "key", "source", "model_id", "score", "p_value", "is_ood", "cause", "reasons")
PRINTED = {
    FEATURES: (*LISTED, "false_alarm_rate", "image_sha256", "headers", "address"),
    DEAD_LETTERS: ("id", "key", "source", "model_id", "error", "message", "headers", "address", "fields"),
}


def read_log(log_dir: Place | None = None, data_set: DataSet = FEATURES, **keywords: Unpack[LogKeywords]) -> pa.Table:
    """Returns the feature rows, "dead-letters", "incidents" or "evidence" as one table. It takes `replay`'s filters."""
    settings = with_defaults("read_log", LOG, keywords)
    if data_set not in SCHEMAS:
        raise UsageError(f"The data set must be {Choice(SCHEMAS)}, not {data_set!r}.")
    reader, selection = open_log(log_dir, settings), Selection.of_settings(settings)
    entries = reader.read_evidence() if data_set == EVIDENCE else reader.read()
    rows = joined(list(selected_rows(entries, data_set, selection)) or [SCHEMAS[data_set].empty_table()])
    known = fields_in(rows.schema)
    for name in (condition.name for condition in selection.where if data_set == FEATURES):
        if name not in known:
            raise UsageError(
                f"The log has no field {name!r}.{did_you_mean(name, known)} The worker's --field adds one."
            )
    return rows


def read_labels(log_dir: Place | None = None, **keywords: Unpack[LogPlaceKeywords]) -> list[Label]:
    """Returns each image's current label and true class. Labels that were taken back are left out."""
    reader = open_log(log_dir, with_defaults("read_labels", LOG_PLACE, keywords))
    return reader.read_labels().current()


def replay(
    bundle: AnyBundle,
    log_dir: Place | None = None,
    on_alert: Callable[[dict[str, Any]], None] | None = None,
    on_row: Callable[[dict[str, Any]], None] | None = None,
    **keywords: Unpack[ReplayKeywords],
) -> Findings:
    """Checks each verdict and incident, and that each record is logged once. `bundle` may be a folder of bundles.

    `on_row` gets each selected row and dead letter. With both `log_dir` and `topic`, the two are compared.
    """

    def listen(part: Part, alerts: NDArray[np.bool_] | None) -> None:
        if comparer:
            comparer.take(part)
        if proof:
            proof.take(part)
        if on_alert and alerts is not None:
            for record in _listed(part.rows.filter(alerts), LISTED):
                on_alert(record)
        if on_row and part.data_set in PRINTED:
            for record in _listed(part.rows, PRINTED[part.data_set]):
                on_row(record)

    settings = with_defaults("replay", REPLAY, keywords)
    keys, selection = _keys(settings), Selection.of_settings(settings)
    reader, bundles = ArchiveLog(place(log_dir)) if log_dir else open_log(None, settings), load_bundles(bundle)
    comparer, proof, log = None, ProofWriter(selection) if settings.proof else None, reader.read()
    if proof:
        check_file_destination(settings.proof)
    if settings.compare is not None:
        marks = {label.image: label.label for label in reader.read_labels().marks}
        comparer = comparer_for(settings.compare, bundles, marks, selection)
    live = LiveTopic(open_log(None, settings).read(), selection) if log_dir and settings.topic else None
    follower = comparer.follow if comparer else lambda stream, records: None
    rate, detectors = settings.false_alarm_rate, detectors_of(bundles)
    found = verify(detectors, live.watching(log) if live else log, rate, selection, listen, keys, follower)
    if live:
        live.report(found)
    if comparer and not comparer.result.rows:
        raise UsageError(
            "There is no image to compare. Give --compare a bundle whose network scored these rows, or else the log of "
            "a canary that read the same input topic."
        )
    found.comparison = comparer.result if comparer else None
    if proof:
        proof.write(reader, settings.proof)
    return found


def _listed(rows: pa.Table, names: tuple[str, ...]) -> Iterator[dict[str, Any]]:
    names = (*names, *(fields_in(rows.schema) if "score" in names else ()))
    listed = rows.select([name for name in names if name in rows.column_names]).to_pylist()
    for row, time in zip(listed, integers(rows, "timestamp").tolist(), strict=True):
        row |= {name: dict(row[name] or ()) for name in ("headers", "fields") if name in row}
        yield {name: json_safe(row.get(name)) for name in names} | {"timestamp": time_text(time if time >= 0 else None)}


def recalibrate(bundle: AnyBundle, log_dir: Place | None = None, **keywords: Unpack[RecalibrateKeywords]) -> Bundle:
    """Returns a new bundle, for which this stretch of the log is normal. `save` it, or run it with `Monitor`."""
    settings = with_defaults("recalibrate", RECALIBRATE, keywords)
    parent, reader = as_bundle(bundle), open_log(log_dir, settings)
    real = {label.image_sha256 for label in reader.read_labels().marks if label.label == "real"}
    log = reader.read(BULKY_COLUMNS)
    return recalibrated(
        parent, log, Selection.of_settings(settings), real, settings.false_alarm_rate, settings.per_source
    )


def report(
    bundle: AnyBundle, log_dir: Place | None = None, *, out: Place, **keywords: Unpack[ReportKeywords]
) -> Findings:
    """Replays a log, and writes one HTML page about it."""
    from lpath_stream.audit.report.page import write_report  # matplotlib is slow to import

    settings = with_defaults("report", REPORT, keywords)
    check_file_destination(Path(out))
    bundles, reader = load_bundles(bundle), open_log(log_dir, settings)
    return write_report(bundles, reader, Selection.of_settings(settings), _keys(settings), Path(out))


def _keys(settings: SimpleNamespace) -> list[PublicKey]:
    return [load_public_key(path) for path in settings.public_key or ()]

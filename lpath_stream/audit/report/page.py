"""Replays a log, and writes its report."""

import base64
from pathlib import Path
from typing import Any

import jinja2
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from lpath_stream import __version__
from lpath_stream.audit.accuracy import Accuracy, accuracy_of
from lpath_stream.audit.endings import ending_of
from lpath_stream.audit.new_groups import NewGroup, what_is_new
from lpath_stream.audit.pool import Pool
from lpath_stream.audit.replay.findings import Findings
from lpath_stream.audit.replay.verification import detectors_of, verify
from lpath_stream.audit.report.charts import draw_charts
from lpath_stream.audit.report.digest import OTHER_SOURCES, Digest
from lpath_stream.audit.report.pictures import add_pictures, pictured_ids
from lpath_stream.common.wording import count, percent, plain
from lpath_stream.inputs.previews import content_of, points_at_a_part
from lpath_stream.log.columns import integers
from lpath_stream.log.labels import ImageKey
from lpath_stream.log.messages import time_text, to_milliseconds
from lpath_stream.log.reader.protocol import LogReader
from lpath_stream.log.reader.selection import Selection
from lpath_stream.log.signing import PublicKey
from lpath_stream.model.bundle import Bundle

SHOWN_CHARACTERS, GROUP_EXAMPLES, LEAST_SHARE_IN_AN_INCIDENT = 160, 8, 0.2


def write_report(
    bundles: list[Bundle], reader: LogReader, selection: Selection, keys: list[PublicKey], out: Path
) -> Findings:
    detectors = detectors_of(bundles)
    pictured = pictured_ids(reader.read_evidence(unneeded=("picture", "heat_map")))
    digest = Digest(detectors, selection, pictured)
    found = verify(detectors, reader.read(), selection=selection, listener=digest.take, keys=keys)
    digest.finish()
    incidents = sorted(map(_incident, digest.incidents.values()), key=lambda one: (bool(one["closed"]), -one["time"]))
    news = what_is_new(pool := digest.pool.finish(), bundles)
    groups = [_group(number, group, pool, pictured, incidents) for number, group in enumerate(news.groups, 1)]
    shown = [*digest.worst, *(image for group in groups for image in group["examples"])]
    add_pictures(reader.read_evidence(), shown, incidents, digest.incident_spans)
    pages = jinja2.Environment(
        loader=jinja2.PackageLoader(__package__, "."), autoescape=True, undefined=jinja2.StrictUndefined
    )
    pages.filters |= {"text": _text, "time": _time, "percent": percent, "counted": count, "number": "{:,}".format}
    pages.tests |= {"preview": content_of, "pointing": points_at_a_part}
    page = pages.get_template("page.html.jinja").render(
        found=found,
        summary=str(found).splitlines(),
        digest=digest,
        charts=draw_charts(digest),
        incidents=incidents,
        groups=groups,
        groups_note=news.note,
        can_have_groups=any(bundle.scorer.embedding_length for bundle in bundles),
        accuracies=_accuracies(reader, selection),
        predictions=digest.predictions.table(),
        sources=sorted(digest.sources.items(), key=lambda entry: -entry[1]["alerts"] / max(entry[1]["images"], 1)),
        other_sources=OTHER_SOURCES,
        filters={name: value for name, value in vars(selection).items() if value and name not in ("where", "header")},
        conditions=[" ".join(condition) for condition in (*selection.where, *selection.header)],
        version=__version__,
    )
    out.write_text(page, encoding="utf-8")
    return found


def _incident(messages: dict[str, dict[str, Any]]) -> dict[str, Any]:
    """Merges an incident's opening and closing messages, either of which may lie outside the log."""
    return (messages.get("open") or next(iter(messages.values()))) | {
        "opened": messages.get("open"),
        "closed": messages.get("closed"),
        "ending": "closed" in messages and ending_of(messages["closed"]),
        "before": [],
        "groups": [],
    }


def _group(
    number: int, group: NewGroup, pool: Pool, pictured: pa.Array, incidents: list[dict[str, Any]]
) -> dict[str, Any]:
    """Chooses a group's examples, and adds it to each `drift` incident during which a good part of it came."""
    own = pool.take(group.members)
    has_picture = pc.is_in(own.rows["id"], pictured).to_numpy(zero_copy_only=False)
    examples = own.rows.select(ImageKey._fields).take(np.argsort(~has_picture, kind="stable")[:GROUP_EXAMPLES])
    found, times = vars(group) | {"number": number, "examples": examples.to_pylist()}, integers(own.rows, "timestamp")
    for incident in (one for one in incidents if one["kind"] == "drift" and one["opened"]):
        began = to_milliseconds(incident["since"]) if incident.get("since") else incident["time"]
        is_within = (times >= began) & (times <= (incident["closed"]["time"] if incident["closed"] else np.inf))
        is_within &= incident["source"] is None or np.array(own.values("source"), object) == incident["source"]
        if is_within.mean() >= LEAST_SHARE_IN_AN_INCIDENT:
            incident["groups"].append(found)
    return found


def _accuracies(reader: LogReader, selection: Selection) -> list[Accuracy]:
    """Returns those of the samples whose period overlaps the report's, and that are of a source in it, or of all."""
    labels, period = reader.read_labels(), Selection(selection.since, selection.until)
    classes = labels.true_classes
    return [
        accuracy_of(sample, classes)
        for sample in sorted(labels.samples, key=lambda sample: sample.last)
        if period.may_lie_between(np.array([sample.first]), np.array([sample.last]))[0]
        and (not selection.source or sample.source is None or sample.source in selection.source)
    ]


def _text(value: object) -> str:
    if isinstance(value, bytes):
        try:
            value = value.decode()
        except UnicodeDecodeError:
            value = f"base64:{base64.b64encode(bytes(value)).decode()}"  # type: ignore[arg-type]
    text = "-" if value is None else plain(value)
    return text if len(text) <= SHOWN_CHARACTERS else f"{text[:SHOWN_CHARACTERS]}…"


def _time(milliseconds: int) -> str:
    return (time_text(milliseconds) or "")[:19].replace("T", " ") if milliseconds >= 0 else "no time"

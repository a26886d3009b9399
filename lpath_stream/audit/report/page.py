"""Replays a log, and writes its report."""

import base64
from pathlib import Path
from typing import Any

import jinja2

from lpath_stream import __version__
from lpath_stream.audit.replay.findings import Findings
from lpath_stream.audit.replay.verification import verify
from lpath_stream.audit.report.charts import draw_charts
from lpath_stream.audit.report.digest import OTHER_SOURCES, Digest
from lpath_stream.audit.report.pictures import add_pictures, pictured_ids
from lpath_stream.common.wording import count, percent, plain
from lpath_stream.inputs.previews import content_of
from lpath_stream.log.messages import time_text
from lpath_stream.log.reader.protocol import LogReader
from lpath_stream.log.reader.selection import Selection
from lpath_stream.log.signing import PublicKey
from lpath_stream.stream.detectors.protocol import Detector

SHOWN_CHARACTERS = 160


def write_report(
    detectors: dict[str, Detector], reader: LogReader, selection: Selection, keys: list[PublicKey], out: Path
) -> Findings:
    digest = Digest(detectors, selection, pictured_ids(reader.read_evidence(unneeded=("picture", "heat_map"))))
    found = verify(detectors, reader.read(), selection=selection, listener=digest.take, keys=keys)
    digest.finish()
    incidents = sorted(map(_incident, digest.incidents.values()), key=lambda one: (bool(one["closed"]), -one["time"]))
    add_pictures(reader.read_evidence(), digest.worst, incidents, digest.incident_spans)
    pages = jinja2.Environment(
        loader=jinja2.PackageLoader(__package__, "."), autoescape=True, undefined=jinja2.StrictUndefined
    )
    pages.filters |= {"text": _text, "time": _time, "percent": percent, "counted": count, "number": "{:,}".format}
    pages.tests["preview"] = content_of
    page = pages.get_template("page.html.jinja").render(
        found=found,
        summary=str(found).splitlines(),
        digest=digest,
        charts=draw_charts(digest),
        incidents=incidents,
        predictions=digest.predictions.table(),
        sources=sorted(digest.sources.items(), key=lambda entry: -entry[1]["alerts"] / max(entry[1]["images"], 1)),
        other_sources=OTHER_SOURCES,
        filters={name: value for name, value in vars(selection).items() if value and name != "where"},
        conditions=[" ".join(condition) for condition in selection.where],
        version=__version__,
    )
    out.write_text(page, encoding="utf-8")
    return found


def _incident(messages: dict[str, dict[str, Any]]) -> dict[str, Any]:
    """Merges an incident's opening and closing messages, either of which may lie outside the log."""
    return (messages.get("open") or next(iter(messages.values()))) | {
        "opened": messages.get("open"),
        "closed": messages.get("closed"),
        "before": [],
    }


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

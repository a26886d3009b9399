"""The page's queries about the fleet and its incidents."""

from typing import Any

from lpath_stream.common.machine import now_ms
from lpath_stream.review.fleet import Circumstances
from lpath_stream.review.index import Index, Status
from lpath_stream.review.pictures import latest_picture, picture_of, pictures_before

WHAT_HAPPENED = {
    "moved": "has moved",
    "obstructed": "is covered or dirty",
    "blurred": "is blurred",
    "colour": "has the wrong colours",
    "exposure": "is too dark or too bright",
    "frozen": "is frozen",
    "silent": "has gone silent",
    "dead_letters": "sends records that can't be scored",
    "drift": "sends images unlike the normal ones",
    "unwatched": "is not watched as it should be",
    "mixed_bundles": "is only partly watched",
}
NEVER_ACCEPTED = ("dead_letters", "mixed_bundles", "drift")
FRESH_MS, FRESH_IN_AN_ARCHIVE_MS = 60_000, 180_000  # `archive --follow` writes once a minute
SWITCHED_OFF = """SELECT source, max(max(closed_arrival), 0) AS arrival, max(closed) AS time FROM incidents
    WHERE kind = 'silent' AND ending = 'accepted' GROUP BY source"""


def fleet(index: Index, status: Status, search: str, most: int) -> dict[str, Any]:
    with index.lock:
        circumstances = Circumstances(
            in_incident={row["source"] for row in index.rows("SELECT source FROM incidents WHERE closed IS NULL")},
            switched_off={row["source"]: row["arrival"] or row["time"] for row in index.rows(SWITCHED_OFF)},
            now=now_ms(),
            fresh_ms=FRESH_IN_AN_ARCHIVE_MS if status.is_archive else FRESH_MS,
            is_current=not (status.is_loading or status.problem or status.worker_problem),
        )
        found = index.fleet.worst_first(circumstances, search, most)
    for source in found["sources"]:
        source["incidents"] = open_incidents(index, source["source"])
        source["picture"] = latest_picture(index, source["source"])
    return found


def open_incidents(index: Index, source: str) -> list[dict[str, Any]]:
    query = "SELECT * FROM incidents WHERE source = ? AND closed IS NULL ORDER BY opened"
    return [_described(row) for row in index.rows(query, [source])]


def incidents(index: Index, source: str | None, most: int) -> dict[str, Any]:
    """Lists the open incidents first, and then the newest closed ones."""
    chosen = "FROM incidents WHERE ifnull(source = ?, 1)"
    rows = index.rows(
        f"SELECT * {chosen} ORDER BY closed IS NOT NULL, ifnull(opened, closed) DESC LIMIT ?", [source, most]
    )
    pictured = [_described(row) | {"picture": picture_of(index, row["opened_by"], row["source"])} for row in rows]
    return {"incidents": pictured, "matching": index.value(f"SELECT count(*) {chosen}", [source])}


def incident(index: Index, incident_id: str) -> dict[str, Any] | None:
    for row in index.rows("SELECT * FROM incidents WHERE incident_id = ?", [incident_id]):
        source, closed = row["source"], row["closed"]
        opened = closed if row["opened"] is None else row["opened"]
        with index.lock:
            timeline = index.fleet.timeline(source, opened, closed)
        examples = [picture_of(index, name, source) for name in (row["examples"] or "").splitlines()]
        return _described(row) | {
            "before": [] if row["opened"] is None else pictures_before(index, row),
            "at_opening": picture_of(index, row["opened_by"], source),
            "at_end": latest_picture(index, source) if closed is None else picture_of(index, row["closed_by"], source),
            "examples": [example for example in examples if example],
            "open_incidents": open_incidents(index, source),
            "timeline": timeline,
        }
    return None


def _described(row: dict[str, Any]) -> dict[str, Any]:
    reasons, closing = row["reasons"].splitlines(), (row["closing_reasons"] or "").splitlines()
    what = WHAT_HAPPENED.get(row["kind"], f"has an incident of the kind {row['kind']}")
    subject = row["source"] or "The stream"
    if row["kind"] in ("drift", "confidence") and reasons:  # its first reason says what happened
        sentence = f"{subject}: {reasons[0]}."
    else:
        sentence = f"{subject} {what}" + (f": {reasons[0]}." if reasons else ".")
    takes_accept = row["kind"] == "confidence" or (bool(row["is_camera"]) and row["kind"] not in NEVER_ACCEPTED)
    return row | {
        "sentence": sentence,
        "reasons": reasons,
        "closing_reasons": [] if closing == reasons else closing,
        "takes_accept": takes_accept,
    }

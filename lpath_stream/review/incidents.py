"""The page's queries about the fleet and its incidents."""

from typing import Any

from lpath_stream.review.index import Index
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


def fleet(index: Index, search: str, most: int) -> dict[str, Any]:
    with index.lock:
        in_incident = {
            row["source"] for row in index.rows("SELECT DISTINCT source FROM incidents WHERE closed IS NULL")
        }
        found = index.fleet.worst_first(in_incident, search, most)
    for source in found["sources"]:
        query = "SELECT * FROM incidents WHERE source = ? AND closed IS NULL ORDER BY opened"
        source["incidents"] = [_described(row) for row in index.rows(query, [source["source"]])]
        source["picture"] = latest_picture(index, source["source"])
    return found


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
        return _described(row) | {
            "before": [] if row["opened"] is None else pictures_before(index, source, opened, row["opened_offset"]),
            "at_opening": picture_of(index, row["opened_by"], source),
            "at_end": latest_picture(index, source) if closed is None else picture_of(index, row["closed_by"], source),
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
    return row | {"sentence": sentence, "reasons": reasons, "closing_reasons": [] if closing == reasons else closing}

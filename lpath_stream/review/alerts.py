"""The page's queries about alerts."""

import math
from collections import Counter, defaultdict
from dataclasses import asdict, dataclass, replace
from typing import Any

from lpath_stream.review.index import Index
from lpath_stream.review.pictures import normal_pictures

EXAMPLES = 4
LABELS = ("unmarked", "fine", "real")
CARD = "number, source, time, label, picture"
CONDITIONS = {
    "number": "number = :number",
    "group": "alike = :group",
    "source": "source = :source",
    "since": "time >= :since",
    "until": "time < :until",
    "reason": "instr(lower(reasons), lower(:reason))",
    "label": "ifnull(label, 'unmarked') = :label",
    "up_to": "+number <= :up_to",  # the plus keeps SQLite on the better index
}


@dataclass(frozen=True)
class Filter:
    """Selects alerts. `up_to` is the newest alert that the page had shown, so that no later one is labelled unseen."""

    number: int | None = None
    group: int | None = None
    source: str | None = None
    since: int | None = None
    until: int | None = None
    reason: str | None = None
    label: str | None = None
    up_to: int | None = None

    def select(self, index: Index, columns: str, rest: str = "") -> list[dict[str, Any]]:
        given = {name: value for name, value in asdict(self).items() if value is not None}
        where = " AND ".join(CONDITIONS[name] for name in given) or "1"
        return index.rows(f"SELECT {columns} FROM alerts WHERE {where} {rest}", given)


def newest_alert(index: Index) -> int:
    return int(index.value("SELECT max(number) FROM alerts") or 0)


def groups(index: Index, chosen: Filter, most: int) -> dict[str, Any]:
    """Lists the groups of alerts, starting with those that have the most unlabelled ones."""
    columns = "alike, label, count(*) AS count, min(time) AS first, max(time) AS last"
    found: dict[int, dict[str, Any]] = defaultdict(lambda: dict.fromkeys(LABELS, 0) | {"first": math.inf, "last": -1})
    for row in chosen.select(index, columns, "GROUP BY alike, label"):
        group = found[row["alike"]]
        group |= {"group": row["alike"], row["label"] or "unmarked": row["count"]}
        group |= {"first": min(group["first"], row["first"]), "last": max(group["last"], row["last"])}
    ordered = sorted(found.values(), key=lambda group: (-group["unmarked"], -group["last"]))
    totals = {label: sum(group[label] for group in ordered) for label in LABELS}
    shown = [group | _summary(index, replace(chosen, group=group["group"])) for group in ordered[:most]]
    return {"groups": shown, "matching": len(ordered), "totals": totals}


def members(index: Index, chosen: Filter, most: int) -> dict[str, Any]:
    """Lists the selected alerts, newest first, with those that have a picture before those that don't."""
    alerts = chosen.select(index, CARD, f"AND picture IS NOT NULL ORDER BY time DESC LIMIT {most:d}")
    if len(alerts) < most:
        alerts += chosen.select(index, CARD, f"AND picture IS NULL ORDER BY time DESC LIMIT {most - len(alerts):d}")
    return {"alerts": alerts, "group": next(iter(groups(index, chosen, 1)["groups"]), None)}


def alert(index: Index, number: int) -> dict[str, Any] | None:
    query = """SELECT alerts.number, alerts.id, alerts.source, alerts.time, key, alerts.p_value, reasons, origin, alike,
            alerts.label, alerts.picture, heat_map IS NOT NULL AS has_heat_map, labelled_by, labelled_at / 1000 AS at
        FROM alerts LEFT JOIN pictures ON pictures.number = alerts.picture
            LEFT JOIN labels ON (labels.id, labels.image_sha256) = (alerts.id, alerts.image_sha256)
        WHERE alerts.number = ?"""
    for row in index.rows(query, [number]):
        return row | {
            "reasons": row["reasons"].splitlines(),
            "normal": normal_pictures(index, row["source"], row["time"]),
        }
    return None


def _summary(index: Index, group: Filter) -> dict[str, Any]:
    """Returns a group's commonest reasons and sources, and example pictures from all through it."""
    reasons, sources = Counter[str](), Counter[str]()
    for row in group.select(index, "reasons, source", "LIMIT 200"):
        reasons.update(row["reasons"].splitlines())
        sources[row["source"]] += 1
    pictures = [row["picture"] for row in group.select(index, "picture", "AND picture IS NOT NULL LIMIT 2000")]
    shown_reasons = [
        text for rank, (text, count) in enumerate(reasons.most_common(2)) if rank == 0 or count > sources.total() / 2
    ]
    return {
        "reasons": shown_reasons,
        "sources": [source for source, _ in sources.most_common(3)],
        "pictures": pictures[:: max(1, len(pictures) // EXAMPLES)][:EXAMPLES],
    }

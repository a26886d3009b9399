"""The page's queries about alerts, and about the other images that it shows."""

import math
from collections import Counter, defaultdict
from dataclasses import asdict, dataclass, replace
from typing import Any

from lpath_stream.inputs.previews import points_at_a_part
from lpath_stream.review.index import Index
from lpath_stream.review.pictures import normal_pictures

EXAMPLES = 4
LABELS = ("unmarked", "fine", "real")
CARD = "number, id, source, time, label, picture, is_ood"
LABEL_AT = """ifnull((SELECT earlier FROM changes WHERE image = number AND version > {} ORDER BY version LIMIT 1),
    ifnull(label, 'unmarked'))"""
CONDITIONS = {
    "number": "number = :number",
    "id": "id = :id",
    "group": "alike = :group",
    "set": "number IN (SELECT image FROM sets WHERE name = :set)",
    "source": "source = :source",
    "since": "time >= :since",
    "until": "time < :until",
    "reason": "instr(lower(reasons), lower(:reason))",
    "label": f"{LABEL_AT.format(':as_of')} = :label",
    "unmarked_at": f"{LABEL_AT.format(':unmarked_at')} = 'unmarked'",
    "up_to": "+number <= :up_to",  # the plus keeps SQLite on the better index
}


@dataclass(frozen=True)
class Filter:
    """Selects images. With `up_to` and `as_of` it selects the same ones whatever arrives or is marked afterwards."""

    number: int | None = None
    id: str | None = None
    group: int | None = None
    set: int | None = None
    source: str | None = None
    since: int | None = None
    until: int | None = None
    reason: str | None = None
    label: str | None = None
    unmarked_at: int | None = None  # only those that had no mark at this version of the index
    up_to: int | None = None  # the newest alert that the page has shown
    as_of: int | None = None  # the version at which `label` must have held

    def select(self, index: Index, columns: str, rest: str = "") -> list[dict[str, Any]]:
        given = {name: value for name, value in asdict(self).items() if value is not None}
        conditions = [condition for name, condition in CONDITIONS.items() if name in given]
        if not given.keys() & {"number", "id", "set"}:
            conditions.append("alike IS NOT NULL")
        return index.rows(f"SELECT {columns} FROM images WHERE {' AND '.join(conditions)} {rest}", asdict(self) | given)


def newest_alert(index: Index) -> int:
    return int(index.value("SELECT number FROM images WHERE +alike IS NOT NULL ORDER BY number DESC LIMIT 1") or 0)


def groups(index: Index, chosen: Filter, most: int) -> dict[str, Any]:
    """Lists the groups of alerts. Those that had the most unmarked ones come first, so marking never moves one."""
    with index.lock:
        found = _counts(index, chosen, "alike")
        ordered = sorted(found.values(), key=lambda group: (-group["at_first"], -group["last"]))
        shown = [group | _summary(index, replace(chosen, group=group["group"])) for group in ordered[:most]]
        totals = {name: sum(group[name] for group in ordered) for name in (*LABELS, "size")}
        return {"items": shown, "matching": len(ordered), "totals": totals, "version": index.version}


def members(index: Index, chosen: Filter, most: int) -> dict[str, Any]:
    """Lists a set in its order, and alerts by arrival. Those that have a picture come before those that don't."""
    order = (
        "arrival DESC, number DESC"
        if chosen.set is None
        else "(SELECT rank FROM sets WHERE (name, image) = (:set, number))"
    )
    with index.lock:
        shown = replace(chosen, unmarked_at=None).select(
            index, CARD, f"ORDER BY picture IS NULL, {order} LIMIT {most:d}"
        )
        group = next((one | _summary(index, chosen) for one in _counts(index, chosen, "0").values()), None)
        return {"items": shown, "matching": group["size"] if group else 0, "group": group, "version": index.version}


def image(index: Index, number: int) -> dict[str, Any] | None:
    query = """SELECT images.number, images.id, images.image_sha256 AS sha, images.source, images.time,
            images.p_value, is_ood, reasons, file, address, details, images.label, images.picture, heat_map,
            labels.labelled_by, labels.labelled_at / 1000 AS at, classes.label AS true_class
        FROM images LEFT JOIN pictures ON pictures.number = images.picture
            LEFT JOIN labels ON (labels.id, labels.image_sha256) = (images.id, images.image_sha256)
            LEFT JOIN classes ON (classes.id, classes.image_sha256) = (images.id, images.image_sha256)
        WHERE images.number = ?"""
    for row in index.rows(query, [number]):
        return row | {
            "heat_map": row["heat_map"] and ("part" if points_at_a_part(row["heat_map"]) else "whole"),
            "file": row["file"].decode(errors="backslashreplace"),
            "reasons": row["reasons"].splitlines(),
            "normal": normal_pictures(index, row["source"], row["time"]),
        }
    return None


def _counts(index: Index, chosen: Filter, by: str) -> dict[int, dict[str, Any]]:
    """Counts each group's labels. `rest` is how many were unmarked at `unmarked_at`, and `at_first` at `as_of`."""
    rest, at_first = (f"sum({LABEL_AT.format(at)} = 'unmarked')" for at in (int(chosen.unmarked_at or 0), ":as_of"))
    columns = f"{by} AS name, label, count(*) AS size, {rest} AS rest, {at_first} AS at_first, min(time), max(time)"
    empty = dict.fromkeys((*LABELS, "size", "rest", "at_first"), 0) | {"first": math.inf, "last": -1}
    found: dict[int, dict[str, Any]] = defaultdict(empty.copy)
    for row in replace(chosen, unmarked_at=None).select(index, columns, "GROUP BY 1, 2"):
        group = found[row["name"]]
        group |= {"group": row["name"], row["label"] or "unmarked": row["size"]}
        group |= {name: group[name] + row[name] for name in ("size", "rest", "at_first")}
        group |= {"first": min(group["first"], row["min(time)"]), "last": max(group["last"], row["max(time)"])}
    return found


def _summary(index: Index, group: Filter) -> dict[str, Any]:
    """Returns a group's commonest reasons and sources, and example pictures from all through it."""
    reasons, sources, group = Counter[str](), Counter[str](), replace(group, unmarked_at=None)
    for row in group.select(index, "reasons, source", "ORDER BY number LIMIT 200"):
        reasons.update(row["reasons"].splitlines())
        sources[row["source"]] += 1
    examples = group.select(index, "number, picture", "AND picture IS NOT NULL ORDER BY picture LIMIT 2000")
    examples = examples or group.select(index, "number, picture", f"ORDER BY number LIMIT {EXAMPLES}")
    shown_reasons = [
        text for rank, (text, count) in enumerate(reasons.most_common(2)) if rank == 0 or count > sources.total() / 2
    ]
    return {
        "reasons": shown_reasons,
        "sources": [source for source, _ in sources.most_common(3)],
        "examples": examples[:: max(1, len(examples) // EXAMPLES)][:EXAMPLES],
    }

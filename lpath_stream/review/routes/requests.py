"""Reads what a request asks for, and refuses what it doesn't know, which would otherwise select everything."""

from collections.abc import Collection, Mapping
from dataclasses import fields
from datetime import datetime, timedelta
from typing import Any

from flask import abort, request

from lpath_stream.log.messages import EPOCH
from lpath_stream.log.reader.selection import Selection
from lpath_stream.review.alerts import LABELS, Filter

PAGE_SIZE, MOST_SHOWN = 48, 2000
TEXT_FILTERS = ("id", "source", "reason", "label")
LAST_TIME = 250_000_000_000_000  # in ms: within the years that Python has


def most_shown() -> int:
    return min(max(request.args.get("most", PAGE_SIZE, int), 1), MOST_SHOWN)


def arguments(*others: str) -> dict[str, str]:
    return {name: value for name, value in request.args.items() if name not in ("token", "most", *others)}


def filter_of(given: object) -> Filter:
    values = _checked(given, [one.name for one in fields(Filter)])
    if values.get("label", LABELS[0]) not in LABELS:
        abort(400, f"The label {values['label']!r} is unknown. Choose one of {', '.join(LABELS)}.")
    return Filter(**values)


def selection_of(given: object) -> Selection:
    values = _checked(given, ("source", "since", "until"))
    if values.get("since", 0) >= values.get("until", LAST_TIME):
        abort(400, "Until must not be earlier than From.")
    source = [values["source"]] if "source" in values else None
    return Selection(_moment(values.get("since")), _moment(values.get("until")), source=source)


def whole_number(value: Any, what: str) -> int:
    try:
        return max(-(2**62), min(int(value), 2**62))
    except (ValueError, TypeError, OverflowError):
        abort(400, f"The {what} must be a whole number, not {value!r}.")


def _checked(given: object, known: Collection[str]) -> dict[str, Any]:
    if not isinstance(given, Mapping):
        abort(400, "Give the filters.")
    if unknown := sorted(set(given) - set(known)):
        abort(400, f"The filter {unknown[0]!r} is unknown. Take it out of the address.")
    return {
        name: str(value) if name in TEXT_FILTERS else whole_number(value, f"filter {name}")
        for name, value in given.items()
        if value is not None
    }


def _moment(time: int | None) -> datetime | None:
    return None if time is None else EPOCH + timedelta(milliseconds=min(max(time, 0), LAST_TIME))

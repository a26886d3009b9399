"""The kinds of value that a setting takes. Each parser's ValueError says what was expected."""

import math
import os
import re
import sys
from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from pathlib import Path
from typing import Any, NamedTuple
from urllib.parse import urlsplit


@dataclass(frozen=True)
class Choice:
    choices: Iterable[Any]

    def __call__(self, value: Any) -> Any:
        for choice in self.choices:
            if str(choice).lower() == str(value).lower() or (isinstance(value, float) and value == choice):
                return choice
        raise ValueError(str(self))

    def __str__(self) -> str:
        *others, last = map(str, self.choices)
        return f"{', '.join(others)} or {last}"


@dataclass(frozen=True)
class Number:
    kind: Callable[[str], float]
    least: float
    most: float = sys.float_info.max
    words: str = ""  # what the error says was expected, in place of the range

    def __call__(self, value: Any) -> float:
        with suppress(ValueError):
            if self.least <= (number := self.kind(str(value))) <= self.most:
                return number
        reach = "up" if self.most == sys.float_info.max else f"to {self.most}"
        noun = "whole number" if self.kind is int else "number"
        raise ValueError(self.words or f"a {noun} from {self.least} {reach}")


positive_number = Number(float, math.ulp(0), words="a number above 0")
seconds = Number(float, 0, words="a number of seconds")
rate = Number(float, math.ulp(0), math.nextafter(1, 0), "a share between 0 and 1, such as 0.01 for 1%")


def text(value: Any) -> str:
    if not isinstance(value, str) or not value:
        raise ValueError("some text (in quotes, in a config file)")
    return value


def texts(value: Any) -> list[str]:
    return [path_text(entry) for entry in _one_or_several(value)]


def path_text(value: Any) -> str:
    return text(os.fspath(value) if isinstance(value, os.PathLike) else value)


def labels(value: Any) -> Any:
    """Parses a path or a name. In Python, it also takes the labels themselves."""
    if not isinstance(value, str | os.PathLike) and hasattr(value, "__len__"):
        return value
    return path(value)


def path(value: Any) -> Path:
    return Path(os.path.expanduser(path_text(value)))  # noqa: PTH111 - pathlib's raises at a ~name that is no user


def paths(value: Any) -> list[Path]:
    return [path(one) for one in _one_or_several(value)]


def sources(value: Any) -> list[str | Path]:
    return [source(entry) for entry in _one_or_several(value)]


def place(value: Any) -> str | Path:
    return str(value) if path_text(value).startswith("s3://") else path(value)


def place_or_object(value: Any) -> Any:
    """Parses a place. In Python, it also takes a bundle or a monitor."""
    return value if hasattr(value, "model_id") else place(value)


def source(value: Any) -> str | Path:
    """Parses a path or an address. An address stays text, since a `Path` would drop its second slash."""
    return str(value) if re.match(r"\w+://", path_text(value)) else path(value)


def moment(value: Any) -> datetime:
    """Parses a date or a time, which is in UTC unless it names its zone."""
    try:
        found = datetime.fromisoformat(str(value))
        return found.astimezone(UTC) if found.tzinfo else found.replace(tzinfo=UTC)
    except (ValueError, OverflowError):
        raise ValueError("a date or a time, such as 2026-03-01 or 2026-03-01T14:30:00+01:00") from None


def duration(value: Any) -> timedelta:
    units = {"s": 1, "m": 60, "h": 3600, "d": 86_400, "w": 7 * 86_400, "y": 366 * 86_400}
    parts = re.fullmatch(
        r"(\d{1,9}(?:\.\d+)?) ?(s|seconds?|m|minutes?|h|hours?|d|days?|w|weeks?|y|years?)", str(value).strip()
    )
    seconds = value.total_seconds() if isinstance(value, timedelta) else parts and float(parts[1]) * units[parts[2][0]]
    if not (seconds and 1 <= seconds <= 1000 * units["y"]):
        raise ValueError("a duration with its unit, such as 12h, 30d or 7y (m is minutes)")
    return timedelta(seconds=seconds)


def yes_or_no(value: Any) -> bool:
    word = str(value).strip().lower()
    if word not in ("true", "yes", "on", "1", "false", "no", "off", "0"):
        raise ValueError("true or false")
    return word in ("true", "yes", "on", "1")


def names(value: Any) -> tuple[str, ...]:
    """Parses a list, or text with commas between the names."""
    parts = value if isinstance(value, list | tuple) else text(value).split(",")
    return tuple(text(part).strip() for part in parts)


def addresses(value: Any) -> str:
    return ",".join(names(value))


def field_path(value: Any) -> str:
    """Parses a field's path or a Protobuf field's number, which needs no quotes in a config file."""
    return str(value) if type(value) is int else text(value)


def url(value: Any) -> str:
    parts = urlsplit(value := text(value).strip())
    if parts.scheme not in ("http", "https") or not parts.hostname or not re.fullmatch("[!-~]+", value):
        raise ValueError("an http:// or https:// URL")
    if "@" in parts.netloc:
        raise ValueError("a URL without a user or password, which have settings of their own")
    return str(value)


def shape(value: Any) -> tuple[int, ...]:
    sides = map(str, value) if isinstance(value, list | tuple) else re.split("[x,]", str(value).lower())
    found = tuple(int(side) if side.strip().isdecimal() else 0 for side in sides)
    if len(found) not in (2, 3) or 0 in found:
        raise ValueError("height x width, and channels if it has several, such as 480x640x3")
    return found


def source_rule(value: Any) -> str:
    if not re.fullmatch(r"key|partition|(header|field):.+", text(value), re.DOTALL):
        raise ValueError("key, header:NAME, field:NAME or partition")
    return str(value)


def named_paths(value: Any) -> dict[str, str]:
    """Parses a table, or entries of the form NAME=PATH, which a variable separates by commas."""
    if isinstance(value, Mapping):
        entries = [(text(name), field_path(path)) for name, path in value.items()]
    else:
        parts = (part for entry in _one_or_several(value) for part in re.split(r",\s*(?=[\w:]+=)", text(entry)))
        entries = [(name.strip(), path.strip()) for name, _, path in (part.partition("=") for part in parts)]
    if len(dict(entries)) < len(entries) or not all(name and path for name, path in entries):
        raise ValueError("NAME=PATH, each with a name of its own, such as customer=meta.customer")
    return dict(entries)


class Condition(NamedTuple):
    name: str
    sign: str
    value: str


def conditions(value: Any) -> list[Condition]:
    """Parses comparisons as text, or a mapping from each name to the value, or the values, that it must have."""
    if isinstance(value, Mapping):
        pairs = ((name, one) for name, values in value.items() for one in _one_or_several(values))
        return [Condition(text(name), "=", str(one).lower() if type(one) is bool else str(one)) for name, one in pairs]
    found = []
    for entry in _one_or_several(value):
        if isinstance(entry, Condition):
            found.append(entry)
        elif parts := re.fullmatch(r"\s*(\w+)\s*([<>]=?|=)=? *(.*)", text(entry), re.DOTALL):
            found.append(Condition(*parts.groups()))
        else:
            raise ValueError("a field, one of = < <= > >=, and a value, such as customer=acme or 'confidence<0.5'")
    return found


def headers(value: Any) -> list[Condition]:
    """Parses NAME=VALUE, or a mapping from each name to the value, or the values, that it must have."""
    if isinstance(value, Mapping):
        return conditions(value)
    found = [
        one if isinstance(one, Condition) else Condition(*text(one).partition("=")) for one in _one_or_several(value)
    ]
    if not all(one.name and one.sign for one in found):
        raise ValueError("a header's NAME=VALUE, such as x-request-id=4711")
    return found


def named_sources(value: Any) -> dict[str, str | Path]:
    sources = {}
    for entry in value if isinstance(value, list) else [value]:
        name, _, given = text(entry).partition("=")
        if not name or not given or name in sources:
            raise ValueError("NAME=SOURCE, each with a name of its own, such as blurred=images/blurred")
        sources[name] = source(given)
    return sources


def _one_or_several(value: Any) -> Iterable[Any]:
    return value if isinstance(value, list | tuple) and value else [value]

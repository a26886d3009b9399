"""One description of a setting serves its flag, its LPATH_ variable and its key in the config file."""

import math
import os
import re
from collections.abc import Callable
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path
from typing import Any, TypeAlias
from urllib.parse import urlsplit

# Takes a flag's or a variable's text, or a TOML value. Its ValueError says what was expected.
Parser: TypeAlias = Callable[[Any], Any]


@dataclass(frozen=True)
class Option:
    name: str
    parse: Parser
    metavar: str
    help: str
    default: Any = None
    required: bool = False
    repeatable: bool = False
    secret: bool = False  # then it has no flag, and no error repeats its value

    @property
    def flag(self) -> str:
        return "--" + self.name.replace("_", "-")

    @property
    def variable(self) -> str:
        return f"LPATH_{self.name.upper()}"


def switch(name: str, help: str, default: bool = False) -> Option:
    return Option(name, yes_or_no, "", help, default)


def secret(name: str, what: str, parse: Parser | None = None) -> tuple[Option, Option]:
    own = Option(name, parse or text, "", what, secret=True)
    return own, Option(f"{name}_file", path, "FILE", f"holds {what}; or set {own.variable}")


def text(value: Any) -> str:
    if not isinstance(value, str) or not value:
        raise ValueError("some text (in quotes, in a config file)")
    return value


def path(value: Any) -> Path:
    return Path(os.path.expanduser(text(value)))  # noqa: PTH111 - pathlib's raises at a ~name that is no user


def place(value: Any) -> str | Path:
    return str(value) if text(value).startswith("s3://") else path(value)


def moment(value: Any) -> datetime:
    """In UTC, unless it names its zone."""
    try:
        found = datetime.fromisoformat(str(value))
        return found.astimezone(UTC) if found.tzinfo else found.replace(tzinfo=UTC)
    except (ValueError, OverflowError):
        raise ValueError("a date or a time, such as 2026-03-01 or 2026-03-01T14:30:00+01:00") from None


def large_number(value: Any) -> float:
    return _number(value, float, lambda number: 100 <= number <= 1e30, "a number from 100 to 1e30, such as 1e10")


def yes_or_no(value: Any) -> bool:
    word = str(value).strip().lower()
    if word not in ("true", "yes", "on", "1", "false", "no", "off", "0"):
        raise ValueError("true or false")
    return word in ("true", "yes", "on", "1")


def whole_number(least: int, most: float = math.inf) -> Parser:
    expected = f"a whole number from {least} " + ("up" if most == math.inf else f"to {most}")
    return lambda value: _number(value, int, lambda number: least <= number <= most, expected)


def positive_number(value: Any) -> float:
    return _number(value, float, lambda number: 0 < number < math.inf, "a number above 0")


def seconds(value: Any) -> float:
    return _number(value, float, lambda number: 0 <= number < math.inf, "a number of seconds")


def rate(value: Any) -> float:
    return _number(value, float, lambda number: 0 < number < 1, "a share between 0 and 1, such as 0.01 for 1%")


def one_of(*choices: str) -> Parser:
    def parse(value: Any) -> str:
        for choice in choices:
            if choice.lower() == str(value).lower():
                return choice
        raise ValueError(" or ".join(choices))

    return parse


def names(value: Any) -> tuple[str, ...]:
    """A TOML array, or text with commas between."""
    parts = value if isinstance(value, list) else text(value).split(",")
    return tuple(text(part).strip() for part in parts)


def addresses(value: Any) -> str:
    return ",".join(names(value))


def field(value: Any) -> str:
    """A Protobuf field's number needs no quotes in a config file."""
    return str(value) if type(value) is int else text(value)


def url(value: Any) -> str:
    parts = urlsplit(value := text(value).strip())
    if parts.scheme not in ("http", "https") or not parts.hostname or not re.fullmatch("[!-~]+", value):
        raise ValueError("an http:// or https:// URL")
    if "@" in parts.netloc:
        raise ValueError("a URL without a user or password, which have settings of their own")
    return str(value)


def shape(value: Any) -> tuple[int, ...]:
    sides = map(str, value) if isinstance(value, list) else re.split("[x,]", str(value).lower())
    found = tuple(int(side) if side.strip().isdecimal() else 0 for side in sides)
    if len(found) not in (2, 3) or 0 in found:
        raise ValueError("height x width, and channels if it has several, such as 480x640x3")
    return found


def source_rule(value: Any) -> str:
    if value != "key" and not (text(value).startswith("header:") and value != "header:"):
        raise ValueError("key or header:NAME")
    return str(value)


def named_sources(value: Any) -> dict[str, Path]:
    sources = {}
    for entry in value if isinstance(value, list) else [value]:
        name, _, source = text(entry).partition("=")
        if not name or not source or name in sources:
            raise ValueError("NAME=SOURCE, each with a name of its own, such as blurred=images/blurred")
        sources[name] = path(source)
    return sources


def _number(value: Any, kind: Callable[[str], float], fits: Callable[[float], bool], expected: str) -> float:
    try:
        number = kind(str(value))
    except ValueError:
        raise ValueError(expected) from None
    if not fits(number):
        raise ValueError(expected)
    return number

"""One description of a setting serves its flag, its LPATH_ variable and its key in the config file."""

import math
import os
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeAlias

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

    @property
    def flag(self) -> str:
        return "--" + self.name.replace("_", "-")

    @property
    def variable(self) -> str:
        return f"LPATH_{self.name.upper()}"


def switch(name: str, help: str, default: bool = False) -> Option:
    return Option(name, yes_or_no, "", help, default)


def text(value: Any) -> str:
    if not isinstance(value, str) or not value:
        raise ValueError("some text (in quotes, in a config file)")
    return value


def path(value: Any) -> Path:
    return Path(os.path.expanduser(text(value)))  # noqa: PTH111 - pathlib's raises at a ~name that is no user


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
        if value not in choices:
            raise ValueError(" or ".join(choices))
        return str(value)

    return parse


def names(value: Any) -> tuple[str, ...]:
    """A TOML array, or text with commas between."""
    parts = value if isinstance(value, list) else text(value).split(",")
    return tuple(text(part).strip() for part in parts)


def addresses(value: Any) -> str:
    return ",".join(names(value))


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

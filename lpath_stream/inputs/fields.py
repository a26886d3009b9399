"""Says where each of the user's fields comes from, and converts its values to the type of its column."""

import math
import re
from collections import Counter
from collections.abc import Callable, Iterable, Mapping
from typing import Any, NamedTuple, Self

from lpath_stream.common.field_names import CONFIDENCE, MODEL_VERSION, PREDICTION, REQUEST_ID, FieldValue, as_text
from lpath_stream.errors import UsageError

HEADER = "header:"
MOST_FIELDS, MOST_CHARACTERS = 32, 1024
EXACT_IN_A_FLOAT = 2**53
USUAL_TYPES = {REQUEST_ID: "text", PREDICTION: "text", CONFIDENCE: "number", MODEL_VERSION: "text"}
NUMERAL = re.compile(r"\s*[-+]?(\d+\.?\d*|\.\d+)([eE][-+]?\d+)?\s*", re.ASCII)
UNFIT = ()  # stands for a value that no column can hold, such as a list


class FieldSpec(NamedTuple):
    name: str
    path: str  # in the message, or HEADER and a header's name
    type: str | None  # None until the values show it

    @property
    def header(self) -> str | None:
        return self.path.removeprefix(HEADER) if self.path.startswith(HEADER) else None

    @classmethod
    def all_of(cls, given: Mapping[str, str]) -> tuple[Self, ...]:
        """Takes the path of each NAME or NAME:TYPE."""
        if len(given) > MOST_FIELDS:
            raise UsageError(f"There are {len(given)} fields, and the most is {MOST_FIELDS}. Leave some --field out.")
        specs: dict[str, Self] = {}
        for declared, path in given.items():
            name, _, kind = declared.partition(":")
            if not re.fullmatch(r"[A-Za-z][A-Za-z0-9_]{0,63}", name):
                raise UsageError(f"{name!r} can't name a field. Use up to 64 letters, digits and _, a letter first.")
            if kind and kind not in CONVERTERS:
                raise UsageError(f"The field {name} has the type {kind!r}. Choose {', '.join(CONVERTERS)}, or none.")
            if name == CONFIDENCE and kind not in ("", "number"):
                raise UsageError(f"The field {CONFIDENCE} is always a number. Leave its type out.")
            if name.lower() in specs:
                raise UsageError(f"Two fields are named {name!r}, if case is ignored, as SQL does. Rename one.")
            if path == HEADER:
                raise UsageError(f"The field {name} names no header. Write {name}={HEADER}NAME.")
            usual = USUAL_TYPES.get(name) or ("text" if path.startswith(HEADER) else None)
            specs[name.lower()] = cls(name, path, kind or usual)
        return tuple(specs.values())


def scalar_of(value: Any) -> Any:
    """Reduces what a message holds to a plain value of a bounded size, None, or UNFIT."""
    if value is None or type(value) in (bool, float):
        return value
    if type(value) is str and value.isascii() and len(value) <= MOST_CHARACTERS:
        return value
    if isinstance(value, int):
        return value if abs(value) < 10**40 else UNFIT
    if not isinstance(value, str | bytes) or len(value) > MOST_CHARACTERS:
        return UNFIT
    try:
        return (value if isinstance(value, bytes) else value.encode()).decode()
    except UnicodeError:
        return UNFIT


def likeliest_type(values: Iterable[Any], has_schema: bool) -> str | None:
    """Returns the commonest type of these scalars. JSON writes 1.0 as 1, so without a schema that is a number."""
    kinds: Counter[str] = Counter()
    for value in values:
        if type(value) is int:
            kinds["integer" if has_schema or abs(value) > EXACT_IN_A_FLOAT else "number"] += 1
        elif kind := {str: "text", float: "number", bool: "boolean"}.get(type(value)):
            kinds[kind] += 1
    return kinds.most_common(1)[0][0] if kinds else None


def _text(value: Any) -> str | None:
    if type(value) is str:
        return value
    return as_text(value) if type(value) in (int, bool) or (type(value) is float and math.isfinite(value)) else None


def _number(value: Any) -> float | None:
    if type(value) is str and NUMERAL.fullmatch(value):
        value = float(value)
    if type(value) is int:
        return float(value) if abs(value) <= EXACT_IN_A_FLOAT else None
    return value if type(value) is float and math.isfinite(value) else None


def _integer(value: Any) -> int | None:
    if type(value) is str and re.fullmatch(r"\s*[-+]?[0-9]{1,19}\s*", value):
        value = int(value)
    if type(value) is float and value.is_integer():
        value = int(value)
    return value if type(value) is int and -(2**63) <= value < 2**63 else None


def _boolean(value: Any) -> bool | None:
    if type(value) is str:
        return {"true": True, "false": False}.get(value.lower())
    return value if type(value) is bool else None


# By type. Each takes a result of `scalar_of`, and returns None if that is not of the type.
CONVERTERS: dict[str, Callable[[Any], FieldValue]] = {
    "text": _text,
    "number": _number,
    "integer": _integer,
    "boolean": _boolean,
}

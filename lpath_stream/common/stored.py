"""The names under which fields are stored or sent, which are independent of their names in the code."""

from collections.abc import Callable, Mapping
from dataclasses import fields
from typing import Any, TypeVar

from lpath_stream.errors import NewerReleaseError

T = TypeVar("T")


def stored_as(names: str, *, optional: str = "", **renamed: str) -> Callable[[type[T]], type[T]]:
    """Declares a dataclass's format. A field that is renamed keeps its stored name: `stored_name="field"`.

    An `optional` field came after format 1. It is left out while it has its default, so old bundles keep their ids.
    """
    layout = {name: renamed.get(name, name) for name in (*names.split(), *optional.split())}

    def declare(kind: Any) -> Any:
        if sorted(layout.values()) != sorted(field.name for field in fields(kind)):
            raise TypeError(f"The fields of {kind.__name__} are not those that its stored format names.")
        kind._stored_as = layout
        kind._optional_defaults = {name: getattr(kind, layout[name]) for name in optional.split()}
        return kind

    return declare


def to_stored(value: Any) -> dict[str, Any]:
    found = {name: getattr(value, field) for name, field in value._stored_as.items()}
    for name, default in value._optional_defaults.items():
        if found[name] is default or (default is not None and found[name] == default):  # an array is not just unequal
            del found[name]
    return {name: to_stored(part) if hasattr(part, "_stored_as") else part for name, part in found.items()}


def from_stored(kind: type[T], stored: Mapping[str, Any]) -> T:
    layout: dict[str, str] = kind._stored_as  # type: ignore[attr-defined]
    if unknown := stored.keys() - layout.keys():
        raise NewerReleaseError(f"the field {min(unknown)!r}")
    return kind(**{layout[name]: value for name, value in stored.items()})


def under(prefix: str, stored: Mapping[str, T]) -> dict[str, T]:
    """Puts a prefix and a dot before each name."""
    return {f"{prefix}.{name}": value for name, value in stored.items()}


def part_of(stored: Mapping[str, T], prefix: str) -> dict[str, T]:
    """Returns the entries that `under` gave this prefix, without it."""
    return {name.removeprefix(f"{prefix}."): value for name, value in stored.items() if name.startswith(f"{prefix}.")}

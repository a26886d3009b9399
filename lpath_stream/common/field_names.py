"""The user's fields: values that `--field` copies from each message. Four of their names have a meaning."""

from collections.abc import Mapping
from typing import TypeAlias

FieldValue: TypeAlias = str | float | int | bool | None
Fields: TypeAlias = Mapping[str, FieldValue]  # one record's, by name

REQUEST_ID, PREDICTION, CONFIDENCE, MODEL_VERSION = "request_id", "prediction", "confidence", "model_version"
NO_FIELDS: Fields = {}


def as_text(value: FieldValue) -> str | None:
    """Spells a value as JSON would, but without quotes, and a whole number without its point."""
    if isinstance(value, bool):
        return str(value).lower()
    if isinstance(value, float) and value.is_integer():
        return str(int(value))
    return None if value is None else str(value)

"""The fields that every output shares, and their spelling in JSON. docs/schemas/ publishes them."""

import base64
import json
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from typing import Any, Literal, NamedTuple

from lpath_stream.common.field_names import Fields, FieldValue, as_text
from lpath_stream.common.stored import stored_as, to_stored
from lpath_stream.errors import NewerReleaseError
from lpath_stream.log.schema import ORIGIN_FIELDS, SCHEMA_VERSION

MERGED = -1  # in place of a partition, for the stream that follows the sources across all of them
EPOCH = datetime(1970, 1, 1, tzinfo=UTC)


@stored_as("group model_id")
@dataclass(frozen=True)
class Author:
    group: str
    model_id: str


class StreamId(NamedTuple):
    """Identifies one partition of an input topic. A recreated topic has a new id."""

    topic: str
    topic_id: str | None
    partition: int

    @property
    def name(self) -> str:
        return f"{self.topic}/{self.topic_id}/{self.partition}"


class Origin(NamedTuple):
    """Describes the input record that an output is about. Its fields are stored as `ORIGIN_FIELDS`, in this order."""

    topic: str
    topic_id: str | None
    partition: int
    offset: int
    previous_offset: int | None
    timestamp: int | None  # in ms
    key: bytes | None
    headers: dict[str, bytes | None]
    source: str | None
    truncated: bool

    @property
    def id(self) -> str:
        return f"{self.topic}/{self.partition}/{self.offset}"

    def shortened(self) -> "Origin":
        """Cuts the key and the headers to half the length of the longest.

        It returns itself if nothing is left to cut.
        """
        half = max(len(value or b"") for value in (self.key, *self.headers.values())) // 2
        key = self.key and self.key[:half]
        headers = {name: value and value[:half] for name, value in self.headers.items()}
        if (key, headers) == (self.key, self.headers):
            return self
        return self._replace(key=key, headers=headers, truncated=True)


def json_message(author: Author, origin: Origin, fields: dict[str, Any]) -> bytes:
    common = {
        "schema_version": SCHEMA_VERSION,
        **to_stored(author),
        "id": origin.id,
        **dict(zip(ORIGIN_FIELDS, origin, strict=True)),
    }
    return to_json(common | {"timestamp": time_text(origin.timestamp)} | fields).encode()


def json_fields(fields: Fields) -> dict[str, FieldValue]:
    """Writes a whole number without its point, as the input most likely had it."""
    return {
        name: int(value) if isinstance(value, float) and value.is_integer() and abs(value) < 2**53 else value
        for name, value in fields.items()
    }


def time_text(milliseconds: int | None) -> str | None:
    if milliseconds is None:
        return None
    return (EPOCH + timedelta(milliseconds=milliseconds)).isoformat(timespec="milliseconds").replace("+00:00", "Z")


def to_milliseconds(moment: datetime) -> int:
    return (moment - EPOCH) // timedelta(milliseconds=1)


def from_json(message: bytes) -> dict[str, Any]:
    """Parses a JSON message into the values that its Parquet row holds."""
    fields: dict[str, Any] = json.loads(message)
    check_version(fields["schema_version"])
    if fields["timestamp"] is not None:
        fields["timestamp"] = to_milliseconds(datetime.fromisoformat(fields["timestamp"]))
    if fields.get("since") is not None:
        fields["since"] = to_milliseconds(datetime.fromisoformat(fields["since"]))
    fields["key"] = bytes_from_json(fields["key"])
    fields["headers"] = {name: bytes_from_json(value) for name, value in fields["headers"].items()}
    if fields.get("fields") is not None:
        fields["fields"] = {name: as_text(value) for name, value in fields["fields"].items()}
    for name in ("salt", "seal"):
        if fields.get(name) is not None:
            fields[name] = base64.b64decode(fields[name], validate=True)
    return fields


def with_bytes(message: bytes, name: Literal["salt", "seal"], value: bytes) -> bytes:
    return b'%s,"%s":"%s"}' % (message[:-1], name.encode(), base64.b64encode(value))


def check_version(version: object) -> None:
    if isinstance(version, int) and version > SCHEMA_VERSION:
        raise NewerReleaseError(f"the schema version {version}", "The log")


def to_json(fields: dict[str, Any]) -> str:
    return json.dumps(fields, default=_bytes_to_json, allow_nan=False, separators=(",", ":"))


def _bytes_to_json(value: bytes) -> str | dict[str, str]:
    try:
        return value.decode()
    except UnicodeDecodeError:
        return {"base64": base64.b64encode(value).decode()}


def bytes_from_json(value: str | dict[str, str] | None) -> bytes | None:
    if isinstance(value, dict):
        return base64.b64decode(value["base64"])
    return None if value is None else value.encode()

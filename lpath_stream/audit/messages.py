"""The fields that every output shares, and the two JSON messages. docs/schemas/ publishes them."""

import base64
import json
from dataclasses import dataclass, replace
from datetime import UTC, datetime, timedelta
from typing import TYPE_CHECKING, Any

from lpath_stream.errors import ImageError

if TYPE_CHECKING:
    from lpath_stream.model.monitor import Verdict

SCHEMA_VERSION = 1
MAX_MESSAGE_CHARACTERS = 1000
EPOCH = datetime(1970, 1, 1, tzinfo=UTC)


@dataclass(frozen=True)
class Author:
    group: str
    model_id: str


@dataclass(frozen=True)
class Origin:
    topic: str
    topic_id: str | None
    partition: int
    offset: int
    previous_offset: int | None
    timestamp_ms: int | None
    key: bytes | None
    headers: dict[str, bytes | None]
    source: str | None
    truncated: bool

    def shortened(self) -> "Origin":
        """With the longest of its key and headers cut to half. Equal to itself when there is nothing left to cut."""
        half = max(len(value or b"") for value in (self.key, *self.headers.values())) // 2
        key, headers = self.key and self.key[:half], {name: v and v[:half] for name, v in self.headers.items()}
        return (
            self
            if (key, headers) == (self.key, self.headers)
            else replace(self, key=key, headers=headers, truncated=True)
        )


@dataclass(frozen=True)
class ScoredImage:
    origin: Origin
    verdict: "Verdict"
    image_sha256: str
    false_alarm_rate: float


def common_fields(author: Author, origin: Origin) -> dict[str, Any]:
    """As Parquet holds them; JSON spells the timestamp and the bytes otherwise."""
    return {
        "schema_version": SCHEMA_VERSION,
        "group": author.group,
        "model_id": author.model_id,
        "id": f"{origin.topic}/{origin.partition}/{origin.offset}",
        "topic": origin.topic,
        "topic_id": origin.topic_id,
        "partition": origin.partition,
        "offset": origin.offset,
        "previous_offset": origin.previous_offset,
        "timestamp": origin.timestamp_ms,
        "key": origin.key,
        "headers": origin.headers,
        "source": origin.source,
        "truncated": origin.truncated,
    }


def verdict_fields(verdict: "Verdict") -> dict[str, Any]:
    return {
        "score": verdict.score,
        "p_value": verdict.p_value,
        "is_ood": verdict.is_ood,
        "reasons": [vars(reason) for reason in verdict.reasons],
    }


def scored_fields(author: Author, image: ScoredImage) -> dict[str, Any]:
    return {
        **common_fields(author, image.origin),
        **verdict_fields(image.verdict),
        "false_alarm_rate": image.false_alarm_rate,
        "image_sha256": image.image_sha256,
    }


def alert_message(author: Author, image: ScoredImage) -> bytes:
    return _to_json(scored_fields(author, image))


def dead_letter_message(author: Author, origin: Origin, failure: ImageError) -> bytes:
    message = failure.message[:MAX_MESSAGE_CHARACTERS]
    return _to_json({**common_fields(author, origin), "error": failure.code, "message": message})


def from_json(message: bytes) -> dict[str, Any]:
    """Back to the fields as Parquet holds them."""
    fields: dict[str, Any] = json.loads(message)
    if fields["timestamp"] is not None:
        fields["timestamp"] = (datetime.fromisoformat(fields["timestamp"]) - EPOCH) // timedelta(milliseconds=1)
    fields["key"] = _bytes_from_json(fields["key"])
    fields["headers"] = {name: _bytes_from_json(value) for name, value in fields["headers"].items()}
    return fields


def _to_json(fields: dict[str, Any]) -> bytes:
    if fields["timestamp"] is not None:
        moment = EPOCH + timedelta(milliseconds=fields["timestamp"])
        fields["timestamp"] = moment.isoformat(timespec="milliseconds").replace("+00:00", "Z")
    return json.dumps(fields, default=_bytes_to_json, allow_nan=False, separators=(",", ":")).encode()


def _bytes_to_json(value: bytes) -> str | dict[str, str]:
    try:
        return value.decode()
    except UnicodeDecodeError:
        return {"base64": base64.b64encode(value).decode()}


def _bytes_from_json(value: str | dict[str, str] | None) -> bytes | None:
    if isinstance(value, dict):
        return base64.b64decode(value["base64"])
    return None if value is None else value.encode()

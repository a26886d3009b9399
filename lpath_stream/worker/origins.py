"""What the outputs say about the input record that they came from."""

import base64

from lpath_stream.kafka.consumer import Record
from lpath_stream.log.messages import Origin
from lpath_stream.worker.config import Labels

SENT_FROM = "lpath-source"  # `send` keys a record by its file, and names the file's folder in this header
# An output repeats these, so unbounded ones could make it larger than its topic allows.
MAX_KEY_BYTES = 4096
MAX_HEADER_BYTES = 1024
LAST_TIMESTAMP_MS = 253_402_300_799_999  # the end of the year 9999, and of RFC 3339


def origin_of(record: Record, previous_offset: int | None, topic_id: str | None, labels: Labels) -> Origin:
    all_headers = dict(record.headers)
    headers = {name: all_headers[name] for name in labels.headers if name in all_headers}
    if labels.source in (None, "partition") or labels.source_field:  # `FieldReader` adds that
        source = None
    elif labels.source == "key":
        source = all_headers.get(SENT_FROM, record.key)
    else:
        source = all_headers.get(labels.source.partition(":")[2])
    key = _cut(record.key, MAX_KEY_BYTES)
    kept_headers = {name: _cut(value, MAX_HEADER_BYTES) for name, value in headers.items()}
    kept_source = _cut(source, MAX_HEADER_BYTES)
    return Origin(
        topic=record.topic,
        topic_id=topic_id,
        partition=record.partition,
        offset=record.offset,
        previous_offset=previous_offset,
        timestamp=record.timestamp if 0 <= record.timestamp <= LAST_TIMESTAMP_MS else None,
        key=key,
        headers=kept_headers,
        source=None if kept_source is None else _as_name(kept_source),
        truncated=(key, kept_headers, kept_source) != (record.key, headers, source),
    )


def _cut(value: bytes | None, limit: int) -> bytes | None:
    return None if value is None else value[:limit]


def _as_name(value: bytes) -> str:
    try:
        return value.decode()
    except UnicodeDecodeError:
        return f"base64:{base64.b64encode(value).decode()}"

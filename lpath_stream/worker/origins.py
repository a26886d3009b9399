"""What the outputs say about the input record that they came from."""

import base64

from lpath_stream.kafka.consumer import Record
from lpath_stream.log.messages import Origin
from lpath_stream.worker.config import Labels

SENT_FROM = "lpath-source"  # `send` keys a record by its file, and names the file's folder in this header
SENT_FILE = "lpath-file"  # with another key, it names the file in this one, which the outputs always copy
RESENT_FROM = "lpath-resent-from"  # the id of the dead letter that a record is a copy of; always copied too
# An output repeats these, so unbounded ones could make it larger than its topic allows.
MAX_KEY_BYTES = 4096
MAX_HEADER_BYTES = 1024
LAST_TIMESTAMP_MS = 253_402_300_799_999  # the end of the year 9999, and of RFC 3339


def origin_of(record: Record, previous_offset: int | None, topic_id: str | None, labels: Labels) -> Origin:
    headers: dict[str, bytes | None] = {}
    key, source, is_cut = record.key, None, False
    if record.headers or labels.source or len(key or b"") > MAX_KEY_BYTES:
        key, headers, source, is_cut = _labels_of(record, labels)
    timestamp = record.timestamp if 0 <= record.timestamp <= LAST_TIMESTAMP_MS else None
    return Origin(
        record.topic,
        topic_id,
        record.partition,
        record.offset,
        previous_offset,
        timestamp,
        key,
        headers,
        source,
        is_cut,
    )


def _labels_of(record: Record, labels: Labels) -> tuple[bytes | None, dict[str, bytes | None], str | None, bool]:
    """Returns the key, the headers to copy and the source, and whether any of them was cut."""
    all_headers = dict(record.headers)
    headers = {name: all_headers[name] for name in (*labels.headers, SENT_FILE, RESENT_FROM) if name in all_headers}
    kind, _, name = (labels.source or "").partition(":")
    source = None  # `FieldReader` adds one that is a field
    if kind == "key":
        source = all_headers.get(SENT_FROM, record.key)
    elif kind == "header":
        source = all_headers.get(name)
    key, kept_source = _cut(record.key, MAX_KEY_BYTES), _cut(source, MAX_HEADER_BYTES)
    kept_headers = {name: _cut(value, MAX_HEADER_BYTES) for name, value in headers.items()}
    is_cut = (key, kept_headers, kept_source) != (record.key, headers, source)
    return key, kept_headers, None if kept_source is None else _as_name(kept_source), is_cut


def _cut(value: bytes | None, limit: int) -> bytes | None:
    return None if value is None else value[:limit]


def _as_name(value: bytes) -> str:
    try:
        return value.decode()
    except UnicodeDecodeError:
        return f"base64:{base64.b64encode(value).decode()}"

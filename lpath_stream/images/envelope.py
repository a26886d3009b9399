"""An image as text: base64 or a data URI, alone or in a field of JSON."""

import base64
import codecs
import json
import re
from collections.abc import Mapping
from typing import Any

from lpath_stream.errors import ImageError

DEFAULT_FIELD = "image"

_LEAD = b"(?:" + codecs.BOM_UTF8 + rb")?\s*"
_OPENS_AN_OBJECT = re.compile(_LEAD + rb"\{")
# No image format starts with so many of these characters.
_OPENS_BASE64 = re.compile(_LEAD + rb'"?(?:data:|(?:[\w+/-]|\\/){24})')
_URL_SAFE_TO_STANDARD = str.maketrans("-_", "+/", " \t\r\n=")


def unwrap(content: bytes, field: str = DEFAULT_FIELD, raw_size: int | None = None) -> bytes:
    """The image's own bytes, however they were wrapped. A raw frame may start with anything, so its size tells it."""
    while len(content) != raw_size:
        if _OPENS_AN_OBJECT.match(content):
            content = from_base64(_text_in(_parse(content), field), field)
        elif _OPENS_BASE64.match(content) and (inner := _bare_base64(content)) is not None:
            content = inner
        else:
            break
    return content


def field_of(record: Any, field: str) -> Any:
    """None where there is none. Dots lead into nested records and lists, unless a name has them itself."""
    if isinstance(record, Mapping) and field in record:
        return record[field]
    for name in field.split("."):
        if isinstance(record, list) and name.isdecimal() and int(name) < len(record):
            record = record[int(name)]
        else:
            record = record.get(name) if isinstance(record, Mapping) else None
    return record


def from_base64(text: str, field: str) -> bytes:
    if text.startswith("data:"):
        text = text.partition(",")[2]
    digits = text.translate(_URL_SAFE_TO_STANDARD)
    try:
        return base64.b64decode(digits + "=" * (-len(digits) % 4), validate=True)
    except ValueError as error:
        raise ImageError(
            "bad_json", f'the field "{field}" is not base64; send the image itself, not a URL or a path'
        ) from error


def _parse(content: bytes) -> Any:
    try:
        return json.loads(content)
    except (ValueError, RecursionError) as error:
        raise ImageError("bad_json", f"it starts like JSON but is not valid JSON ({error})") from error


def _text_in(record: dict[str, Any], field: str) -> str:
    if not isinstance(text := field_of(record, field), str):
        raise ImageError(
            "bad_json",
            f'the JSON has no text field "{field}", only {list(record)[:10]}; '
            "put the image there in base64, or name its field with --image-field",
        )
    return text


def _bare_base64(content: bytes) -> bytes | None:
    try:
        text = content.decode("utf-8-sig").strip()
        return from_base64(json.loads(text) if text.startswith('"') else text, "")
    except ValueError:
        return None

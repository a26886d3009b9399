"""Unwraps an image from base64, a data URI or JSON. A message may hold the image's address instead."""

import base64
import codecs
import json
import re
from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import Any, NamedTuple

from lpath_stream.errors import ImageError, ImageErrorCode
from lpath_stream.inputs.fetching.addresses import MAX_CHARACTERS, is_address, prefix_for
from lpath_stream.inputs.json_values import advice_on_field, bytes_of_numbers, images_at, inside_wrapper, new_objects

DEFAULT_FIELD = "image"

# No image format starts like JSON, or with so many of base64's characters.
_OPENS_TEXT = re.compile(b"(?:" + codecs.BOM_UTF8 + rb""")?\s*(?:[{\["]|data:|(?:b')?[\w+/-]{24})""")
_OPENS_BASE64 = re.compile(r"data:|(?:b')?[\w+/-]{24}")
_OPENS_JSON = re.compile(r'\{|"|\[\s*[-\d\[\]{"]')
_JSON = json.JSONDecoder(strict=False)  # base64 in lines has bare line ends
_UTF_16 = (codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)
USUAL_IMAGES = (b"\x89PNG", b"\xff\xd8\xff")
_URL_SAFE_TO_STANDARD = str.maketrans("-_", "+/", " \t\r\n=")


class Payload(NamedTuple):
    content: bytes | str  # the image's own bytes, or its address
    others: Sequence[Any] = ()  # what holds each further image, in order and still wrapped


def unwrap(content: bytes) -> bytes:
    """Returns the bytes of the single image in `content`."""
    if content.startswith(USUAL_IMAGES):
        return content
    inner, others = open_envelope(content)
    if others:
        raise ImageError("bad_json", f"the JSON holds {len(others) + 1:,} images; give them one at a time")
    assert isinstance(inner, bytes)
    return inner


def open_envelope(
    value: Any, field: str = DEFAULT_FIELD, raw_size: int | None = None, may_refer: bool = False
) -> Payload:
    """Removes every layer of wrapping. A raw frame may start with any bytes, so it is recognised by `raw_size`."""
    others, in_field = list[Any](), False
    while True:
        if isinstance(value, bytes):
            if len(value) == raw_size or value.startswith(USUAL_IMAGES) or (text := _as_text(value)) is None:
                return Payload(value, others)
            given, value = value, text
        else:
            given = None
        if not isinstance(value, str):
            value, *siblings = _images_in(value, field, in_field)
            others[:0] = siblings
            in_field = True
        elif _OPENS_JSON.match(value := value.strip()):
            value = parse_json(value)
        elif is_address(value) and (raw_size is None or len(from_base64(value) or b"") != raw_size):
            if not may_refer:
                raise _no_fetching(value, "bad_json" if in_field else "not_an_image")
            return Payload(value, others)
        elif (given is None or _OPENS_BASE64.match(value)) and (inner := from_base64(value)) is not None:
            value = inner
        elif in_field and given is None:
            raise ImageError("bad_json", f'the field "{field}" is not base64, nor an address; check --image-field')
        else:
            return Payload(given or value.encode(errors="replace"), others)


def json_in(content: bytes) -> Any:
    """Returns the JSON value that a message holds, even if it was encoded twice. Returns None if it holds no JSON."""
    value: Any = _as_text(content)
    while isinstance(value, str) and _OPENS_JSON.match(value := value.strip()):
        value = parse_json(value)
    return None if isinstance(value, str) else value


def _as_text(content: bytes) -> str | None:
    is_wide = content.startswith(_UTF_16)
    may_be_address = len(content) <= MAX_CHARACTERS
    if not (may_be_address or is_wide or _OPENS_TEXT.match(content)):
        return None
    try:
        return content.decode("utf-16" if is_wide else "utf-8-sig")
    except UnicodeDecodeError:  # another field's text is no reason to refuse the image
        return content.decode("utf-8-sig", "replace") if content.lstrip()[:1] == b"{" else None


def _images_in(value: Any, field: str, in_field: bool) -> list[Any]:
    """Removes one layer from a JSON value that is not a string. The image to score comes first in the result."""
    if found := images_at(value, field):
        return found
    if isinstance(value, Mapping):
        if (inner := inside_wrapper(value)) is not None:
            return [inner]
        if addresses := new_objects(value):
            return addresses
    elif isinstance(value, list) and value:
        return [content] if (content := bytes_of_numbers(value)) else value
    where = f'the field "{field}" holds no image' if in_field else f'the JSON has no image in "{field}"'
    raise ImageError("bad_json", where + advice_on_field(value, f"{field}." if in_field else ""))


def from_base64(text: str) -> bytes | None:
    if text.startswith("data:"):
        text = text.partition(",")[2]
    elif text.startswith("b'"):  # Python's str() of the bytes that b64encode gives
        text = text[2:].removesuffix("'")
    with suppress(ValueError):  # the usual spelling needs no translating
        return base64.b64decode(text, validate=True)
    digits = text.translate(_URL_SAFE_TO_STANDARD)
    try:
        return base64.b64decode(digits + "=" * (-len(digits) % 4), validate=True)
    except ValueError:
        return None


def parse_json(text: str) -> Any:
    try:
        return _JSON.decode(text)
    except (ValueError, RecursionError) as error:
        raise ImageError("bad_json", f"it starts like JSON but is not valid JSON ({error})") from error


def _no_fetching(address: str, code: ImageErrorCode) -> ImageError:
    return ImageError(
        code,
        f"it is a URL or a path, not an image; to fetch it, add --fetch-from {prefix_for(address)}",
    )

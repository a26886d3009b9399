"""The JSON form of an image: base64, or a data URI, in the field `image`."""

import base64
import codecs
import json
import re

from lpath_stream.errors import ImageError

_OPENS_AN_OBJECT = re.compile(b"(?:" + codecs.BOM_UTF8 + rb")?\s*\{")
_URL_SAFE_TO_STANDARD = str.maketrans("-_", "+/", " \t\r\n=")


def unwrap(content: bytes) -> bytes:
    """The image's own bytes, whether or not they came inside JSON."""
    if not _OPENS_AN_OBJECT.match(content):
        return content
    try:
        text = json.loads(content).get("image")
    except (ValueError, RecursionError) as error:
        raise ImageError("bad_json", f"it starts like JSON but is not valid JSON ({error})") from error
    if not isinstance(text, str):
        raise ImageError("bad_json", 'the JSON has no text field "image"; put the image there in base64')
    if text.startswith("data:"):
        text = text.partition(",")[2]
    digits = text.translate(_URL_SAFE_TO_STANDARD)
    try:
        return base64.b64decode(digits + "=" * (-len(digits) % 4), validate=True)
    except ValueError as error:
        raise ImageError(
            "bad_json", 'the field "image" is not base64; send the image itself, not a URL or a path'
        ) from error

"""Keeps users' text from running as a formula when a CSV file is opened, and reads such text back."""

import re

# A cell that starts with an apostrophe gets another, so that reading back is exact.
_NEEDS_A_GUARD = re.compile(r"'*(?:\s*[=+\-@\uff1d\uff0b\uff0d\uff20]|[\t\r\n])")


def guarded(value: object) -> object:
    return f"'{value}" if isinstance(value, str) and _NEEDS_A_GUARD.match(value) else value


def unguarded(text: str) -> str:
    return text[1:] if text.startswith("'") and _NEEDS_A_GUARD.match(text) else text

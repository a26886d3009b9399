"""Settings and secrets as people save them."""

import json
from pathlib import Path

from lpath_stream.errors import UsageError


def read_text(path: Path) -> str:
    """UTF-8, or the UTF-16 that PowerShell writes."""
    content = path.read_bytes()
    return content.decode(json.detect_encoding(content))


def read_secret(path: Path, setting: str) -> str:
    """Errors leave the path out: it may be the secret itself, put in the wrong setting."""
    try:
        secret = read_text(path).rstrip("\r\n")
    except (OSError, ValueError) as error:
        cause = error.strerror if isinstance(error, OSError) else "it is not UTF-8"
        raise UsageError(f"The file of {setting} can't be read: {cause}. Check its path and permissions.") from None
    if not secret:
        raise UsageError(f"The file of {setting} is empty. Put the secret in it.")
    return secret

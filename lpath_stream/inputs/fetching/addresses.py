"""Recognises URLs and paths, and redacts their secrets for logs."""

import re

from lpath_stream.common.wording import plain

MAX_CHARACTERS, MAX_SHOWN_CHARACTERS = 8192, 1024
# They say which object is meant. Any other parameter may be a signature, whatever it is called.
NAMING_PARAMETERS = ("id", "versionid", "generation")

_SCHEME = re.compile(r"([a-z][a-z0-9+.-]{0,15})://", re.IGNORECASE)
_STARTS_A_PATH = re.compile(r"/(?!9j/)|\.\.?/|file:/")  # a JPEG in base64 starts with /9j/
_SUFFIX = re.compile(r"\.[A-Za-z][A-Za-z0-9]{1,4}$")
_USER = re.compile(r"(?<=://)(?:[^/?#]*|[^/?#:\[]*:(?![0-9]+/)[^?#]*)@")  # a secret key may have slashes


def is_address(text: str) -> bool:
    is_likely = _SCHEME.match(text) or _STARTS_A_PATH.match(text) or _SUFFIX.search(text[-6:])
    return bool(is_likely) and len(text) <= MAX_CHARACTERS and "\n" not in text


def scheme_of(address: str) -> str:
    """Returns the scheme in lower case, or an empty string for a path."""
    return found[1].lower() if (found := _SCHEME.match(address)) else ""


def is_remote(place: object) -> bool:
    return isinstance(place, str) and scheme_of(place) in ("s3", "gs", "http", "https")


def shown(address: str) -> str:
    """Returns the address for logs and outputs: printable, truncated, and without user, password or signature."""
    place, _, query = _USER.sub("", address, count=1).partition("?")
    if scheme_of(address) not in ("", "s3", "gs"):
        place = re.split("[#;]", place)[0]
        query = query.partition("#")[0]
    elif query and "=" not in query:  # a name may have a question mark
        return plain(f"{place}?{query}")[:MAX_SHOWN_CHARACTERS]
    kept = "&".join(part for part in re.split("[&;]", query) if part.partition("=")[0].lower() in NAMING_PARAMETERS)
    return plain(f"{place}?{kept}" if kept else place)[:MAX_SHOWN_CHARACTERS]


def prefix_for(address: str) -> str:
    """Returns a --fetch-from prefix that would allow the address."""
    folder, slash, _ = shown(address).partition("?")[0].rpartition("/")
    if folder.endswith("/"):
        return "PREFIX"
    return f"{folder[:200]}/" if slash else "."

"""Reads objects under an allowed URL prefix."""

import re
from collections.abc import Callable
from urllib.parse import unquote, urljoin

from urllib3.exceptions import LocationParseError
from urllib3.util import Url, parse_url

from lpath_stream.common.web import is_temporary, seconds_to_wait
from lpath_stream.errors import ImageError
from lpath_stream.inputs.fetching.addresses import prefix_for
from lpath_stream.inputs.fetching.download import (
    Download,
    StoreRefusesError,
    denied,
    forbidden,
    missing,
    not_allowed,
)
from lpath_stream.inputs.fetching.http_pool import HttpPool, read_body
from lpath_stream.inputs.fetching.rules import FetchRules

PORTS = {"http": 80, "https": 443}
MOST_REDIRECTS = 5
# Servers differ in what they take for a step upwards, so none of its spellings is sent.
_STEP_UP = re.compile(r"[/\\]\.\.(?:[/\\;\s\0]|$)")


class Site:
    def __init__(self, prefix: str, rules: FetchRules, allows: Callable[[str], bool]) -> None:
        """Prepares a connection pool. `allows` decides whether a redirect's target may be fetched."""
        if (url := _normalised(prefix)) is None or url.query:
            raise ValueError("it is no URL, or has a user, a password or a query")
        self._origin = _origin(url)
        self._path = unquote(url.path or "").rstrip("/") + "/"
        self._allows = allows
        self._pool = HttpPool(url, rules)

    def holds(self, address: str) -> bool:
        url = _normalised(address)
        return url is not None and _origin(url) == self._origin and f"{unquote(url.path or '')}/".startswith(self._path)

    def read(self, address: str, download: Download) -> None:
        for _ in range(MOST_REDIRECTS + 1):
            location = self._get(address, download)
            if location is None:
                return
            try:
                address = urljoin(address, location)
            except ValueError:
                raise ImageError("fetch_failed", "the server redirects it to what is no URL") from None
            if _normalised(address) is None or not self._allows(address):
                raise not_allowed("the target of its redirect", f"to allow it, add --fetch-from {prefix_for(address)}")
        raise ImageError("fetch_failed", f"it is redirected over {MOST_REDIRECTS} times; send the final address")

    def _get(self, address: str, download: Download) -> str | None:
        """Downloads the object, or returns the location that it redirects to."""
        url = parse_url(address).url
        with self._pool.get(url, download) as answer:
            if location := answer.get_redirect_location():
                return location
            _check_status(answer.status, answer.headers.get("Retry-After"), is_signed="?" in url)
            read_body(answer, download)
            return None


def _check_status(status: int, retry_after: str | None, is_signed: bool) -> None:
    """A URL that is signed has credentials of its own, which can expire while the others hold."""
    if status in (429, 503):
        raise StoreRefusesError(f"HTTP {status}", seconds_to_wait(retry_after))
    if is_temporary(status):
        raise OSError(f"HTTP {status}")
    if status in (404, 410):
        raise missing()
    if status in (401, 403):
        advice = f"the server answers HTTP {status}, so sign the URL, and for longer than the worker may lag"
        raise forbidden(advice) if is_signed else denied(advice)
    if status != 200:
        raise ImageError("fetch_failed", f"the server answers HTTP {status}; check the address")


def _normalised(address: str) -> Url | None:
    """Parses a URL, or returns None for an unsafe one.

    It uses the request's own parser, so that the two can't disagree.
    """
    try:
        url = parse_url(address)
    except (LocationParseError, UnicodeError):
        return None
    path = url.path or ""
    while (decoded := unquote(path)) != path:
        path = decoded
    return url if url.scheme in PORTS and url.host and url.auth is None and not _STEP_UP.search(path) else None


def _origin(url: Url) -> tuple[str | None, str | None, int]:
    return url.scheme, url.host, url.port or PORTS[str(url.scheme)]

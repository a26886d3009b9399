"""HTTP requests to the servers that the settings name. A URL may hold a secret, so errors name only its host."""

import base64
import http.client
import math
import urllib.error
import urllib.request
from urllib.parse import urlsplit

from urllib3.exceptions import InvalidHeader
from urllib3.util import Retry

from lpath_stream.errors import LPathError, UnreachableError

TIMEOUT_SECONDS = 8
MAX_ANSWER_BYTES = 8 * 2**20
LONGEST_WAIT_SECONDS = 3600
TRY_AGAIN = (408, 425, 429)


class RefusedError(LPathError):
    """The server answered, and would answer the same again."""

    def __init__(self, message: str, status: int = 0, body: bytes = b"") -> None:
        super().__init__(message)
        self.status, self.body = status, body


class ThrottledError(UnreachableError):
    """The server wants fewer requests, and none for `seconds`."""

    def __init__(self, message: str, seconds: int = 0) -> None:
        super().__init__(message)
        self.seconds = seconds


def is_temporary(status: int) -> bool:
    return status >= 500 or status in TRY_AGAIN


def seconds_to_wait(retry_after: str | None) -> int:
    """Reads the header Retry-After, which holds seconds or a date."""
    try:
        return math.ceil(min(Retry().parse_retry_after(retry_after), LONGEST_WAIT_SECONDS)) if retry_after else 0
    except (InvalidHeader, ValueError):
        return 0


class _NoRedirects(urllib.request.HTTPRedirectHandler):
    """Refuses redirects, which would take the credentials to another host and turn a POST into a GET."""

    def redirect_request(self, *arguments: object, **keywords: object) -> None:
        return None


def request(server: str, url: str, headers: dict[str, str] | None = None, body: bytes | None = None) -> bytes:
    """Sends a GET, or a POST if there is a `body`, and returns the answer. Errors call the server `server`."""
    name = f"The {server} at {urlsplit(url).netloc}"
    opener = urllib.request.build_opener(_NoRedirects)
    try:
        with opener.open(urllib.request.Request(url, body, headers or {}), timeout=TIMEOUT_SECONDS) as answer:
            return bytes(answer.read(MAX_ANSWER_BYTES))
    except urllib.error.HTTPError as error:
        with error:
            if error.code == 429:
                raise ThrottledError(
                    f"{name} answered HTTP 429.", seconds_to_wait(error.headers.get("Retry-After"))
                ) from None
            if is_temporary(error.code):
                raise UnreachableError(f"{name} answered HTTP {error.code}.") from None
            message = f"{name} answered HTTP {error.code}. Check its address and the credentials."
            raise RefusedError(message, error.code, error.read(MAX_ANSWER_BYTES)) from None
    except (OSError, http.client.HTTPException) as error:
        cause = getattr(error, "reason", error) if isinstance(error, OSError) else type(error).__name__
        raise UnreachableError(f"{name} can't be reached ({cause}). Check its address.") from None


def basic_authorization(username: str, password: str) -> dict[str, str]:
    return {"Authorization": "Basic " + base64.b64encode(f"{username}:{password}".encode()).decode()}

"""HTTP requests to the servers that the settings name. A URL may hold a secret, so errors name only its host."""

import base64
import http.client
import urllib.error
import urllib.request
from urllib.parse import urlsplit

from lpath_stream.errors import LPathError, UnreachableError

TIMEOUT_SECONDS = 8
MAX_ANSWER_BYTES = 8 * 2**20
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
                wait = error.headers.get("Retry-After", "")
                raise ThrottledError(f"{name} answered HTTP 429.", int(wait[:9]) if wait.isdecimal() else 0) from None
            if is_temporary(error.code):
                raise UnreachableError(f"{name} answered HTTP {error.code}.") from None
            message = f"{name} answered HTTP {error.code}. Check its address and the credentials."
            raise RefusedError(message, error.code, error.read(MAX_ANSWER_BYTES)) from None
    except (OSError, http.client.HTTPException) as error:
        cause = getattr(error, "reason", error) if isinstance(error, OSError) else type(error).__name__
        raise UnreachableError(f"{name} can't be reached ({cause}). Check its address.") from None


def basic_authorization(username: str, password: str) -> dict[str, str]:
    return {"Authorization": "Basic " + base64.b64encode(f"{username}:{password}".encode()).decode()}

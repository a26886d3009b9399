"""Gets an object from Google Cloud Storage in one request. Arrow's client has no timeout, and hides the status."""

import json
import os
import threading
from contextlib import suppress
from functools import partial
from typing import Any
from urllib.parse import quote

import urllib3
from urllib3.util import parse_url

from lpath_stream.common.web import is_temporary, seconds_to_wait
from lpath_stream.common.wording import plain
from lpath_stream.errors import ImageError
from lpath_stream.inputs.fetching.download import Download, StoreRefusesError, denied, missing
from lpath_stream.inputs.fetching.http_pool import HttpPool, read_body
from lpath_stream.inputs.fetching.rules import FetchRules

ENDPOINT = "https://storage.googleapis.com"
SCOPE = "https://www.googleapis.com/auth/devstorage.read_only"
CURE = "check the credentials, such as GOOGLE_APPLICATION_CREDENTIALS, and their rights"


def emulator() -> str | None:
    host = os.environ.get("STORAGE_EMULATOR_HOST", "").rstrip("/")
    return (host if "://" in host else f"http://{host}") if host else None


class GcsObjects:
    def __init__(self, rules: FetchRules) -> None:
        self._endpoint, self._rules = emulator() or ENDPOINT, rules
        self._pool, self._signing_in = HttpPool(parse_url(self._endpoint), rules), threading.Lock()
        self._credentials: Any = None

    def read(self, path: str, download: Download) -> None:
        bucket, _, key = path.partition("/")
        url = f"{self._endpoint}/storage/v1/b/{bucket}/o/{quote(key, safe='')}?alt=media"
        with self._pool.get(url, download, self._authorization()) as answer:
            if answer.status != 200:
                raise self._blamed(answer.status, answer.read(2**14), answer.headers.get("Retry-After"))
            read_body(answer, download)

    def _blamed(self, status: int, body: bytes, retry_after: str | None) -> Exception:
        said = body.decode(errors="replace")
        with suppress(ValueError, KeyError, TypeError):
            said = str(json.loads(said)["error"]["message"])
        words = plain(f"HTTP {status}: {said}")[:300]
        if status == 404 and "bucket does not exist" not in said:
            return missing()
        if status == 400:  # such as one under a customer's key
            return ImageError("fetch_failed", f"Google won't give this object ({words}); mend that, and send it again")
        if status in (401, 403):
            self._credentials = None  # they may be better next time
            if status == 403:
                return denied(f"Google says {words}; {CURE}")
        if is_temporary(status) and status not in (429, 503):
            return OSError(words)
        return StoreRefusesError(words, seconds_to_wait(retry_after))

    def _authorization(self) -> dict[str, str]:
        if self._endpoint != ENDPOINT and "GOOGLE_APPLICATION_CREDENTIALS" not in os.environ:
            return {}
        import google.auth
        from google.auth.exceptions import GoogleAuthError
        from google.auth.transport.urllib3 import Request

        request: Any = Request(urllib3.PoolManager())  # type: ignore[no-untyped-call]
        request, headers = partial(request, timeout=self._rules.stall), dict[str, str]()
        with self._signing_in:
            try:
                credentials = self._credentials = self._credentials or google.auth.default([SCOPE], request)[0]
                credentials.before_request(request, "GET", self._endpoint, headers)
            except GoogleAuthError as error:
                raise StoreRefusesError(f"{plain(str(error))[:300]}; {CURE}") from None
        return headers

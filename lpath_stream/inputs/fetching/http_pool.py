"""Makes HTTP connections on which a download's deadline holds from the answer's first byte, headers included."""

import http.client
import io
import socket
import ssl
import urllib.request
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any
from urllib.parse import unquote

import urllib3
from urllib3.exceptions import HTTPError
from urllib3.util import Url, make_headers, parse_url

from lpath_stream.inputs.fetching.download import CHUNK_BYTES, Download
from lpath_stream.inputs.fetching.rules import FetchRules

_download = ContextVar[Download]("download")


class _TimedReader(io.RawIOBase):
    """A socket's own timeout starts anew with each byte."""

    def __init__(self, raw: Any) -> None:
        self._raw, self._download = raw, _download.get()

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> Any:
        self._download.check_time()
        return self._raw.readinto(buffer)

    def close(self) -> None:
        self._raw.close()
        super().close()


class _TimedResponse(http.client.HTTPResponse):
    def __init__(self, sock: socket.socket, *arguments: Any, **keywords: Any) -> None:
        super().__init__(sock, *arguments, **keywords)
        self.fp = io.BufferedReader(_TimedReader(self.fp.detach()))


def _timed(pool: Any) -> type:
    connection = type(pool.ConnectionCls.__name__, (pool.ConnectionCls,), {"response_class": _TimedResponse})
    return type(pool.__name__, (pool,), {"ConnectionCls": connection})


class HttpPool:
    def __init__(self, url: Url, rules: FetchRules) -> None:
        # One context for all: by itself, each new connection would load the authorities' certificates again.
        options: dict[str, Any] = {"maxsize": rules.concurrency, "timeout": rules.stall}
        options["ssl_context"] = ssl.create_default_context()
        proxy = urllib.request.getproxies().get(str(url.scheme))
        if not proxy or urllib.request.proxy_bypass(str(url.netloc)):
            self._pool = urllib3.PoolManager(**options)
        else:
            user = parse_url(proxy).auth
            headers = make_headers(proxy_basic_auth=user and unquote(user))
            self._pool = urllib3.ProxyManager(proxy, proxy_headers=headers, **options)
        self._pool.pool_classes_by_scheme = {
            scheme: _timed(kind) for scheme, kind in self._pool.pool_classes_by_scheme.items()
        }

    @contextmanager
    def get(
        self, url: str, download: Download, headers: dict[str, str] | None = None
    ) -> Iterator[urllib3.BaseHTTPResponse]:
        """Yields the answer before its body is read. It follows no redirect."""
        token = _download.set(download)
        try:
            options: dict[str, Any] = {"redirect": False, "retries": False, "preload_content": False}
            answer = self._pool.urlopen("GET", url, headers=headers or {}, **options)
            try:
                yield answer
            finally:
                answer.close()  # an answer that was read whole has given its connection back already
                answer.release_conn()
        except HTTPError as error:  # its own message may quote a signed URL
            cause = error.__cause__ or error.__context__
            raise OSError(str(cause) if isinstance(cause, OSError) else type(error).__name__) from None
        finally:
            _download.reset(token)


def read_body(answer: urllib3.BaseHTTPResponse, download: Download) -> None:
    download.expect(answer.length_remaining or 0)
    while chunk := answer.read1(CHUNK_BYTES, decode_content=True):
        download.write(chunk)

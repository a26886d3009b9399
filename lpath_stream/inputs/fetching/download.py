"""Defines one attempt to download an object, and the errors that it may end in."""

import tempfile
import threading
import time
from typing import Protocol

from lpath_stream.errors import ImageError
from lpath_stream.inputs.fetching.rules import FetchRules

# Many objects are fetched ahead of their turn, and a message doesn't tell their size. The large ones wait on disk.
IN_MEMORY_BYTES = 2 * 2**20
CHUNK_BYTES = 2**20


class TooSlowError(Exception):
    """The download was still progressing when its time ran out."""


class StoreRefusesError(OSError):
    """The store wants fewer requests, and none for `seconds`, or it refuses the worker. No object is to blame."""

    def __init__(self, message: str, seconds: float = 0) -> None:
        super().__init__(message)
        self.seconds = seconds


class DeniedError(ImageError):
    """The store denies an object, as it would all of them if the worker's credentials were wrong."""


class Download:
    def __init__(self, rules: FetchRules, cancelled: threading.Event) -> None:
        self._cancelled = cancelled
        self._max_bytes = rules.max_bytes
        self._deadline = time.monotonic() + rules.timeout
        self.file = tempfile.SpooledTemporaryFile(IN_MEMORY_BYTES, prefix="lpath-fetch-")  # noqa: SIM115

    def expect(self, size: int) -> None:
        if size > self._max_bytes:
            raise ImageError(
                "too_large", f"the object has over {self._max_bytes:,} bytes; downscale it, or raise --fetch-max-bytes"
            )

    def write(self, chunk: bytes) -> None:
        self.expect(self.file.tell() + len(chunk))
        self.check_time()
        self.file.write(chunk)

    def check_time(self) -> None:
        if time.monotonic() > self._deadline or self._cancelled.is_set():
            raise TooSlowError


class Store(Protocol):
    """Reads the objects under one allowed prefix."""

    def holds(self, address: str) -> bool: ...

    def read(self, address: str, download: Download) -> None:
        """Downloads one object. Raises ImageError if the store rejects the request, and OSError if the store fails."""


def not_allowed(what: str, advice: str) -> ImageError:
    return ImageError("address_not_allowed", f"{what} lies under no --fetch-from; {advice}")


def missing() -> ImageError:
    return ImageError("object_missing", "there is no such object; write it before its message, or raise --fetch-grace")


def denied(advice: str) -> DeniedError:
    return DeniedError("object_forbidden", f"the object may not be read; {advice}")


def forbidden(advice: str) -> ImageError:
    return ImageError("object_forbidden", f"the object may not be read; {advice}")

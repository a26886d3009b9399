"""One attempt at one object: where its bytes go, and how it may fail."""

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
    """The bytes kept coming, but not all in time."""


class Download:
    def __init__(self, rules: FetchRules, unwanted: threading.Event) -> None:
        self._unwanted = unwanted
        self._max_bytes, self._deadline = rules.max_bytes, time.monotonic() + rules.timeout
        self.file = tempfile.SpooledTemporaryFile(IN_MEMORY_BYTES, prefix="lpath-fetch-")  # noqa: SIM115

    def expect(self, size: int) -> None:
        if size > self._max_bytes:
            raise ImageError(
                "too_large", f"the object has over {self._max_bytes:,} bytes; downscale it, or raise --fetch-max-bytes"
            )

    def write(self, chunk: bytes) -> None:
        self.expect(self.file.tell() + len(chunk))
        if time.monotonic() > self._deadline or self._unwanted.is_set():
            raise TooSlowError
        self.file.write(chunk)


class Store(Protocol):
    """All that lies under one prefix."""

    def holds(self, address: str) -> bool: ...

    def read(self, address: str, download: Download) -> None:
        """Raises ImageError where the store has answered, and OSError where it has failed."""


def not_allowed(what: str, cure: str) -> ImageError:
    return ImageError("address_not_allowed", f"{what} lies under no --fetch-from; {cure}")


def missing() -> ImageError:
    return ImageError("object_missing", "there is no such object; write it before its message, or raise --fetch-grace")


def forbidden(cure: str) -> ImageError:
    return ImageError("object_forbidden", f"the object may not be read; {cure}")

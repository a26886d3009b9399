"""Speaks up when the worker's loop can't, because a call has not returned."""

import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Self

from lpath_stream.logs import get_logger

log = get_logger(__name__)

SLOW_SECONDS = 30.0


class Watchdog:
    def __init__(self) -> None:
        self._stage = ("start", time.monotonic())
        self._ended = threading.Event()

    def __enter__(self) -> Self:
        threading.Thread(target=self._watch, name="watchdog", daemon=True).start()
        return self

    def __exit__(self, *error: object) -> None:
        self._ended.set()

    @contextmanager
    def stage(self, name: str) -> Iterator[None]:
        self._stage = (name, time.monotonic())
        yield

    def _watch(self) -> None:
        while not self._ended.wait(SLOW_SECONDS / 2):
            name, since = self._stage
            if (seconds := time.monotonic() - since) > SLOW_SECONDS:
                log.warning("The worker has been in one step for long", stage=name, seconds=round(seconds))

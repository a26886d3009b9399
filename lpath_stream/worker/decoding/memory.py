"""Shares out the memory that the worker leaves, so that the kernel never has to kill anything in its container."""

import math
import threading
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import Protocol

from lpath_stream.common.loggers import get_logger
from lpath_stream.common.machine import resident_bytes, usable_memory

log = get_logger(__name__)

WORKERS_HEADROOM = 256 * 2**20  # for what it adds while a batch is decoded
LEAST_SHARE = 320 * 2**20  # the libraries, a batch, and a photo
MOST_WHILE_IDLE = 160 * 2**20
MEASURE_EVERY_SECONDS = 0.5  # it reads a dozen files
FOR_ANY_IMAGE = 2300 * 2**20  # the most pixels, in 16 bits with transparency


def memory_for_decoders() -> int | None:
    """Returns the bytes that are left for the decoders, or None where the system doesn't say."""
    return (limit := usable_memory()) and limit - resident_bytes() - WORKERS_HEADROOM


def memory_warning() -> str | None:
    if (total := memory_for_decoders()) is None or total >= FOR_ANY_IMAGE:
        return None
    is_bounded = total >= 2 * LEAST_SHARE
    risk = "the largest images will be dead letters" if is_bounded else "a large image may get the worker killed"
    return (
        f"Only {max(0, total) >> 20:,} MiB of memory are left for decoding, so {risk}. "
        f"With {(FOR_ANY_IMAGE - total) >> 20:,} MiB more, an image of 80 megapixels fits."
    )


def decoders_that_fit(wanted: int) -> int:
    """Returns how many decoders fit in memory, beside the one that draws pictures."""
    if warning := memory_warning():
        log.warning(warning)
    if (total := memory_for_decoders()) is None or wanted <= (most := max(1, total // LEAST_SHARE - 1)):
        return wanted
    log.warning("There is memory for only so many decoders", decoders=most, wanted=wanted)
    return most


class Restartable(Protocol):
    def resident_bytes(self) -> int: ...

    def close(self) -> None: ...


class DecoderSlots:
    """One for each decoder. Holding one or all of them yields the bytes that its process may take."""

    def __init__(self, count: int) -> None:
        self._count, self._claim, self._free = count, threading.Lock(), threading.Semaphore(count)
        self.decoders: list[Restartable] = []
        self._total: int | None = None
        self._measured_at = -math.inf

    @contextmanager
    def one(self) -> Iterator[int | None]:
        with self._free:
            if time.monotonic() > self._measured_at + MEASURE_EVERY_SECONDS:
                self._total, self._measured_at = memory_for_decoders(), time.monotonic()
            yield None if self._total is None else max(LEAST_SHARE, self._total // self._count)

    @contextmanager
    def all(self, decoder: Restartable) -> Iterator[int | None]:
        with self._claim, ExitStack() as held:
            for _ in range(self._count):
                held.enter_context(self._free)
            self._close_the_bloated()
            held.callback(self._close_the_bloated)
            total = memory_for_decoders()
            idle = sum(other.resident_bytes() for other in self.decoders if other is not decoder)
            yield None if total is None else max(LEAST_SHARE, total - idle)

    def _close_the_bloated(self) -> None:
        """A process may keep hundreds of megabytes after a large image."""
        for decoder in self.decoders:
            if decoder.resident_bytes() > MOST_WHILE_IDLE:
                decoder.close()

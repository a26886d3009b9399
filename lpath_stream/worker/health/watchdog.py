"""Speaks up when the worker's loop can't, because a call has not returned."""

import threading
import time
from typing import Self

from lpath_stream.common.loggers import get_logger

log = get_logger(__name__)

SLOW_SECONDS = 30.0


class Watchdog:
    def __init__(self, stuck_after: float) -> None:
        self._stuck_after = stuck_after
        self._stage = ("start", time.monotonic())
        self._ended = threading.Event()
        self.obstacle: str | None = "starting"  # what keeps a loop that turns from getting work done

    def __enter__(self) -> Self:
        threading.Thread(target=self._watch, name="watchdog", daemon=True).start()
        return self

    def __exit__(self, *error: object) -> None:
        self._ended.set()

    def enter(self, stage: str) -> None:
        self._stage = (stage, time.monotonic())

    def why_unhealthy(self) -> str | None:
        """Returns why the liveness check fails, or None. Only a stuck loop counts, since a restart mends no broker."""
        return self._stuck_for(self._stuck_after)

    def why_unready(self) -> str | None:
        return self._stuck_for(min(SLOW_SECONDS, self._stuck_after)) or self.obstacle

    def _stuck_for(self, limit: float) -> str | None:
        name, since = self._stage
        seconds = time.monotonic() - since
        return f"stuck in the step {name} for {seconds:.0f} s" if seconds > limit else None

    def _watch(self) -> None:
        while not self._ended.wait(SLOW_SECONDS / 2):
            name, since = self._stage
            if (seconds := time.monotonic() - since) > SLOW_SECONDS:
                log.warning("The worker has been in one step for long", stage=name, seconds=round(seconds))

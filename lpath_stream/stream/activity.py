"""Keeps the worker's counts, reports them, and tells when it has been idle for long enough."""

import time
from collections import Counter

from lpath_stream.logs import get_logger
from lpath_stream.stream.commits import Output
from lpath_stream.stream.intake import Batch, Intake
from lpath_stream.stream.topic_names import Topics

log = get_logger(__name__)

REPORT_SECONDS = 10


class Activity:
    def __init__(self, intake: Intake, topics: Topics, totals: Counter[str]) -> None:
        self._intake = intake
        self._topics = topics
        self.totals = totals
        totals.update(alerts=0, dead_letters=0, batches=0, records=0)
        self._reported = self.totals.copy()
        self._reported_at = self._busy_at = time.monotonic()
        self._was_joined = False

    def committed(self, batch: Batch, outputs: list[Output]) -> None:
        written = Counter(output.topic for output in outputs)
        alerts, dead_letters = written[self._topics.alerts], written[self._topics.dead_letters]
        self.totals.update(alerts=alerts, dead_letters=dead_letters, batches=1, records=len(batch.records))
        self._busy_at = time.monotonic()

    def idle_for(self, seconds: float) -> bool:
        """Idle is in the group, with a broker that confirms that nothing waits."""
        if not (self._intake.joined and self._was_joined):
            self._busy_at = time.monotonic()
        self._was_joined = self._intake.joined
        return self._was_joined and time.monotonic() - self._busy_at >= seconds and self._intake.lag() == 0

    def report_when_due(self) -> None:
        elapsed = time.monotonic() - self._reported_at
        if elapsed < REPORT_SECONDS:
            return
        if fresh := self.totals - self._reported:
            log.info("Working", **self.totals, records_per_second=round(fresh["records"] / elapsed, 1))
        elif not self._intake.joined:
            log.warning(
                "Not in the group yet: it is rebalancing, or the broker is away. Still trying.",
                cause=self._intake.silence(),
            )
        elif self._intake.lag() is None:
            log.warning("The broker doesn't answer, or the topic is gone. Still trying.", cause=self._intake.silence())
        self._reported, self._reported_at = self.totals.copy(), time.monotonic()

"""Keeps the worker's counts, reports them, and tells when it has been idle for long enough."""

import time
from collections import Counter

from lpath_stream.logs import get_logger
from lpath_stream.stream.intake import Intake
from lpath_stream.stream.processing import Processed, Processor
from lpath_stream.stream.watchdog import Watchdog

log = get_logger(__name__)

GAUGE_SECONDS, REPORT_SECONDS = 1, 10
NOT_JOINED = "Not in the group yet: it is rebalancing, or the broker is away"
NO_ANSWER = "The broker doesn't answer, or the topic is gone"


class Activity:
    def __init__(self, intake: Intake, processor: Processor, watchdog: Watchdog, totals: Counter[str]) -> None:
        self._intake, self._watchdog = intake, watchdog
        self._topics, self._metrics, self._states = processor.config.topics, processor.metrics, processor.states
        self.totals = totals
        totals.update(alerts=0, dead_letters=0, incidents=0, batches=0, records=0)
        self._reported = self.totals.copy()
        self._reported_at = self._gauged_at = self._busy_at = time.monotonic()
        self._was_joined, self._is_answered = False, True

    def committed(self, done: Processed) -> None:
        metrics, records, written = self._metrics, len(done.batch.records), Counter(own.topic for own in done.outputs)
        alerts, dead_letters = written[self._topics.alerts], written[self._topics.dead_letters]
        metrics.images.inc(records - dead_letters)
        metrics.alerts.inc(alerts)
        metrics.dead_letters.inc(dead_letters)
        metrics.batch_size.observe(records)
        for partition in done.scored_partitions:
            metrics.saw_image(partition)
        for incident in done.incidents:
            about = {"kind": incident.kind, "source": incident.source, "incident_id": incident.incident_id}
            if incident.state == "open":
                metrics.incidents.labels(incident.kind).inc()
                log.warning("An incident opened", **about, reasons=[reason.text for reason in incident.reasons])
            else:
                log.info("An incident closed", **about)
        opened = sum(incident.state == "open" for incident in done.incidents)
        self.totals.update(alerts=alerts, dead_letters=dead_letters, incidents=opened, batches=1, records=records)
        self._busy_at, self._is_answered = time.monotonic(), True

    def idle_for(self, seconds: float) -> bool:
        """Idle is in the group, with a broker that confirms that nothing waits."""
        if not (self._intake.joined and self._was_joined):
            self._busy_at = time.monotonic()
        self._was_joined = self._intake.joined
        return self._was_joined and time.monotonic() - self._busy_at >= seconds and self._intake.lag() == 0

    def report_when_due(self) -> None:
        now = time.monotonic()
        if now - self._reported_at >= REPORT_SECONDS:
            self._report(now - self._reported_at)
            self._reported, self._reported_at = self.totals.copy(), time.monotonic()
        self._watchdog.obstacle = NOT_JOINED if not self._intake.joined else None if self._is_answered else NO_ANSWER
        if now - self._gauged_at >= GAUGE_SECONDS and self._intake.joined:
            self._metrics.set_lags(self._intake.known_lags())
            self._metrics.set_open_incidents(self._states.open_incidents())
            self._gauged_at = now

    def _report(self, elapsed: float) -> None:
        if fresh := self.totals - self._reported:
            log.info("Working", **self.totals, records_per_second=round(fresh["records"] / elapsed, 1))
            return
        self._is_answered = not self._intake.joined or self._intake.lag() is not None
        if not (self._intake.joined and self._is_answered):
            log.warning(
                f"{NO_ANSWER if self._intake.joined else NOT_JOINED}. Still trying.", cause=self._intake.silence()
            )

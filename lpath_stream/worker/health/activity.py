"""Keeps the worker's counts, reports them, and tells when it has been idle for long enough."""

import time
from collections import Counter

from lpath_stream.common.loggers import get_logger
from lpath_stream.worker.batch_reader import BatchReader
from lpath_stream.worker.health.complaints import Complaints
from lpath_stream.worker.health.watchdog import Watchdog
from lpath_stream.worker.processing import Processed, Processor

log = get_logger(__name__)

GAUGE_SECONDS, REPORT_SECONDS = 1, 10
NAMED_SOURCES = 10
NOT_JOINED = "Not in the group yet: it is rebalancing, or the broker is away"
NO_ANSWER = "The broker doesn't answer, or the topic is gone"


class Activity:
    def __init__(self, reader: BatchReader, processor: Processor, watchdog: Watchdog, totals: Counter[str]) -> None:
        self._reader, self._watchdog = reader, watchdog
        self._topics, self._metrics, self._states = processor.config.topics, processor.metrics, processor.states
        self.totals = totals
        totals.update(alerts=0, dead_letters=0, incidents=0, batches=0, records=0)
        self._reported = self.totals.copy()
        self._reported_at = self._gauged_at = self._busy_at = time.monotonic()
        self._was_joined, self._is_answered = False, True
        self._learning: set[str | None] = set()
        self._complaints = Complaints()

    def committed(self, done: Processed) -> None:
        metrics, records, written = (
            self._metrics,
            len(done.batch.records),
            Counter(output.topic for output in done.outputs),
        )
        alerts, dead_letters = written[self._topics.alerts], written[self._topics.dead_letters]
        metrics.images.inc(records - dead_letters)
        metrics.alerts.inc(alerts)
        metrics.dead_letters.inc(dead_letters)
        self._complaints.note(done.errors, done.unscored_images, records)
        if done.unscored_images:
            metrics.unscored_images.inc(done.unscored_images)
            self.totals.update(unscored_images=done.unscored_images)
        if records:
            metrics.batch_size.observe(records)
        for limit, count in (+done.past_limits).items():
            metrics.past_limit.labels(limit).inc(count)
            self._complaints.note_limit(limit, count)
        for rows in done.rows:
            metrics.saw_image(rows.images.origins[0].partition)
        for incident in done.incidents:
            about = {"kind": incident.kind, "source": incident.source, "incident_id": incident.incident_id}
            if incident.state == "open":
                metrics.incidents.labels(incident.kind).inc()
                log.warning("An incident opened", **about, reasons=[reason.text for reason in incident.reasons])
            else:
                log.info("An incident closed", **about)
        opened = sum(incident.state == "open" for incident in done.incidents)
        self.totals.update(
            alerts=alerts, dead_letters=dead_letters, incidents=opened, batches=min(records, 1), records=records
        )
        if done.outputs:
            self._busy_at, self._is_answered = time.monotonic(), True

    def idle_for(self, seconds: float) -> bool:
        """Idle is in the group, with a broker that confirms that nothing waits."""
        if not (self._reader.joined and self._was_joined):
            self._busy_at = time.monotonic()
        self._was_joined = self._reader.joined
        return self._was_joined and time.monotonic() - self._busy_at >= seconds and self._reader.lag() == 0

    def report_when_due(self) -> None:
        now = time.monotonic()
        if now - self._reported_at >= REPORT_SECONDS:
            self._report(now - self._reported_at)
            self._reported, self._reported_at = self.totals.copy(), time.monotonic()
        self._watchdog.obstacle = NOT_JOINED if not self._reader.joined else None if self._is_answered else NO_ANSWER
        if now - self._gauged_at >= GAUGE_SECONDS and self._reader.joined:
            self._metrics.set_lags(self._reader.known_lags())
            self._metrics.set_open_incidents(self._states.open_incidents())
            self._note_cameras()
            self._gauged_at = now

    def _note_cameras(self) -> None:
        cameras = [entry for fleet in self._states.fleets().values() for entry in fleet.cameras.items()]
        learning = {source for source, watched in cameras if watched.is_learning}
        self._metrics.set_cameras(len(learning), len(cameras) - len(learning))
        news = {"These cameras are not watched while they learn what they look like": learning - self._learning}
        news["These cameras have learned, and are now watched"] = (self._learning - learning) & dict(cameras).keys()
        for event, sources in news.items():
            if sources:
                log.info(event, count=len(sources), sources=sorted(map(str, sources))[:NAMED_SOURCES])
        self._learning = learning

    def _report(self, elapsed: float) -> None:
        if fresh := self.totals - self._reported:
            log.info("Working", **self.totals, records_per_second=round(fresh["records"] / elapsed, 1))
            return
        self._is_answered = not self._reader.joined or self._reader.lag() is not None
        if not (self._reader.joined and self._is_answered):
            log.warning(
                f"{NO_ANSWER if self._reader.joined else NOT_JOINED}. Still trying.",
                cause=self._reader.member.silence(),
            )

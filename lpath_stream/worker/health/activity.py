"""Keeps the worker's counts, reports them, and tells when it has been idle for long enough."""

import time
from collections import Counter

import numpy as np

from lpath_stream.common.loggers import get_logger
from lpath_stream.errors import ImageError
from lpath_stream.stream.incidents import IncidentChange
from lpath_stream.stream.sources import Source
from lpath_stream.worker.batch_reader import BatchReader
from lpath_stream.worker.encoding import EncodedBatch
from lpath_stream.worker.health.metrics import Metrics
from lpath_stream.worker.health.warnings import RateLimitedWarnings
from lpath_stream.worker.health.watchdog import Watchdog
from lpath_stream.worker.streams import Streams

log = get_logger(__name__)

GAUGE_SECONDS, REPORT_SECONDS = 1, 10
NAMED_SOURCES = 10
NOT_JOINED = "Not in the group yet: it is rebalancing, or the broker is away"
NO_ANSWER = "The broker doesn't answer, or the topic is gone"


class Activity:
    def __init__(
        self, reader: BatchReader, streams: Streams, metrics: Metrics, watchdog: Watchdog, totals: Counter[str]
    ) -> None:
        self._reader, self._streams, self._metrics, self._watchdog = reader, streams, metrics, watchdog
        self.totals = totals
        totals.update(alerts=0, dead_letters=0, incidents=0, batches=0, records=0)
        self._reported = self.totals.copy()
        self._reported_at = self._gauged_at = self._busy_at = time.monotonic()
        self._was_joined, self._is_answered = False, True
        self._learning: set[str | None] = set()
        self._warnings = RateLimitedWarnings()

    def committed(self, encoded: EncodedBatch) -> None:
        metrics, counts, errors = self._metrics, Counter[str](), dict[str, ImageError]()
        for partition, _, images, step, *_ in encoded.steps:
            errors |= {origin.id: error for origin, error in zip(images.origins, images.errors, strict=True) if error}
            counts["records"] += len(images)
            counts["alerts"] += int(np.count_nonzero(is_ood := step.verdicts.get("is_ood", np.zeros(0, bool))))
            if len(images):
                metrics.by_source.count(images.sources, images.is_scored, is_ood)
            counts["unscored_images"] += sum(arrival.unscored_images for arrival in images.arrivals)
            counts["incidents"] += sum(incident.state == "open" for incident in step.incidents)
            if images.is_scored.any():
                metrics.saw_image(partition)
            for incident in step.incidents:
                self._log_incident(incident)
        records = counts["records"]
        metrics.images.inc(records - len(errors))
        metrics.alerts.inc(counts["alerts"])
        metrics.dead_letters.inc(len(errors))
        metrics.unscored_images.inc(counts["unscored_images"])
        if records:
            metrics.batch_size.observe(records)
        self._warnings.note(errors, counts["unscored_images"], records)
        for limit, count in (+encoded.past_limits).items():
            metrics.past_limit.labels(limit).inc(count)
            self._warnings.note_limit(limit, count)
        for (name, cause), count in encoded.null_fields.items():
            metrics.null_fields.labels(name, cause).inc(count)
            self._warnings.note_null_field(name, cause, count, records)
            counts["null_fields"] += count
        self.totals.update(counts + Counter(dead_letters=len(errors), batches=min(records, 1)))
        if encoded.steps:
            self._busy_at, self._is_answered = time.monotonic(), True

    def idle_for(self, seconds: float) -> bool:
        """Whether it has been in the group so long without work, and the broker confirms that nothing waits."""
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
            self._note_sources(list(self._streams.sources()))
            self._gauged_at = now

    def _log_incident(self, incident: IncidentChange) -> None:
        about = {"kind": incident.kind, "source": incident.source, "incident_id": incident.incident_id}
        about |= {"cause": incident.cause} if incident.cause else {}
        if incident.state == "open":
            self._metrics.incidents.labels(incident.kind).inc()
            log.warning("An incident opened", **about, reasons=[reason.text for reason in incident.reasons])
        else:
            log.info("An incident closed", **about)

    def _note_sources(self, all_sources: list[Source]) -> None:
        self._metrics.set_open_incidents(Counter(each.kind for source in all_sources for each in source.incidents))
        self._metrics.by_source.set_open_incidents(all_sources)
        states = [(source.name, source.state.is_learning) for source in all_sources if source.state]
        learning = {name for name, is_learning in states if is_learning}
        watched = [name for name, is_learning in states if is_learning is False]
        self._metrics.set_cameras(len(learning), len(watched))
        news = {
            "These cameras are not watched while they learn what they look like": learning - self._learning,
            "These cameras have learned, and are now watched": (self._learning - learning) & set(watched),
        }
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

"""The Prometheus metrics of single sources. The number of sources that get series of their own is bounded."""

import time
from collections import Counter as Tally
from collections.abc import Iterable
from typing import Any

import numpy as np
from numpy.typing import NDArray
from prometheus_client import CollectorRegistry, Counter, Gauge

from lpath_stream.stream.sources import Source

OTHERS = ""  # the label of the records without a source, and of the sources past the limit
MAKES_ROOM_AFTER_SECONDS = 86_400


class SourceMetrics:
    def __init__(self, registry: CollectorRegistry, most: int) -> None:
        self._most = most
        self._seen_at: dict[str, float] = {}  # the longest absent comes first
        shared: dict[str, Any] = {"namespace": "lpath_source", "registry": registry if most else None}
        self._images = Counter("images", "Images scored and committed", ["source"], **shared)
        self._alerts = Counter("alerts", "Alerts committed", ["source"], **shared)
        self._dead_letters = Counter("dead_letters", "Dead letters committed", ["source"], **shared)
        self._open = Gauge("open_incidents", "Open incidents", ["source", "kind", "cause"], **shared)
        self._open_labels: set[tuple[str, str, str]] = set()

    def count(self, sources: list[str | None], is_scored: NDArray[np.bool_], is_ood: NDArray[np.bool_]) -> None:
        if not self._most:
            return
        for (source, scored, flagged), count in Tally(
            zip(sources, is_scored.tolist(), is_ood.tolist(), strict=True)
        ).items():
            label = self._label(source)
            self._images.labels(label).inc(count if scored else 0)
            self._alerts.labels(label).inc(count if flagged else 0)
            self._dead_letters.labels(label).inc(0 if scored else count)

    def set_open_incidents(self, sources: Iterable[Source]) -> None:
        if not self._most:
            return
        counts = Tally(
            (self._label(source.name), incident.kind, incident.cause or "")
            for source in sources
            for incident in source.incidents
        )
        for labels in self._open_labels - counts.keys():
            self._open.remove(*labels)
        for labels, count in counts.items():
            self._open.labels(*labels).set(count)
        self._open_labels = set(counts)

    def _label(self, source: str | None) -> str:
        now = time.monotonic()
        if source is None:
            return OTHERS
        if source not in self._seen_at and len(self._seen_at) >= self._most:
            oldest = next(iter(self._seen_at))
            if now - self._seen_at[oldest] < MAKES_ROOM_AFTER_SECONDS:
                return OTHERS
            del self._seen_at[oldest]
            for counter in (self._images, self._alerts, self._dead_letters):
                counter.labels(oldest)  # it may have had only an incident
                counter.remove(oldest)
        self._seen_at.pop(source, None)
        self._seen_at[source] = now
        return source

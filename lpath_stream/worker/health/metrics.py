"""The worker's Prometheus metrics. docs/reference/operations.md lists them."""

import math
import time
from collections import Counter as Tally
from contextlib import AbstractContextManager
from typing import Any

from prometheus_client import CollectorRegistry, Counter, Gauge, Histogram, ProcessCollector

from lpath_stream.stream.incidents import KINDS
from lpath_stream.worker.health.source_metrics import SourceMetrics
from lpath_stream.worker.health.warnings import PAST_LIMITS

STAGES = ("read", "decode", "features", "score", "encode", "commit")
SECONDS = (0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 10, 30)


class Metrics:
    """Holds the metrics. The number of series is bounded."""

    def __init__(self, most_sources: int = 0) -> None:
        self.registry = CollectorRegistry()
        ProcessCollector(registry=self.registry)
        shared: dict[str, Any] = {"namespace": "lpath", "registry": self.registry}
        self.images = Counter("images", "Images scored and committed", **shared)
        self.alerts = Counter("alerts", "Alerts committed", **shared)
        self.dead_letters = Counter("dead_letters", "Dead letters committed", **shared)
        self.unscored_images = Counter("unscored_images", "Further frames in a camera's messages", **shared)
        self.incidents = Counter("incidents", "Incidents opened", ["kind"], **shared)
        self.evidence_skipped = Counter("evidence_skipped", "Pictures that were due, and not kept", ["role"], **shared)
        self.past_limit = Counter("past_limit", "Records and outputs that were past a limit", ["limit"], **shared)
        self.null_fields = Counter("null_fields", "Rows in which a field is null", ["field", "cause"], **shared)
        self.retries = Counter(
            "retries", "Times that the worker went back to its last commit after a failure", **shared
        )
        self.batch_size = Histogram("batch_size", "Records in a batch", buckets=[4**n for n in range(7)], **shared)
        self.bundle_refused = Gauge("bundle_refused", "1 while the bundle on disk has been refused", **shared)
        self.ready = Gauge("ready", "1 while /readyz answers 200", **shared)
        self._stages = Histogram("stage_seconds", "Time of a batch in each stage", ["stage"], buckets=SECONDS, **shared)
        self._open = Gauge("open_incidents", "Open incidents in this worker's partitions", ["kind"], **shared)
        self._lag = Gauge("lag_records", "Offsets that wait in a partition of this worker's", ["partition"], **shared)
        self._age = Gauge(
            "last_image_age_seconds",
            "Since an image was committed, or the partition was taken",
            ["partition"],
            **shared,
        )
        self._cameras = Gauge("cameras", "Cameras in this worker's partitions", ["state"], **shared)
        self._model = Gauge("model_info", "1 for the running model", ["model_id"], **shared)
        self._rate = Gauge("false_alarm_rate", "The false-alarm rate in force", **shared)
        self.by_source = SourceMetrics(self.registry, most_sources)
        self._image_times: dict[int, float] = {}
        for kind in KINDS:
            self.incidents.labels(kind)
        for limit in PAST_LIMITS:
            self.past_limit.labels(limit)
        for stage in STAGES:
            self._stages.labels(stage)
        self.set_open_incidents(Tally())

    def timing(self, stage: str) -> AbstractContextManager[object]:
        return self._stages.labels(stage).time()

    def spent(self, stage: str, seconds: float) -> None:
        self._stages.labels(stage).observe(seconds)

    def set_model(self, model_id: str, false_alarm_rate: float) -> None:
        self._model.clear()
        self._model.labels(model_id).set(1)
        self._rate.set(false_alarm_rate)

    def set_open_incidents(self, counts: Tally[str]) -> None:
        for kind in KINDS:
            self._open.labels(kind).set(counts[kind])

    def set_cameras(self, learning: int, watched: int) -> None:
        self._cameras.labels("learning").set(learning)
        self._cameras.labels("watched").set(watched)

    def set_lags(self, lags: dict[int, int]) -> None:
        """Sets the lag of every partition that the worker owns, and drops the others."""
        for partition in self._image_times.keys() - lags.keys():
            del self._image_times[partition]
            self._lag.remove(partition)
            self._age.remove(partition)
        for partition, lag in lags.items():
            if partition not in self._image_times:
                self.saw_image(partition)
            self._lag.labels(partition).set(lag)

    def saw_image(self, partition: int) -> None:
        if partition not in self._image_times:
            self._lag.labels(partition)
            self._age.labels(partition).set_function(
                lambda: time.monotonic() - self._image_times.get(partition, math.nan)
            )
        self._image_times[partition] = time.monotonic()

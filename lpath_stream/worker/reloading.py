"""Takes a new bundle into use when one appears at the path of the old one."""

import time
from collections.abc import Callable

from lpath_stream.common.loggers import get_logger
from lpath_stream.common.machine import release_freed_memory
from lpath_stream.errors import UsageError
from lpath_stream.model.bundle import Bundle
from lpath_stream.model.bundle_files import file_stamps
from lpath_stream.model.monitor import Monitor
from lpath_stream.worker.config import BundlePlace
from lpath_stream.worker.group_settings import check_same_detector
from lpath_stream.worker.health.metrics import Metrics

log = get_logger(__name__)

LOOK_SECONDS = 2.0


class Reloader:
    def __init__(
        self,
        monitor: Monitor,
        place: BundlePlace | None,
        metrics: Metrics,
        check: Callable[[Bundle], None] = lambda bundle: None,
    ) -> None:
        self._monitor, self._place, self._metrics, self._check = monitor, place, metrics, check
        self._seen = place.stamps if place else None
        self._looked_at = time.monotonic()
        self._announce(monitor)
        release_freed_memory()

    def current(self) -> Monitor:
        if self._place and time.monotonic() - self._looked_at >= LOOK_SECONDS:
            if (stamps := file_stamps(self._place.path)) != self._seen:
                self._seen = stamps
                self._load(self._place)
            self._looked_at = time.monotonic()
        return self._monitor

    def _announce(self, monitor: Monitor) -> None:
        self._metrics.set_model(monitor.model_id, monitor.false_alarm_rate)
        if blind_spot := monitor.bundle.blind_spot:
            log.warning(blind_spot, model_id=monitor.model_id)

    def _load(self, place: BundlePlace) -> None:
        old = self._monitor
        try:
            if (bundle := Bundle.load(place.path)).model_id != old.model_id:
                check_same_detector(bundle.detector.name, old.bundle.detector.name)
                self._check(bundle)
                if bundle.takes_vectors != old.bundle.takes_vectors:
                    raise UsageError("One of the two bundles takes images, and the other vectors. Restart the worker.")
                self._monitor = new = Monitor(bundle, old.device, place.false_alarm_rate)
                self._announce(new)
                log.info("A new bundle is live", model_id=new.model_id, was=old.model_id, rate=new.false_alarm_rate)
        except Exception as error:  # whatever is wrong with it, the old one is known to work
            log.error(
                "The bundle on disk is refused; the old one keeps running", cause=str(error), model_id=old.model_id
            )
            self._metrics.bundle_refused.set(1)
        else:
            self._metrics.bundle_refused.set(0)

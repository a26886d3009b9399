"""What a camera worker attends to between records: operators' requests, and cameras that are overdue."""

import time

from lpath_stream.common.loggers import get_logger
from lpath_stream.common.machine import now_ms
from lpath_stream.errors import LPathError
from lpath_stream.kafka.cluster import Cluster
from lpath_stream.kafka.consumer import Record
from lpath_stream.kafka.topic_admin import TopicAdmin
from lpath_stream.kafka.topic_reader import TopicReader
from lpath_stream.log.requests import AcceptRequest
from lpath_stream.model.monitor import Monitor
from lpath_stream.worker.batch_reader import Batch, BatchReader
from lpath_stream.worker.preflight import LOG_CONFIGS
from lpath_stream.worker.processing import Processor

log = get_logger(__name__)

CHECK_SECONDS, REOPEN_SECONDS = 0.25, 60


class ControlTopic:
    """Every worker reads all of it, outside the group. A camera's state knows which `requests` it has taken."""

    def __init__(self, cluster: Cluster, name: str, requests: list[AcceptRequest]) -> None:
        self._cluster, self._name, self.requests = cluster, name, requests
        self._reader: TopicReader | None = None
        self._open_at = 0.0

    def close(self) -> None:
        if self._reader:
            self._reader.close()
        self._reader = None

    def read(self) -> None:
        """Watching the cameras matters more than this, so its failures are only logged."""
        try:
            records = self._reader.poll(0) if self._reader else self._open()
        except LPathError as error:
            log.error("Requests from `accept` can't be read; trying again later", topic=self._name, cause=str(error))
            self.close()
        else:
            self.requests += filter(None, (AcceptRequest.decode(record.value) for record in records))

    def _open(self) -> list[Record]:
        if time.monotonic() < self._open_at:
            return []
        self._open_at = time.monotonic() + REOPEN_SECONDS
        with TopicAdmin(self._cluster) as admin:
            self._reader = TopicReader(self._cluster, [admin.ensure(self._name, 1, LOG_CONFIGS)])
        self.requests.clear()
        return [record for records in self._reader.until_end() for record in records]


class Interruptions:
    def __init__(self, control: ControlTopic, reader: BatchReader, processor: Processor) -> None:
        self._control, self._reader, self._processor = control, reader, processor
        self._check_at = 0.0

    def idle_batch(self, monitor: Monitor) -> Batch | None:
        """Where a partition has something to attend to, and no record to do it with."""
        if not monitor.bundle.preprocessing.has_descriptor or time.monotonic() < self._check_at:
            return None
        self._control.read()
        if not self._reader.joined:
            return None
        self._check_at, rules = time.monotonic() + CHECK_SECONDS, self._processor.config.incidents
        due = [
            partition
            for partition, fleet in self._processor.states.fleets().items()
            if self._processor.accepts(fleet, partition, now_ms()) or fleet.has_overdue(now_ms(), rules)
        ]
        return self._reader.idle_batch(due) if due else None

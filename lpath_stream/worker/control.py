"""Reads `T.control`, which brings the requests of `accept`."""

import time

from lpath_stream.common.loggers import get_logger
from lpath_stream.errors import LPathError
from lpath_stream.kafka.cluster import Cluster
from lpath_stream.kafka.consumer import Record
from lpath_stream.kafka.topic_admin import TopicAdmin
from lpath_stream.kafka.topic_reader import TopicReader
from lpath_stream.log.requests import AcceptRequest
from lpath_stream.worker.preflight import LOG_CONFIGS

log = get_logger(__name__)

REOPEN_SECONDS = 60


class ControlTopic:
    """Every worker reads all of it, outside the group. A source's state knows which `requests` it has taken."""

    def __init__(self, cluster: Cluster, name: str, is_needed: bool) -> None:
        self._cluster, self._name, self._is_needed = cluster, name, is_needed
        self.requests: list[AcceptRequest] = []
        self._reader: TopicReader | None = None
        self._open_at = 0.0

    def close(self) -> None:
        if self._reader:
            self._reader.close()
        self._reader = None

    def read(self) -> None:
        """Reads new requests. Watching matters more, so a failure is only logged."""
        if not self._is_needed:
            return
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

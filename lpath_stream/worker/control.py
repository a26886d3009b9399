"""Reads `T.control`, which brings the requests of `accept` and `erase`."""

import time

from lpath_stream.common.loggers import get_logger
from lpath_stream.errors import LPathError
from lpath_stream.kafka.cluster import Cluster
from lpath_stream.kafka.consumer import Record
from lpath_stream.kafka.topic_admin import TopicAdmin
from lpath_stream.kafka.topic_reader import TopicReader
from lpath_stream.log.requests import Request
from lpath_stream.worker.retention import NOT_COMPACTED

log = get_logger(__name__)

REOPEN_SECONDS = 60


class ControlTopic:
    """Every worker reads all of it, outside the group. A source's state knows which `requests` it has taken."""

    def __init__(self, cluster: Cluster, name: str, is_needed: bool, is_useful: bool = False) -> None:
        """It `is_useful` to a worker that has sources to erase, which does without it in silence if it is denied."""
        self._cluster, self._name, self._is_needed, self._is_useful = cluster, name, is_needed, is_useful
        self.requests: list[Request] = []
        self._reader: TopicReader | None = None
        self._open_at = 0.0

    def close(self) -> None:
        if self._reader:
            self._reader.close()
        self._reader = None

    def read(self) -> None:
        """Reads new requests. Watching matters more, so a failure is only logged."""
        if not (self._is_needed or self._is_useful):
            return
        try:
            records = self._reader.poll(0) if self._reader else self._open()
        except LPathError as error:
            say = log.error if self._is_needed else log.debug
            say("Requests from `accept` can't be read; trying again later", topic=self._name, cause=str(error))
            self.close()
        else:
            self.requests += filter(None, (Request.decode(record.value) for record in records))

    def _open(self) -> list[Record]:
        if time.monotonic() < self._open_at:
            return []
        self._open_at = time.monotonic() + REOPEN_SECONDS
        with TopicAdmin(self._cluster) as admin:
            self._reader = TopicReader(self._cluster, [admin.ensure(self._name, 1, NOT_COMPACTED)])
        self.requests.clear()
        return [record for records in self._reader.until_end() for record in records]

"""Writes records, and reports as written only what the broker has acknowledged."""

from collections import deque
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, TypeAlias

from kafka.errors import KafkaError

from lpath_stream.kafka.client_fixes import close_producer, limit_requests, limit_transaction_waits, send_as_it_is
from lpath_stream.kafka.cluster import Cluster
from lpath_stream.kafka.consumer import Commit, Partition, client_offsets
from lpath_stream.kafka.failures import translate_errors

MAX_UNACKNOWLEDGED_BYTES = 32 * 2**20
RECORD_OVERHEAD_BYTES = 256
DELIVERY_TIMEOUT_MS = 30_000
REQUEST_TIMEOUT_MS = 25_000  # Azure Event Hubs may take 20 s to answer
MAX_REQUEST_BYTES = 1_000_000  # and takes 1,046,528 with all the framing
CLOSE_SECONDS = 2
# The topic, the key, the value, the partition, the headers, the timestamp, and whether to compress it.
Outgoing: TypeAlias = tuple[
    str, bytes | None, bytes | None, int | None, Sequence[tuple[str, bytes | None]], int | None, bool | None
]


class BatchProducer:
    """Writes batches, each as a transaction if it has a `transactional_id`.

    After a failed call, it may only be closed.
    """

    def __init__(self, cluster: Cluster, max_message_bytes: int, transactional_id: str | None, timeout: int) -> None:
        self.step_seconds = (timeout if transactional_id else max(timeout, REQUEST_TIMEOUT_MS // 1000)) + 2
        self._client = cluster.producer(
            max_message_bytes,
            transactional_id=transactional_id,
            enable_idempotence=transactional_id is not None,
            # Small feature files are mostly alike, and any client reads gzip. Brokers without transactions may not.
            compression_type="gzip" if transactional_id else None,
            max_in_flight_requests_per_connection=1,
            transaction_timeout_ms=timeout * 1000,
            # Longer than the transaction's, so that the broker aborts it before the client could drop a record.
            delivery_timeout_ms=timeout * 2000 + REQUEST_TIMEOUT_MS,
            request_timeout_ms=REQUEST_TIMEOUT_MS,
            max_block_ms=self.step_seconds * 1000,
        )
        limit_requests(self._client, MAX_REQUEST_BYTES)

    @translate_errors()
    def init_transactions(self) -> None:
        limit_transaction_waits(self._client, self.step_seconds)
        self._client.init_transactions()

    @translate_errors()
    def begin(self) -> None:
        self._client.begin_transaction()

    @translate_errors()
    def deliver(self, messages: Iterable[Outgoing]) -> list[tuple[int, int]]:
        """Sends the messages, and returns the partition and offset of each."""
        sent = []
        try:
            for message in messages:
                sent.append(send_as_it_is(self._client, *message))
        except KafkaError as error:  # after one record has failed, `send` fails too, and hides why
            raise next((future.exception for future in sent if future.failed()), error) from None
        self._client.flush(self.step_seconds)
        # Neither `flush` nor a commit reports a record that expired.
        return [(place.partition, place.offset) for place in (future.get(self.step_seconds) for future in sent)]

    @translate_errors()
    def commit(self, commits: Mapping[Partition, Commit], membership: object) -> None:
        self._client.send_offsets_to_transaction(client_offsets(commits), membership)
        self._client.commit_transaction()

    def close(self) -> None:
        close_producer(self._client, CLOSE_SECONDS)


class StreamProducer:
    """Writes any number of records, and bounds the memory of unacknowledged ones, which kafka-python does not."""

    def __init__(self, cluster: Cluster, limit: int) -> None:
        self._client = cluster.producer(
            limit, delivery_timeout_ms=DELIVERY_TIMEOUT_MS, request_timeout_ms=REQUEST_TIMEOUT_MS
        )
        limit_requests(self._client, MAX_REQUEST_BYTES)
        self._waiting: deque[tuple[Any, int]] = deque()
        self._bytes = self.acknowledged = 0

    @translate_errors()
    def send(
        self,
        topic: str,
        key: bytes | None,
        value: bytes,
        timestamp: int | None = None,
        headers: Sequence[tuple[str, bytes | None]] = (),
        partition: int | None = None,
    ) -> None:
        sent = self._client.send(topic, value, key, list(headers), partition, timestamp)
        self._waiting.append((sent, len(value) + RECORD_OVERHEAD_BYTES))
        self._bytes += len(value) + RECORD_OVERHEAD_BYTES
        self.flush(MAX_UNACKNOWLEDGED_BYTES)

    @translate_errors()
    def flush(self, down_to_bytes: int = 0) -> None:
        while self._waiting and (self._bytes > down_to_bytes or self._waiting[0][0].is_done):
            future, size = self._waiting.popleft()
            future.get(timeout=2 * DELIVERY_TIMEOUT_MS / 1000)
            self._bytes -= size
            self.acknowledged += 1

    def close(self) -> None:
        close_producer(self._client, CLOSE_SECONDS)

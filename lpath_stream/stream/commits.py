"""The one owner of commits: a batch's outputs and its offsets leave through here, in that order."""

import threading
import uuid
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any, NamedTuple

from kafka import KafkaConsumer, KafkaProducer
from kafka.errors import CommitFailedError, KafkaError

from lpath_stream.errors import LPathError
from lpath_stream.stream.client_fixes import close_producer, limit_transaction_waits
from lpath_stream.stream.cluster import Cluster
from lpath_stream.stream.intake import Batch
from lpath_stream.stream.notes import Note
from lpath_stream.stream.worker_config import WorkerConfig

CLOSE_SECONDS = 2


class Output(NamedTuple):
    topic: str
    key: bytes | None
    value: bytes
    state_of: int | None = None  # the input partition whose commit must point to it


class Committer:
    """After `commit` has raised, nothing is known of the batch: call `connect`, then rewind."""

    def __init__(self, cluster: Cluster, consumer: KafkaConsumer, config: WorkerConfig, max_message_bytes: int) -> None:
        self._cluster = cluster
        self._consumer = consumer
        self._prefix = config.topics.prefix
        self._max_message_bytes = max_message_bytes
        self._timeout = config.session_timeout  # how long a killed worker's transaction holds up its readers
        self._step_seconds = self._timeout + 2
        # The group's generation fences other workers, so the id only has to be this process's own.
        self._transactional_id = f"{config.group}.{uuid.uuid4().hex}" if config.delivery == "exactly-once" else None
        self._producer: KafkaProducer | None = None
        self._was_fenced = False

    @property
    def connected(self) -> bool:
        return self._producer is not None

    @property
    def needs_consumer(self) -> bool:
        return self._transactional_id is None

    def connect(self) -> None:
        """Starting again under the same id settles the last producer's transaction, and fences it."""
        self._was_fenced = False
        self._producer = producer = self._cluster.producer(
            self._max_message_bytes,
            transactional_id=self._transactional_id,
            enable_idempotence=self._transactional_id is not None,
            max_in_flight_requests_per_connection=1,
            transaction_timeout_ms=self._timeout * 1000,
            # Longer than the transaction's, so that the broker aborts it before the client could drop a record.
            delivery_timeout_ms=self._timeout * 2000,
            request_timeout_ms=self._timeout * 800,
            max_block_ms=self._step_seconds * 1000,
        )
        if self._transactional_id:
            limit_transaction_waits(producer, self._step_seconds)
            with self._or_discard_producer():
                producer.init_transactions()

    def commit(self, batch: Batch, outputs: list[Output]) -> None:
        producer = self._producer
        assert producer is not None
        with self._or_discard_producer():
            if self._transactional_id:
                producer.begin_transaction()
            places = self._deliver(producer, outputs)
            notes = defaultdict[int, Note](lambda: Note(self._prefix))
            for output, place in zip(outputs, places, strict=True):
                if output.state_of is not None:
                    notes[output.state_of] = Note(self._prefix, (place.partition, place.offset))
            if self._transactional_id:
                producer.send_offsets_to_transaction(batch.next_offsets(notes), batch.membership)
                producer.commit_transaction()
            else:
                self._consumer.commit(batch.next_offsets(notes), timeout_ms=self._step_seconds * 1000)

    def close(self) -> None:
        if self._was_fenced and self._transactional_id:  # or its transaction would hold up readers until it expires
            with suppress(KafkaError, LPathError):
                self.connect()
        if self._producer is not None:
            close_producer(self._producer, CLOSE_SECONDS)
            self._producer = None

    def _deliver(self, producer: KafkaProducer, outputs: list[Output]) -> list[Any]:
        sent = []
        try:
            for output in outputs:
                sent.append(producer.send(output.topic, output.value, output.key))
        except KafkaError as error:  # after one record has failed, `send` fails too, and hides why
            raise next((future.exception for future in sent if future.failed()), error) from None
        producer.flush(self._step_seconds)
        # Neither `flush` nor a commit reports a record that expired.
        return [future.get(self._step_seconds) for future in sent]

    @contextmanager
    def _or_discard_producer(self) -> Iterator[None]:
        """A producer that has failed once would slip its aborted offsets into its next transaction."""
        try:
            yield
        except BaseException as error:
            self._was_fenced = isinstance(error, CommitFailedError)
            failed, self._producer = self._producer, None
            threading.Thread(target=close_producer, args=(failed, CLOSE_SECONDS), daemon=True).start()
            raise

"""The one owner of commits: a batch's outputs and its offsets leave through here, in that order."""

import threading
import uuid
from collections.abc import Callable
from concurrent.futures import Future
from typing import NamedTuple

from kafka import ConsumerGroupMetadata, KafkaConsumer, KafkaProducer, OffsetAndMetadata, TopicPartition, errors

from lpath_stream.errors import LPathError
from lpath_stream.stream.client_fixes import close_producer
from lpath_stream.stream.cluster import Cluster
from lpath_stream.stream.intake import Batch
from lpath_stream.stream.worker_config import WorkerConfig

# How long a killed worker's open transaction holds up its partitions and their readers.
TRANSACTION_TIMEOUT_MS = 10_000
# Longer than the transaction's, so that the broker aborts it before the client could drop a record from it.
DELIVERY_TIMEOUT_MS = 20_000
REQUEST_TIMEOUT_MS = 8000
COMMIT_SECONDS = 12.0
CLOSE_SECONDS = 2


class Output(NamedTuple):
    topic: str
    key: bytes | None
    value: bytes


class Committer:
    """After `commit` has raised, nothing is known of the batch: call `connect`, then rewind."""

    def __init__(self, cluster: Cluster, consumer: KafkaConsumer, config: WorkerConfig, max_message_bytes: int) -> None:
        self._cluster = cluster
        self._consumer = consumer
        self._prefix = config.topics.prefix
        self._max_message_bytes = max_message_bytes
        # The group's generation fences other workers, so the id only has to be this process's own.
        self._transactional_id = f"{config.group}.{uuid.uuid4().hex}" if config.delivery == "exactly-once" else None
        self._producer: KafkaProducer | None = None

    @property
    def connected(self) -> bool:
        return self._producer is not None

    def connect(self) -> None:
        """Starting again under the same id settles the last producer's transaction, and fences it."""
        self._producer = producer = self._cluster.producer(
            self._max_message_bytes,
            transactional_id=self._transactional_id,
            enable_idempotence=self._transactional_id is not None,
            max_in_flight_requests_per_connection=1,
            transaction_timeout_ms=TRANSACTION_TIMEOUT_MS,
            delivery_timeout_ms=DELIVERY_TIMEOUT_MS,
            request_timeout_ms=REQUEST_TIMEOUT_MS,
            max_block_ms=int(COMMIT_SECONDS * 1000),
        )
        if self._transactional_id:
            self._or_discard_producer(producer.init_transactions)

    def commit(self, batch: Batch, outputs: list[Output]) -> None:
        producer = self._producer
        assert producer is not None
        offsets = batch.next_offsets(note=self._prefix)  # tells a starting worker where this group writes
        if self._transactional_id:
            self._or_discard_producer(lambda: _transact(producer, outputs, offsets, batch.membership))
        else:
            self._or_discard_producer(lambda: _deliver(producer, outputs))
            self._consumer.commit(offsets, timeout_ms=COMMIT_SECONDS * 1000)

    def close(self) -> None:
        if self._producer is not None:
            close_producer(self._producer, CLOSE_SECONDS)
            self._producer = None

    def _or_discard_producer(self, step: Callable[[], None]) -> None:
        """A producer that has failed once would slip its aborted offsets into its next transaction."""
        try:
            _within_deadline(step)
        except BaseException:
            failed, self._producer = self._producer, None
            threading.Thread(target=close_producer, args=(failed, CLOSE_SECONDS), daemon=True).start()
            raise


def is_permanent(error: Exception) -> bool:
    """Whether trying again can't help."""
    return isinstance(
        error,
        errors.AuthorizationError
        | errors.IncompatibleBrokerVersion
        | errors.UnsupportedVersionError
        | errors.MessageSizeTooLargeError
        | errors.RecordListTooLargeError
        | errors.InvalidRecordError
        | errors.InvalidTransactionTimeoutError
        | errors.InvalidSessionTimeoutError
        | errors.InconsistentGroupProtocolError,
    )


def refusal(error: Exception) -> LPathError:
    return LPathError(
        f"Kafka refused the worker, and would again: {error}. No input was skipped. Check the ACLs, and "
        "that the output topics are not compacted and take messages of 256 KiB. For a broker without "
        "transactions, use --delivery at-least-once."
    )


def _transact(
    producer: KafkaProducer,
    outputs: list[Output],
    offsets: dict[TopicPartition, OffsetAndMetadata],
    membership: ConsumerGroupMetadata,
) -> None:
    producer.begin_transaction()
    _deliver(producer, outputs)
    producer.send_offsets_to_transaction(offsets, membership)
    producer.commit_transaction()


def _deliver(producer: KafkaProducer, outputs: list[Output]) -> None:
    sent = []
    try:
        for output in outputs:
            sent.append(producer.send(output.topic, output.value, output.key))
    except errors.KafkaError as error:  # after one record has failed, `send` fails too, and hides why
        raise next((future.exception for future in sent if future.failed()), error) from None
    producer.flush()
    for future in sent:  # neither `flush` nor a commit reports a record that expired
        future.get()


def _within_deadline(step: Callable[[], None]) -> None:
    """kafka-python's transaction calls have no timeout, and block for as long as the broker is away."""
    outcome: Future[None] = Future()

    def run() -> None:
        try:
            step()
        except Exception as error:
            outcome.set_exception(error)
        else:
            outcome.set_result(None)

    threading.Thread(target=run, name="commit", daemon=True).start()
    try:
        outcome.result(COMMIT_SECONDS)
    except TimeoutError:
        raise errors.KafkaTimeoutError(f"no answer within {COMMIT_SECONDS:g} s") from None

"""Makes kafka-python's clients, with those of its defaults changed that would lose or double records."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

from kafka import KafkaAdminClient, KafkaConsumer, KafkaProducer
from kafka.errors import KafkaError

from lpath_stream.errors import LPathError, UsageError
from lpath_stream.stream.client_fixes import forbid_creating_topics, tolerate_bad_header_names

CONNECT_SECONDS = 10
METADATA_AGE_MS = 30_000  # how soon an added partition is noticed
MAX_MESSAGE_BYTES = 64 * 2**20


class UnreachableError(LPathError):
    """No broker answers."""


@dataclass(frozen=True)
class Cluster:
    bootstrap_servers: str
    api_version: tuple[int, ...] | None = None

    def consumer(self, **settings: Any) -> KafkaConsumer:
        tolerate_bad_header_names()
        ours = {
            "enable_auto_commit": False,
            "auto_offset_reset": "none",  # any other would skip or repeat records in silence
            "isolation_level": "read_committed",
            "metadata_max_age_ms": METADATA_AGE_MS,
            "metrics_enabled": False,
        }
        consumer = self._connect(KafkaConsumer, ours | settings)
        forbid_creating_topics(consumer)
        return consumer

    def producer(self, max_message_bytes: int, **settings: Any) -> KafkaProducer:
        ours = {
            "acks": "all",
            # A topic's limit applies to the client's whole batch, and the client can split one for ever.
            "batch_size": min(max_message_bytes // 2, 512 * 2**10),
            "linger_ms": 5,
            "max_request_size": MAX_MESSAGE_BYTES,
            "max_block_ms": 20_000,
            "retry_backoff_ms": 10,  # it is slept between back-to-back transactions
            "metrics_enabled": False,
        }
        producer = self._connect(KafkaProducer, ours | settings)
        forbid_creating_topics(producer)
        return producer

    def admin(self) -> KafkaAdminClient:
        return self._connect(KafkaAdminClient, {"request_timeout_ms": CONNECT_SECONDS * 1000})

    def _connect(self, kind: Any, settings: dict[str, Any]) -> Any:
        try:
            return kind(
                bootstrap_servers=self._addresses(),
                api_version=self.api_version,
                client_id="lpath-stream",
                bootstrap_timeout_ms=CONNECT_SECONDS * 1000,
                reconnect_backoff_ms=100,
                reconnect_backoff_max_ms=2000,
                **settings,
            )
        except KafkaError as error:
            raise UnreachableError(
                f"No Kafka broker answers at {self.bootstrap_servers} ({type(error).__name__}). Check "
                "--bootstrap-servers and that the listener is plaintext, or start one: lpath-stream broker"
            ) from error

    def _addresses(self) -> list[str]:
        addresses = [address.strip() for address in self.bootstrap_servers.split(",")]
        for address in addresses:
            host, colon, port = address.rpartition(":")
            if not address or (colon and not (host and port.isdecimal() and int(port) < 2**16)):
                raise UsageError(f"{address!r} is no broker address. Give HOST:PORT, or several with commas between.")
        return addresses


@contextmanager
def explain_kafka_errors() -> Iterator[None]:
    """For the commands that end when Kafka fails, where the worker would try again."""
    try:
        yield
    except KafkaError as error:
        raise LPathError(f"Kafka failed: {error}. Check the broker and the ACLs, and run this again.") from error

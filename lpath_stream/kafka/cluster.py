"""Makes kafka-python's clients, with those of its defaults changed that would lose or double records."""

import time
from dataclasses import dataclass, field, fields
from types import SimpleNamespace
from typing import Any, Self

from kafka import KafkaAdminClient, KafkaConsumer, KafkaProducer, errors

from lpath_stream.errors import LPathError, UsageError
from lpath_stream.kafka.client_fixes import (
    forbid_creating_topics,
    forget_timed_out_waits,
    release_parsed_fetches,
    tolerate_bad_header_names,
)
from lpath_stream.kafka.client_network import ConnectionFailure, Network, last_failure
from lpath_stream.kafka.failures import explain_failure
from lpath_stream.kafka.security import Security

CONNECT_SECONDS = 10
METADATA_AGE_MS = 30_000  # how soon an added partition is noticed
MAX_MESSAGE_BYTES = 64 * 2**20


@dataclass(frozen=True)
class Cluster:
    """Holds Kafka's address and credentials, and makes the clients that only this package uses."""

    bootstrap_servers: str
    api_version: tuple[int, ...] | None = None
    security: Security = field(default_factory=Security)

    @classmethod
    def of(cls, settings: SimpleNamespace) -> Self:
        security = Security(**{field.name: getattr(settings, field.name) for field in fields(Security)})
        return cls(settings.bootstrap_servers, security=security)

    def consumer(self, **settings: Any) -> KafkaConsumer:
        defaults = {
            "enable_auto_commit": False,
            "auto_offset_reset": "none",  # any other would skip or repeat records in silence
            "isolation_level": "read_committed",
            "metadata_max_age_ms": METADATA_AGE_MS,
            "metrics_enabled": False,
            "receive_message_max_bytes": 2**31 - 1,  # or one larger record would block its partition for ever
        }
        consumer = self._connect(KafkaConsumer, defaults | settings)
        forbid_creating_topics(consumer)
        tolerate_bad_header_names(consumer)
        release_parsed_fetches(consumer)
        forget_timed_out_waits(consumer)
        return consumer

    def producer(self, max_message_bytes: int, **settings: Any) -> KafkaProducer:
        defaults = {
            "acks": "all",
            # A topic's limit applies to the client's whole batch, and the client can split one for ever.
            "batch_size": min(max_message_bytes // 2, 512 * 2**10),
            "linger_ms": 5,
            "max_request_size": MAX_MESSAGE_BYTES,
            "max_block_ms": 20_000,
            "retry_backoff_ms": 10,  # it is slept between back-to-back transactions
            "metrics_enabled": False,
        }
        producer = self._connect(KafkaProducer, defaults | settings)
        forbid_creating_topics(producer)
        return producer

    def admin(self) -> KafkaAdminClient:
        """Connects an admin client.

        Every command starts with one, so it also checks the cluster's advertised addresses.
        """
        client = self._connect(KafkaAdminClient, {"request_timeout_ms": CONNECT_SECONDS * 1000})
        deadline = time.monotonic() + CONNECT_SECONDS / 2
        while True:
            try:
                client.describe_topics([])
            except errors.KafkaError as error:
                if time.monotonic() > deadline:
                    failure = last_failure(client)
                    client.close()
                    raise self._explain(failure, error) from None
                time.sleep(0.2)
            else:
                return client

    def silence(self, client: KafkaConsumer) -> str | None:
        """Returns why a running client gets no response, if that is known. Raises if waiting can't help."""
        if (failure := last_failure(client)) is None:
            return None
        if failure.is_refusal:
            raise explain_failure(failure, self.security)
        return f"{failure.address}: {failure.error}"

    def _connect(self, kind: Any, settings: dict[str, Any]) -> Any:
        network = Network()
        try:
            return kind(
                bootstrap_servers=self._addresses(),
                api_version=self.api_version,
                client_id="lpath-stream",
                bootstrap_timeout_ms=CONNECT_SECONDS * 1000,
                reconnect_backoff_ms=100,
                reconnect_backoff_max_ms=2000,
                kafka_client=network,
                **self.security.client_settings(),
                **settings,
            )
        except errors.KafkaError as error:
            failure = network.failure
            network.close()
            raise self._explain(failure, error) from None

    def _explain(self, failure: ConnectionFailure | None, error: Exception) -> LPathError:
        return explain_failure(failure or ConnectionFailure(self.bootstrap_servers, True, error), self.security)

    def _addresses(self) -> list[str]:
        if "@" in self.bootstrap_servers:
            raise UsageError("--bootstrap-servers takes no user or password. Use --sasl-username.")
        addresses = [address.strip() for address in self.bootstrap_servers.split(",")]
        for address in addresses:
            host, colon, port = address.rpartition(":")
            if not address or (colon and not (host and port.isdecimal() and int(port) < 2**16)):
                raise UsageError(f"{address!r} is no broker address. Give HOST:PORT, or several with commas between.")
        return addresses

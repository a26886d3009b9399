"""Finds out what a cluster's brokers support. Kafka doesn't report its release, only its API versions."""

from contextlib import suppress
from dataclasses import dataclass
from typing import Any, Self

from kafka import KafkaAdminClient, errors
from kafka.protocol.api_key import ApiKey

from lpath_stream.errors import LPathError

FENCING_COMMIT = 3  # the first TxnOffsetCommit that has the generation. The client drops it from older ones in silence
LOSES_TRANSACTION_ENDS_FROM = (4, 3)  # the newest release that can be told apart, so a fixed one looks the same


@dataclass(frozen=True)
class BrokerVersions:
    count: int
    oldest: tuple[int, ...]  # the earliest release with these API versions
    newest: tuple[int, ...]
    can_fence: bool

    @classmethod
    def of(cls, client: KafkaAdminClient) -> Self:
        """Asks every broker that is up, since their versions differ during a rolling upgrade."""
        brokers = client.describe_cluster()["brokers"]
        answers = list[Any]()
        for broker in (broker for broker in brokers if not broker.get("is_fenced")):
            with suppress(errors.KafkaError):
                answers.append(client.get_broker_version_data(broker["broker_id"]))
        if not answers:
            raise errors.KafkaConnectionError("no broker says which requests it takes")
        commits = [answer.api_versions.get(ApiKey.TxnOffsetCommit.value, (0, 0))[1] for answer in answers]
        releases = [answer.broker_version for answer in answers]
        return cls(len(brokers), min(releases), max(releases), min(commits) >= FENCING_COMMIT)

    def __str__(self) -> str:
        return f"Kafka {'.'.join(map(str, self.oldest))} or newer"

    def check_exactly_once(self) -> str | None:
        """Raises if exactly-once delivery is impossible, and returns a warning if a known broker bug may break it."""
        if not self.can_fence:
            raise LPathError(
                "A broker takes transactions only as Kafka did before 2.5, or not at all, so a worker that has lost "
                "its partitions could still commit, and double records. Upgrade it, or use --delivery at-least-once."
            )
        if self.newest < LOSES_TRANSACTION_ENDS_FROM:
            return None
        return (
            "A broker answers as Kafka 4.3 or newer. 4.3.0 to 4.3.2 and 4.4.0 can double records or stall readers "
            "when a partition has no leader (KAFKA-20734). Unless yours has the fix, replicate the output topics "
            "and Kafka's own."
        )

"""Looks topics up, and creates them where the cluster allows it."""

import base64
import threading
import time
import uuid
from collections.abc import Mapping
from dataclasses import dataclass
from datetime import timedelta
from typing import Any, Self

from kafka import TopicPartition, errors
from kafka.admin import ConfigResource, ConfigResourceType

from lpath_stream.common.loggers import get_logger
from lpath_stream.errors import LPathError, did_you_mean
from lpath_stream.kafka.broker_versions import BrokerVersions
from lpath_stream.kafka.cluster import CONNECT_SECONDS, MAX_MESSAGE_BYTES, Cluster
from lpath_stream.kafka.failures import PASSING, BrokerError, translate_errors

log = get_logger(__name__)

KAFKA_DEFAULT_MESSAGE_BYTES = 2**20
FOR_EVER_MS = 10**14
CONFIGS_THAT_KEEP_RECORDS = ("cleanup.policy", "retention.ms")  # a topic will do without any other


@dataclass(frozen=True)
class TopicInfo:
    name: str
    id: str | None  # as Kafka's own tools print it
    partitions: int


class _DeniedError(LPathError):
    pass


class TopicAdmin:
    def __init__(self, cluster: Cluster) -> None:
        self._client, self._is_stand_in = cluster.admin(), cluster.api_version is not None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        self._client.close()

    @translate_errors()
    def find(self, name: str) -> TopicInfo | None:
        (topic,) = self._client.describe_topics([name])
        if topic["error_code"] == errors.TopicAuthorizationFailedError.errno:
            raise _DeniedError(f"Kafka denies access to the topic {name!r}. Ask for an ACL that allows it.")
        if not topic["partitions"]:
            return None
        return TopicInfo(name, printed_id(topic.get("topic_id")), len(topic["partitions"]))

    def find_if_allowed(self, name: str) -> TopicInfo | None:
        """Looks up an optional topic.

        Returns None without an ACL for it, as Kafka then doesn't say whether it exists.
        """
        try:
            return self.find(name)
        except _DeniedError:
            return None

    @translate_errors()
    def require(self, name: str, advice: str) -> TopicInfo:
        if info := self.find(name):
            return info
        raise LPathError(f"There is no topic {name!r}.{did_you_mean(name, self._client.list_topics())} {advice}")

    def wait_for(self, name: str, stop: threading.Event, seconds: float) -> None:
        """Waits for a topic to exist.

        Commands are often started together, and the one that creates it may be the slowest.
        """
        if self.find(name):
            return
        log.warning(f"Waiting for the topic {name!r}, which doesn't exist yet.")
        deadline = time.monotonic() + seconds
        while time.monotonic() < deadline and not stop.wait(0.25):
            try:
                if self.find(name):
                    return
            except BrokerError as error:
                log.warning("The broker doesn't answer. Still trying.", cause=error.cause)
                stop.wait(5)

    @translate_errors()
    def ensure(self, name: str, partitions: int, configs: dict[str, str] | None = None) -> TopicInfo:
        if info := self.find(name):
            return info
        if self._create(name, partitions, configs or {}):
            log.info("Created a topic", topic=name, partitions=partitions)
        self._client.wait_for_topics([name])
        deadline = time.monotonic() + CONNECT_SECONDS
        while not (info := self.find(name)) and time.monotonic() < deadline:
            time.sleep(0.1)  # any broker may answer, and each learns of a new topic in its own time
        return info or self.require(name, "It was deleted as soon as it was created.")

    def is_empty(self, group: str) -> bool:
        """Returns whether the consumer group has no members, and False if that can't be determined."""
        try:
            description = self._client.describe_groups([group])[group]
        except errors.KafkaError as error:
            return isinstance(error, errors.GroupIdNotFoundError)
        return not description["members"] and "Authorization" not in str(description.get("error"))

    @translate_errors()
    def broker_versions(self) -> BrokerVersions:
        return BrokerVersions.of(self._client)

    def topic_configs(self, name: str) -> dict[str, str]:
        """Returns the topic's configs, or none without the separate DescribeConfigs ACL."""
        try:
            found = self._client.describe_configs([ConfigResource(ConfigResourceType.TOPIC, name)], config_filter="all")
            return {key: config["value"] for key, config in found["topic"][name].items()}
        except PASSING as error:
            if self._is_stand_in:  # it hangs up on the question
                return {}
            raise BrokerError(error) from error
        except (errors.KafkaError, KeyError):
            return {}

    def retention_of(self, name: str) -> timedelta | None:
        """Returns None for a topic that keeps its records for ever."""
        if (kept := self.topic_configs(name).get("retention.ms")) is None:
            raise LPathError(f"Kafka hides the configs of {name!r}. Allow DescribeConfigs on it.")
        return timedelta(milliseconds=int(kept)) if 0 <= int(kept) < FOR_EVER_MS else None

    @translate_errors()
    def delete_before(self, offsets: Mapping[tuple[str, int], int]) -> None:
        try:
            self._client.delete_records({TopicPartition(*partition): offset for partition, offset in offsets.items()})
        except (errors.AuthorizationError, errors.PolicyViolationError) as error:
            names = ", ".join(sorted({topic for topic, _ in offsets}))
            raise LPathError(
                f"Kafka refused to trim {names} ({error}). Ask for an ACL that allows Delete on them."
            ) from error

    def max_message_bytes(self, name: str) -> int:
        limit = self.topic_configs(name).get("max.message.bytes") or KAFKA_DEFAULT_MESSAGE_BYTES
        return min(MAX_MESSAGE_BYTES, int(limit))

    def _create(self, name: str, partitions: int, configs: dict[str, str], validate_only: bool = False) -> bool:
        """Creates a topic. Returns False if another client created it first."""
        topic = {name: {"num_partitions": partitions, "configs": configs}}
        try:
            (answer,) = self._client.create_topics(topic, validate_only=validate_only, raise_errors=False)["topics"]
            outcome = errors.for_code(answer["error_code"])(answer.get("error_message") or "no reason given")
        except errors.KafkaError as error:
            outcome = error
        if isinstance(outcome, errors.NoError | errors.TopicAlreadyExistsError):
            return isinstance(outcome, errors.NoError)
        if isinstance(outcome, PASSING):
            raise BrokerError(outcome)
        needed = {key: value for key, value in configs.items() if key in CONFIGS_THAT_KEEP_RECORDS}
        is_denied = isinstance(outcome, errors.AuthorizationError)
        if needed != configs and not is_denied:  # hosted services fix some configs, and refuse them in various ways
            tuning = ", ".join(sorted(configs.keys() - needed.keys()))
            log.warning(f"Kafka refused a new topic; trying without {tuning}", topic=name, cause=str(outcome))
            return self._create(name, partitions, needed, validate_only)
        settings = "".join(f" with {key}={value}" for key, value in needed.items())
        alternative = ", or ask for the right to create topics" if is_denied else ""
        raise LPathError(
            f"The topic {name!r} is missing, and Kafka refused to create it ({outcome}). "
            f"Create it yourself{settings}{alternative}."
        )


def printed_id(topic_id: Any) -> str | None:
    raw = uuid.UUID(str(topic_id)).bytes if topic_id else b""
    return base64.urlsafe_b64encode(raw).decode().rstrip("=") if any(raw) else None

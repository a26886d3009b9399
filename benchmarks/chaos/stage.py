"""Three nodes behind proxies, and what librdkafka can tell of them. It is a client apart from the worker's."""

import time
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from pathlib import Path
from typing import Any

from confluent_kafka import KafkaException
from confluent_kafka.admin import (  # type: ignore[attr-defined]
    AdminClient,
    AlterConfigOpType,
    ConfigEntry,
    ConfigResource,
    ResourceType,
)
from confluent_kafka.cimpl import NewPartitions, NewTopic
from kafka.errors import KafkaError

from benchmarks.chaos.network import Network
from lpath_stream.errors import LPathError
from lpath_stream.kafka.cluster import Cluster
from lpath_stream.kafka.local.broker import LocalBroker
from lpath_stream.kafka.local.node import Node

NODES, NODE_SESSION_SECONDS = 3, 2
QUICK_TO_RECOVER = {
    "broker.session.timeout.ms": NODE_SESSION_SECONDS * 1000,
    "broker.heartbeat.interval.ms": 400,
    "controller.quorum.fetch.timeout.ms": 1500,
    "request.timeout.ms": 3000,
    "replica.socket.timeout.ms": 3000,
    "replica.fetch.backoff.ms": 200,
    "socket.connection.setup.timeout.ms": 2000,
    "leader.imbalance.check.interval.seconds": 5,  # so a node that is back soon leads again
    "log.segment.bytes": 4 * 2**20,  # after a crash, a node reads its last segments again
    "log.flush.offset.checkpoint.interval.ms": 5000,
    "log.cleaner.backoff.ms": 5000,
}
CHEAP = {"metadata.max.idle.interval.ms": 0, "num.io.threads": 4, "num.network.threads": 2, "background.threads": 4}
CLIENT = {"log_level": 0, "socket.timeout.ms": 3000, "reconnect.backoff.max.ms": 500, "socket.nagle.disable": True}
ANSWER_SECONDS = 2


class Stage:
    """A question that gets no answer in time is answered with None or False."""

    def __init__(self, broker: LocalBroker, network: Network) -> None:
        self.broker, self.network, self.address = broker, network, broker.address
        self._admin = AdminClient({"bootstrap.servers": self.address, **CLIENT})

    def create(self, topic: str, partitions: int) -> None:
        self._admin.create_topics([NewTopic(topic, partitions)])[topic].result()

    def compact_often(self, topic: str) -> bool:
        entry = ConfigEntry("segment.bytes", str(2**20), incremental_operation=AlterConfigOpType.SET)
        resource = ConfigResource(ResourceType.TOPIC, topic, incremental_configs=[entry])
        return self._admin.incremental_alter_configs([resource])[resource].exception() is None

    def widen(self, topic: str, partitions: int) -> bool:
        self._admin.create_partitions([NewPartitions(topic, partitions)], request_timeout=5)[topic].exception()
        time.sleep(0.2)
        return len(self._partitions().get(topic, ())) == partitions

    def leader(self, topic: str, partition: int) -> Node | None:
        found = self._partitions().get(topic, {}).get(partition)
        return self.broker.nodes[found.leader - 1] if found and found.leader > 0 else None

    def controller(self) -> Node | None:
        with suppress(KafkaError, LPathError), closing(Cluster(self.address).admin()) as admin:
            number = admin.describe_metadata_quorum()["topics"][0]["partitions"][0]["leader_id"]
            return self.broker.nodes[number - 1] if number > 0 else None
        return None

    def is_in_sync(self) -> bool:
        found = [partition for topic in self._partitions().values() for partition in topic.values()]
        return bool(found) and all(len(partition.isrs) == NODES for partition in found)

    def transactions_have_ended(self) -> bool:
        unfinished = ["Ongoing", "PrepareCommit", "PrepareAbort", "PrepareEpochFence"]
        with suppress(KafkaError, LPathError), closing(Cluster(self.address).admin()) as admin:
            return not any(admin.list_transactions(state_filters=unfinished).values())
        return False

    def _partitions(self) -> dict[str, dict[int, Any]]:
        with suppress(KafkaException):
            topics = self._admin.list_topics(timeout=ANSWER_SECONDS).topics
            return {name: topic.partitions for name, topic in topics.items()}
        return {}


@contextmanager
def three_nodes(folder: Path) -> Iterator[Stage]:
    with closing(Network()) as network:
        broker = LocalBroker(folder, settings=QUICK_TO_RECOVER | CHEAP, nodes=NODES, advertise=network.proxy)
        broker.start()
        try:
            yield Stage(broker, network)
        finally:
            broker.kill()

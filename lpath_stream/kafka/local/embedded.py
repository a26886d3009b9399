"""Runs librdkafka's in-process mock cluster, which the demo uses where Apache Kafka is not available.

It has no working transactions and keeps only 5 MiB a partition, so it proves nothing about delivery.
"""

from collections.abc import Iterator
from contextlib import contextmanager

import confluent_kafka

from lpath_stream.kafka.cluster import Cluster

# It misreports the newer requests that it takes, so kafka-python must not ask.
API_VERSION = (2, 3)


@contextmanager
def embedded_cluster(topics: list[str]) -> Iterator[Cluster]:
    host = confluent_kafka.Producer({"test.mock.num.brokers": 1, "log_level": 0})
    try:
        for topic in topics:  # it takes no CreateTopics request, but creates a topic that is asked about
            host.list_topics(topic, timeout=10)
        (broker,) = host.list_topics(timeout=10).brokers.values()
        yield Cluster(f"{broker.host}:{broker.port}", API_VERSION)
    finally:
        host.close()

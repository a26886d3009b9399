"""Checks a worker's outputs against its input. It shares no code with the worker, nor its Kafka client.

python -m benchmarks.chaos.checker HOST:PORT TOPIC
"""

import io
import json
import sys
import time
from collections import Counter
from collections.abc import Iterator
from itertools import pairwise
from typing import Any

import pyarrow.parquet as pq
from confluent_kafka import OFFSET_BEGINNING, Consumer, KafkaError, Message, TopicPartition

COLUMNS = ["id", "partition", "offset", "previous_offset", "is_ood", "key"]
GOOD_KEY = "good"  # marks input that must not become a dead letter
PATIENCE_SECONDS = 60


def read_committed(address: str, topic: str) -> Iterator[Message]:
    settings = {"isolation.level": "read_committed", "enable.partition.eof": True, "enable.auto.commit": False}
    consumer = Consumer({"bootstrap.servers": address, "group.id": "checker", "log_level": 0, **settings})
    try:
        unread = set(consumer.list_topics(topic, timeout=PATIENCE_SECONDS).topics[topic].partitions)
        consumer.assign([TopicPartition(topic, index, OFFSET_BEGINNING) for index in unread])
        deadline = time.monotonic() + PATIENCE_SECONDS
        while unread:
            if time.monotonic() > deadline:
                raise TimeoutError(f"{topic} could not be read to its end")
            for message in consumer.consume(1000, 0.05):
                if (error := message.error()) is None:
                    deadline = time.monotonic() + PATIENCE_SECONDS
                    yield message
                elif error.code() == KafkaError._PARTITION_EOF:
                    unread -= {message.partition()}
    finally:
        consumer.close()


def check(address: str, topic: str) -> dict[str, dict[str, int]]:
    """All is well when each count under "violations" is 0."""

    def values(suffix: str) -> Iterator[bytes]:
        return (message.value() or b"" for message in read_committed(address, f"{topic}.{suffix}"))

    inputs = Counter(f"{topic}/{m.partition()}/{m.offset()}" for m in read_committed(address, topic))
    rows = [row for file in values("features") for row in pq.ParquetFile(io.BytesIO(file)).read(COLUMNS).to_pylist()]
    dead_letters = [json.loads(value) for value in values("dead-letters")]
    alerts = Counter(json.loads(value)["id"] for value in values("alerts"))
    accounts = Counter(entry["id"] for entry in rows + dead_letters)
    flagged = Counter({row["id"] for row in rows if row["is_ood"]})
    return {
        "found": {"input": len(inputs), "rows": len(rows), "dead letters": len(dead_letters), "alerts": alerts.total()},
        "violations": {
            "lost": (inputs - accounts).total(),
            "doubled": (accounts - inputs).total(),
            "missing alerts": (flagged - alerts).total(),
            "surplus alerts": (alerts - flagged).total(),
            "broken links": _broken_links(rows + dead_letters),
            "good images among the dead letters": sum(letter["key"] == GOOD_KEY for letter in dead_letters),
        },
    }


def _broken_links(accounts: list[dict[str, Any]]) -> int:
    ordered = sorted(accounts, key=lambda entry: (entry["partition"], entry["offset"]))
    return sum(
        entry["previous_offset"] != (before["offset"] if before["partition"] == entry["partition"] else None)
        for before, entry in pairwise([{"partition": None}, *ordered])
    )


if __name__ == "__main__":
    result = check(*sys.argv[1:])
    print(json.dumps(result, indent=2))
    sys.exit(any(result["violations"].values()))

"""Checks a worker's outputs against its input. It shares no code with the worker, nor its Kafka client.

python -m benchmarks.chaos.checker HOST:PORT TOPIC
"""

import io
import json
import math
import sys
import time
from collections import Counter
from collections.abc import Iterator
from itertools import pairwise
from typing import Any, NamedTuple, cast

import pyarrow.parquet as pq
from confluent_kafka import OFFSET_BEGINNING, Consumer, KafkaError, Message, TopicPartition

COLUMNS = ["id", "partition", "offset", "previous_offset", "model_id", "score", "is_ood"]
GOOD_HEADER = "good"  # marks input that must not become a dead letter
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


class Log(NamedTuple):
    inputs: dict[str, bool]  # by id, whether it is marked as good
    rows: list[dict[str, Any]]
    dead_letters: list[dict[str, Any]]
    alerts: list[dict[str, Any]]
    incidents: list[dict[str, Any]]

    def counts(self) -> dict[str, int]:
        return {name.replace("_", " "): len(entries) for name, entries in self._asdict().items()}


def read_log(address: str, topic: str) -> Log:
    def values(suffix: str) -> Iterator[bytes]:
        return (message.value() or b"" for message in read_committed(address, f"{topic}.{suffix}"))

    inputs = {
        f"{topic}/{message.partition()}/{message.offset()}": GOOD_HEADER in dict(message.headers() or ())
        for message in read_committed(address, topic)
    }
    rows = [row for file in values("features") for row in pq.ParquetFile(io.BytesIO(file)).read(COLUMNS).to_pylist()]
    return Log(inputs, rows, *([*map(json.loads, values(name))] for name in ("dead-letters", "alerts", "incidents")))


def violations(log: Log) -> dict[str, int]:
    """All is well when each count is 0."""
    inputs, accounts = Counter(log.inputs.keys()), Counter(entry["id"] for entry in log.rows + log.dead_letters)
    flagged = Counter({row["id"] for row in log.rows if row["is_ood"]})
    alerts = Counter(alert["id"] for alert in log.alerts)
    return {
        "lost": (inputs - accounts).total(),
        "doubled": (accounts - inputs).total(),
        "missing alerts": (flagged - alerts).total(),
        "surplus alerts": (alerts - flagged).total(),
        "broken links": _broken_links(log.rows + log.dead_letters),
        "good images among the dead letters": sum(log.inputs.get(entry["id"], 0) for entry in log.dead_letters),
    }


def gate_violations(address: str, topic: str, log: Log) -> dict[str, int]:
    """Each record must be forwarded once, unchanged, in its partition's order, and by its logged verdict."""

    def content_of(message: Message) -> int:
        headers = [header for header in message.headers() or () if not header[0].startswith("lpath-")]
        return hash((message.key(), message.value(), message.timestamp()[1], *headers))

    originals = {f"{topic}/{m.partition()}/{m.offset()}": content_of(m) for m in read_committed(address, topic)}
    normal = {row["id"] for row in log.rows if not row["is_ood"]}
    copies, faults = Counter[str](), Counter[str]()
    for side in ("normal", "flagged"):
        last: dict[str, int] = {}
        for message in read_committed(address, f"{topic}.{side}"):
            copies[name := cast(bytes, dict(message.headers() or ())["lpath-id"]).decode()] += 1
            partition, _, offset = name.rpartition("/")
            faults["forwarded out of order"] += int(offset) <= last.get(partition, -1)
            faults["forwarded with a change"] += content_of(message) != originals.get(name)
            faults["forwarded to the wrong topic"] += (name in normal) != (side == "normal")
            last[partition] = int(offset)
    inputs = Counter(originals.keys())
    return {"never forwarded": (inputs - copies).total(), "forwarded twice": (copies - inputs).total(), **faults}


def read_merged(address: str, topic: str) -> Counter[str]:
    """Counts how often the order log lists each record."""
    runs = (
        run
        for message in read_committed(address, f"{topic}.order")
        for run in json.loads(message.value() or b"")["runs"]
    )
    return Counter(f"{topic}/{partition}/{first + step}" for partition, first, length in runs for step in range(length))


def merging_violations(log: Log, merged: Counter[str]) -> dict[str, int]:
    """Each record must be merged once, and a source must never have two open incidents about one thing."""
    inputs, is_open, out_of_turn = Counter(log.inputs.keys()), dict[tuple[object, ...], str](), 0
    for incident in log.incidents:  # they share a key, and so are in order
        about = (incident["source"], incident["kind"], incident.get("cause"))
        if incident["state"] == "open":
            out_of_turn += about in is_open
            is_open[about] = incident["incident_id"]
        else:
            out_of_turn += is_open.pop(about, None) != incident["incident_id"]
    return {
        "never merged": (inputs - merged).total(),
        "merged twice": (merged - inputs).total(),
        "incidents opened twice, or closed without being open": out_of_turn,
    }


def differences(log: Log, calm: Log) -> dict[str, int]:
    """From a run without faults over a copy of the input. The ids of the two name different topics."""

    def incidents(of: Log) -> Counter[tuple[object, ...]]:
        names = ("partition", "offset", "source", "kind", "state", "model_id")
        return Counter((*map(i.get, names), *(reason["text"] for reason in i["reasons"])) for i in of.incidents)

    def is_same(row: dict[str, Any]) -> bool:
        other = calm_rows.get((row["partition"], row["offset"]))
        # The network's last bits depend on the size of the batch.
        return bool(
            other
            and row["is_ood"] == other["is_ood"]
            and math.isclose(row["score"], other["score"], rel_tol=1e-3, abs_tol=1e-3)
        )

    calm_rows = {(row["partition"], row["offset"]): row for row in calm.rows}
    return {
        "incidents of the calm run that are missing": (incidents(calm) - incidents(log)).total(),
        "incidents that the calm run lacks": (incidents(log) - incidents(calm)).total(),
        "verdicts unlike the calm run's": sum(not is_same(row) for row in log.rows),
    }


def _broken_links(accounts: list[dict[str, Any]]) -> int:
    ordered = sorted(accounts, key=lambda entry: (entry["partition"], entry["offset"]))
    return sum(
        entry["previous_offset"] != (before["offset"] if before["partition"] == entry["partition"] else None)
        for before, entry in pairwise([{"partition": None}, *ordered])
    )


if __name__ == "__main__":
    found = read_log(*sys.argv[1:])
    print(json.dumps({"found": found.counts(), "violations": violations(found)}, indent=2))
    sys.exit(any(violations(found).values()))

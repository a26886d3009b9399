"""Writes the input with librdkafka, without waiting for a node that is away, and keeps what it wrote."""

import random
import time
from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import suppress
from typing import NamedTuple

from confluent_kafka import Consumer, KafkaException, Producer, TopicPartition

from benchmarks.chaos.checker import GOOD_HEADER, read_committed
from benchmarks.chaos.footage import camera
from benchmarks.chaos.stage import CLIENT, Stage
from lpath_stream.log.topic_names import Topics

CAMERAS_A_PARTITION, SOURCE_HEADER, CONFIDENCE_HEADER = 2, "source", "confidence"
UNSURE_MS, SURE_MS = 20_000, 100_000  # they take turns


class Sent(NamedTuple):
    partition: int
    key: bytes
    value: bytes | None
    is_good: bool
    timestamp: int


class Feed:
    def __init__(self, stage: Stage, topics: Topics, partitions: int, is_spread: bool = False) -> None:
        stage.create(topics.input, partitions)
        self._stage, self.topics, self.partitions = stage, topics, partitions
        settings = {"enable.idempotence": True, "message.timeout.ms": 0, "request.timeout.ms": 3000}
        settings |= {"topic.metadata.refresh.interval.ms": 2000}
        self._producer = Producer({"bootstrap.servers": stage.address, **CLIENT, **settings})
        # It never joins. The admin client could ask too, but it aborts the process when the coordinator moves.
        asking = {"group.id": topics.default_group, "enable.auto.commit": False, "isolation.level": "read_uncommitted"}
        self._group = Consumer({"bootstrap.servers": stage.address, **CLIENT, **asking})
        self._is_spread = is_spread
        self.sent: list[Sent] = []
        self._ends = Counter[int]()

    def send(self, records: Iterable[Sent]) -> None:
        for record in records:
            partition, key, value, is_good, timestamp = record
            confidence = (0.4 if timestamp % (UNSURE_MS + SURE_MS) < UNSURE_MS else 0.9) + timestamp % 97 / 1000
            self._producer.produce(
                self.topics.input,
                value,
                key,
                partition,
                timestamp=timestamp,
                headers=[
                    (SOURCE_HEADER, key),
                    (CONFIDENCE_HEADER, b"%.3f" % confidence),
                    *([(GOOD_HEADER, b"")] if is_good else []),
                ],
            )
            self.sent.append(record)
            self._ends[partition] += 1
        self._producer.poll(0)

    def stored(self) -> list[Sent]:
        """What the topic holds, by partition. A sender that has lost its leader may write a record twice."""
        return [
            Sent(
                m.partition() or 0, m.key() or b"", m.value(), GOOD_HEADER in dict(m.headers() or ()), m.timestamp()[1]
            )
            for m in read_committed(self._stage.address, self.topics.input)
        ]

    def add_partition(self) -> bool:
        if not self._stage.widen(self.topics.input, self.partitions + 1):
            return False
        self.partitions += 1
        return True

    def film(self, rng: random.Random) -> Iterator[Sent]:
        """The cameras in turn, with those of each added partition once the producer knows of it."""
        cameras: list[Iterator[tuple[bytes | None, bool]]] = []
        while True:
            if len(cameras) < self.partitions * CAMERAS_A_PARTITION and self._has_seen_all():
                cameras += (camera(index, rng) for index in range(len(cameras), self.partitions * CAMERAS_A_PARTITION))
            for index, frames in enumerate(cameras):
                partition = rng.randrange(len(cameras)) if self._is_spread else index
                yield Sent(
                    partition // CAMERAS_A_PARTITION, b"camera-%d" % index, *next(frames), int(time.time() * 1000)
                )

    def is_consumed(self) -> bool:
        with suppress(KafkaException):
            found = self._group.committed([TopicPartition(self.topics.input, index) for index in self._ends], 1)
            return all(place.offset >= self._ends[place.partition] for place in found)
        return False

    def close(self) -> None:
        self._group.close()

    def _has_seen_all(self) -> bool:
        try:
            found = self._producer.list_topics(self.topics.input, timeout=2).topics[self.topics.input]
        except KafkaException:
            return False
        return len(found.partitions) >= self.partitions

"""An endless stream of small images, and a count of each record's outputs that takes a byte a record."""

import io
import itertools
import json
import random
from collections.abc import Iterator

import numpy as np
import pyarrow.parquet as pq
from confluent_kafka import OFFSET_BEGINNING, Consumer, KafkaException, Producer, TopicPartition
from PIL import Image

from benchmarks.messages import encode
from lpath_stream.log.topic_names import Topics

PARTITIONS, SOURCES_A_PARTITION = 2, 16
SIDE, POOL = 32, 2000
ODD_SHARE = BAD_SHARE = 0.002
ROUNDS_AN_EPISODE = 500  # of a partition's sources; in the last tenth of them, one source has gone wrong
PASSING_SHARE = 0.0005  # of records whose source never comes again


def normal_images(count: int, seed: int) -> list[bytes]:
    """Smooth and grey, which makes a PNG small and quick to decode."""
    corners = np.random.default_rng(seed).integers(60, 200, (count, 3, 3), dtype=np.uint8)
    return [encode(Image.fromarray(each).resize((SIDE, SIDE), Image.Resampling.BILINEAR), "PNG") for each in corners]


def messages(seed: int) -> Iterator[tuple[int, bytes, bytes]]:
    """Each one's partition, key and value."""
    rng, normal = random.Random(seed), normal_images(POOL, seed + 1)
    static = [encode(Image.frombytes("L", (SIDE, SIDE), rng.randbytes(SIDE * SIDE)), "PNG") for _ in range(50)]
    sources = [(index % PARTITIONS, b"source-%d" % index) for index in range(PARTITIONS * SOURCES_A_PARTITION)]
    while True:
        troubled, trouble = rng.choice(sources)[1], rng.choice([static, [b"no image"], normal[:1]])
        for turn in range(ROUNDS_AN_EPISODE):
            for partition, key in sources:
                luck = rng.random()
                if key is troubled and turn >= 0.9 * ROUNDS_AN_EPISODE:
                    yield partition, key, rng.choice(trouble)
                elif luck < ODD_SHARE + BAD_SHARE:
                    yield partition, key, rng.choice(static) if luck < ODD_SHARE else rng.choice(normal)[:100]
                else:
                    yield partition, key if luck < 1 - PASSING_SHARE else b"%r" % luck, rng.choice(normal)


class Traffic:
    """It reads the outputs as they come, so that retention may delete them."""

    def __init__(self, address: str, topics: Topics, records: int, seed: int) -> None:
        self._topics, self._messages = topics, itertools.islice(messages(seed), records)
        shared = {"bootstrap.servers": address, "log_level": 0}
        self._producer = Producer({**shared, "enable.idempotence": True, "linger.ms": 50, "batch.size": 2**18})
        self._consumer = Consumer({**shared, "group.id": "checker", "enable.auto.commit": False})
        outputs = (topics.features, topics.dead_letters, topics.alerts, topics.incidents)
        self._consumer.assign([TopicPartition(t, p, OFFSET_BEGINNING) for t in outputs for p in range(PARTITIONS)])
        shape = (PARTITIONS, records // PARTITIONS + 1)
        self._accounts, self._alerts_due = np.zeros(shape, np.int8), np.zeros(shape, np.int8)
        self.sent = 0
        self.found = {"rows": 0, "dead letters": 0, "alerts": 0, "incident messages": 0}

    @property
    def done(self) -> int:
        return self.found["rows"] + self.found["dead letters"]

    def send(self, count: int) -> None:
        for partition, key, value in itertools.islice(self._messages, max(0, count)):
            self._producer.produce(self._topics.input, value, key, partition)
            self.sent += 1
        self._producer.poll(0)

    def read(self, seconds: float) -> bool:
        """Whether anything came."""
        for message in (polled := self._consumer.consume(10_000, seconds)):
            if error := message.error():
                raise KafkaException(error)
            self._count(message.topic(), message.value() or b"")
        return bool(polled)

    def violations(self) -> dict[str, int]:
        expected = self.sent > np.arange(self._accounts.size).reshape(-1, PARTITIONS).T  # the partitions take turns
        return {
            "lost": int((self._accounts < expected).sum()),
            "doubled": int((self._accounts > expected).sum()),
            "missing alerts": int((self._alerts_due > 0).sum()),
            "surplus alerts": int((self._alerts_due < 0).sum()),
        }

    def close(self) -> None:
        self._consumer.close()

    def _count(self, topic: str | None, value: bytes) -> None:
        if topic == self._topics.features:
            rows = pq.ParquetFile(io.BytesIO(value)).read(["partition", "offset", "is_ood"], use_threads=False)
            partitions, offsets, is_ood = (column.to_numpy() for column in rows.columns)
            np.add.at(self._accounts, (partitions, offsets), 1)
            np.add.at(self._alerts_due, (partitions[is_ood], offsets[is_ood]), 1)
            self.found["rows"] += len(rows)
        elif topic == self._topics.incidents:
            self.found["incident messages"] += 1
        else:
            fields, is_alert = json.loads(value), topic == self._topics.alerts
            counts, step = (self._alerts_due, -1) if is_alert else (self._accounts, 1)
            counts[fields["partition"], fields["offset"]] += step
            self.found["alerts" if is_alert else "dead letters"] += 1

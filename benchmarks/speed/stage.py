"""Runs a contender on Apache Kafka, and measures it from outside: all of them in the same way."""

import itertools
import os
import signal
import statistics
import subprocess
import tempfile
import threading
import time
import uuid
from collections.abc import Callable, Iterable, Iterator
from contextlib import closing, contextmanager, suppress
from dataclasses import dataclass
from typing import NamedTuple, TypeAlias

import psutil
from confluent_kafka import OFFSET_BEGINNING, Consumer, Producer, TopicPartition
from kafka.errors import KafkaError

from lpath_stream.kafka.cluster import Cluster
from lpath_stream.kafka.topic_admin import TopicAdmin

# From the broker's address, the topic and the group to a command line.
Contender: TypeAlias = Callable[[str, str, str], list[object]]

PARTITIONS = 3
WARM_UP_SECONDS, SECONDS, LEAST_COMMITS, PATIENCE_SECONDS = 1.5, 4.0, 4, 120
LOOK_SECONDS, LATENCY_SECONDS, BLACK_A_SECOND = 0.05, 6, 40


class Pace(NamedTuple):
    per_second: float
    per_cpu_second: float
    megabytes: float


class _Sample(NamedTuple):
    time: float
    records: int
    cpu_seconds: float
    resident: int


@dataclass(frozen=True)
class Stage:
    address: str

    def fill(self, messages: list[bytes], records: int, partitions: int = PARTITIONS, sources: int = 0) -> str:
        """Returns the new topic's name. The sources take turns as the key."""
        with TopicAdmin(Cluster(self.address)) as admin:
            topic = admin.ensure(f"images-{uuid.uuid4().hex[:8]}", partitions).name
        producer = self._producer()
        for index, message in enumerate(itertools.islice(itertools.cycle(messages), records)):
            producer.produce(topic, message, str(index % sources) if sources else None, partition=index % partitions)
            if index % 500 == 0:
                producer.flush()
        producer.flush()
        return topic

    def pace(
        self, contender: Contender, topic: str, backlog: int, warm_up: float = WARM_UP_SECONDS, seconds: float = SECONDS
    ) -> Pace:
        """Between two commits, while it works through a backlog."""
        with self._running(contender, topic) as (process, group):
            samples: list[_Sample] = []
            for sample in self._at_each_commit(process, group):
                samples.append(sample)
                warm = [sample for sample in samples if sample.time >= samples[0].time + warm_up]
                if sample.records == backlog or (len(warm) > LEAST_COMMITS and sample.time - warm[0].time >= seconds):
                    break
        first, last = (warm if len(warm) > 1 else samples)[0], samples[-1]
        done, peak = last.records - first.records, max(sample.resident for sample in samples) / 2**20
        return Pace(done / (last.time - first.time), done / (last.cpu_seconds - first.cpu_seconds), peak)

    def latencies(self, contender: Contender, messages: list[bytes], black: bytes, per_second: float) -> list[float]:
        """Seconds from sending a black frame among the others to reading its alert."""
        topic, producer, found = self.fill(messages, 64), self._producer(), list[float]()
        every = max(3, round(per_second / BLACK_A_SECOND))
        with self._running(contender, topic) as (process, group), self._alert_reader(group, found):
            next(sample for sample in self._at_each_commit(process, group) if sample.records == 64)
            began, sent = time.monotonic(), 0
            for index in range(round(per_second * (WARM_UP_SECONDS + LATENCY_SECONDS))):
                if (early := began + index / per_second - time.monotonic()) > 0:
                    time.sleep(max(early, 0.002))
                is_timed = index % every == 0 and index > per_second * WARM_UP_SECONDS
                value, key = (black, repr(time.monotonic())) if is_timed else (messages[index % len(messages)], None)
                producer.produce(topic, value, key, partition=index // every % PARTITIONS)
                producer.poll(0)
                sent += is_timed
            producer.flush()
            deadline = time.monotonic() + 10
            while len(found) < sent and time.monotonic() < deadline:
                time.sleep(LOOK_SECONDS)
        return found

    def trickle(
        self,
        contender: Contender,
        topic: str,
        backlog: int,
        records: Iterable[tuple[bytes, str, int]],
        per_second: float,
    ) -> Iterator[str]:
        """Yields the group once it has caught up, and again after `records`: values, keys and partitions."""
        producer, sent = self._producer(), 0
        with self._running(contender, topic) as (process, group):
            next(sample for sample in self._at_each_commit(process, group) if sample.records == backlog)
            yield group
            began = time.monotonic()
            for sent, (value, key, partition) in enumerate(records, 1):
                time.sleep(max(0, began + sent / per_second - time.monotonic()))
                producer.produce(topic, value, key, partition=partition)
                producer.poll(0)
            producer.flush()
            next(sample for sample in self._at_each_commit(process, group) if sample.records == backlog + sent)
            yield group

    def start_up_cpu_seconds(self, contender: Contender, messages: list[bytes]) -> float:
        """Up to its first commit. Waiting for the broker takes none."""
        with self._running(contender, self.fill(messages, 1)) as (process, group):
            return next(self._at_each_commit(process, group)).cpu_seconds

    def bare_transaction_seconds(self) -> float:
        """Of one message and one offset, back to back, with librdkafka."""
        topic, times = self.fill([b""], 1), []
        producer = Producer({"bootstrap.servers": self.address, "transactional.id": topic, "retry.backoff.ms": 10})
        with closing(Consumer({"bootstrap.servers": self.address, "group.id": topic})) as consumer:
            producer.init_transactions()
            for offset in range(200):
                began = time.monotonic()
                producer.begin_transaction()
                producer.produce(topic, b"", partition=0)
                producer.send_offsets_to_transaction(
                    [TopicPartition(topic, 0, offset)], consumer.consumer_group_metadata()
                )
                producer.commit_transaction()
                times.append(time.monotonic() - began)
        return statistics.median(times)

    def idle_share(self, contender: Contender, messages: list[bytes], seconds: float = 20) -> float:
        """Of one core."""
        with self._running(contender, self.fill(messages, 64)) as (process, group):
            before = next(sample for sample in self._at_each_commit(process, group) if sample.records == 64)
            time.sleep(seconds)
            return (_sample(process, 0).cpu_seconds - before.cpu_seconds) / seconds

    def _producer(self) -> Producer:
        return Producer({"bootstrap.servers": self.address, "message.max.bytes": 2**22, "linger.ms": 5})

    @contextmanager
    def _running(self, contender: Contender, topic: str) -> Iterator[tuple[psutil.Process, str]]:
        group = f"run-{uuid.uuid4().hex[:8]}"
        with TopicAdmin(Cluster(self.address)) as admin:
            admin.ensure(f"{group}.alerts", 1)
        line = list(map(str, contender(self.address, topic, group)))
        with (
            tempfile.TemporaryFile("w+") as said,
            subprocess.Popen(line, stdout=said, stderr=said, start_new_session=True) as process,
        ):
            try:
                yield psutil.Process(process.pid), group
            except Exception:
                said.seek(0)
                print(said.read()[-3000:])
                raise
            finally:
                with suppress(ProcessLookupError):
                    os.killpg(process.pid, signal.SIGKILL)

    def _at_each_commit(self, process: psutil.Process, group: str) -> Iterator[_Sample]:
        last, deadline = 0, time.monotonic() + PATIENCE_SECONDS
        with closing(Cluster(self.address).admin()) as admin:
            while time.monotonic() < deadline and process.status() != psutil.STATUS_ZOMBIE:
                time.sleep(LOOK_SECONDS)
                with suppress(KafkaError):
                    if (
                        done := sum(commit.offset for commit in admin.list_group_offsets(group)[group].values())
                    ) > last:
                        yield _sample(process, last := done)
        raise TimeoutError("The contender has ended or stalled.")

    @contextmanager
    def _alert_reader(self, group: str, latencies: list[float]) -> Iterator[None]:
        settings = {"group.id": "reader", "isolation.level": "read_committed", "enable.auto.commit": False}
        consumer, stop = Consumer({"bootstrap.servers": self.address, **settings}), threading.Event()
        consumer.assign([TopicPartition(f"{group}.alerts", 0, OFFSET_BEGINNING)])

        def read() -> None:
            while not stop.is_set():
                if (message := consumer.poll(0.1)) is not None and (key := message.key()):
                    latencies.append(time.monotonic() - float(key))

        (thread := threading.Thread(target=read)).start()
        try:
            yield
        finally:
            stop.set()
            thread.join()
            consumer.close()


def _sample(process: psutil.Process, records: int) -> _Sample:
    family = [process, *process.children(recursive=True)]
    cpu_seconds = sum(sum(process.cpu_times()[:2]) for process in family)
    return _Sample(time.monotonic(), records, cpu_seconds, sum(process.memory_info().rss for process in family))

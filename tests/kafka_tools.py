"""Drives and checks a worker on real Kafka. The checking side uses plain kafka-python and pyarrow alone."""

import io
import json
import socket
import subprocess
import sys
import threading
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager
from typing import NamedTuple

import pyarrow.parquet as pq
from kafka import KafkaConsumer, KafkaProducer, TopicPartition

from lpath_stream.kafka.topic_admin import TopicAdmin
from lpath_stream.worker.batch_reader import BatchReader
from lpath_stream.worker.config import WorkerConfig
from lpath_stream.worker.startup import run_worker
from tests.pictures import encode, normal_images, static_images


class Written(NamedTuple):
    rows: list
    alerts: list
    dead_letters: list


def mixed_values(count):
    """Normal images; of every ten, one is static and one is no image."""
    values = [encode(image) for image in normal_images(count, seed=11)]
    for index, image in zip(range(3, count, 10), static_images(count), strict=False):
        values[index] = encode(image)
    values[7::10] = [b"no image"] * len(values[7::10])
    return values


def produce(cluster, topic, values, producer_settings=None, **fields):
    """Spreads the values over the partitions, and returns their ids."""
    with KafkaProducer(bootstrap_servers=cluster.bootstrap_servers, **producer_settings or {}) as producer:
        count = len(producer.partitions_for(topic))
        sent = [
            producer.send(topic, value, **{"key": b"camera", "partition": index % count, **fields})
            for index, value in enumerate(values)
        ]
        return [f"{topic}/{place.partition}/{place.offset}" for place in (future.get(30) for future in sent)]


def consume(cluster, topic, isolation="read_committed"):
    with closing(KafkaConsumer(bootstrap_servers=cluster.bootstrap_servers, isolation_level=isolation)) as consumer:
        partitions = [TopicPartition(topic, index) for index in consumer.partitions_for_topic(topic)]
        consumer.assign(partitions)
        consumer.seek_to_beginning()
        records = []
        for partition, end in consumer.end_offsets(partitions).items():
            while consumer.position(partition) < end:
                records += [record for polled in consumer.poll(50).values() for record in polled]
        return records


def written(cluster, topics, isolation="read_committed"):
    segments, alerts, dead_letters = (consume(cluster, topic, isolation) for topic in topics.outputs[:3])
    return Written(
        [row for segment in segments for row in pq.read_table(io.BytesIO(segment.value)).to_pylist()],
        [json.loads(record.value) for record in alerts],
        [json.loads(record.value) for record in dead_letters],
    )


def assert_each_once(cluster, topics, ids):
    found = written(cluster, topics)
    accounts = sorted(found.rows + found.dead_letters, key=lambda row: (row["partition"], row["offset"]))
    assert Counter(row["id"] for row in accounts) == Counter(ids)
    assert Counter(alert["id"] for alert in found.alerts) == Counter(row["id"] for row in found.rows if row["is_ood"])
    last = {}
    for row in accounts:
        assert row["previous_offset"] == last.get(row["partition"])
        last[row["partition"]] = row["offset"]
    return found


def open_batch_reader(cluster, topics, limits):
    with TopicAdmin(cluster) as admin:
        return closing(
            BatchReader(cluster, admin.find(topics.input), WorkerConfig(topics, topics.default_group, batch=limits))
        )


def delete_topic(cluster, topic):
    with closing(cluster.admin()) as client, TopicAdmin(cluster) as admin:
        client.delete_topics([topic])
        wait_until(lambda: admin.find(topic) is None)


def recreate(cluster, topic):
    delete_topic(cluster, topic)
    with TopicAdmin(cluster) as admin:
        admin.ensure(topic, 3)


def drain(monitor, cluster, topics, **settings):
    """Runs a worker until it has caught up."""
    totals = Counter()
    config = WorkerConfig(**{"topics": topics, "group": topics.default_group, "exit_when_idle": 0.3, **settings})
    run_worker(monitor, cluster, config, threading.Event(), totals)
    return totals


@contextmanager
def in_background(job):
    """Yields the future of `job`, which takes an event that tells it to stop."""
    stop = threading.Event()
    with ThreadPoolExecutor() as threads:
        try:
            yield threads.submit(job, stop)
        finally:
            stop.set()


@contextmanager
def running_worker(monitor, cluster, topics, **settings):
    totals, config = Counter(), WorkerConfig(topics, topics.default_group, **settings)
    try:
        with in_background(lambda stop: run_worker(monitor, cluster, config, stop, totals)) as worker:
            yield totals
    finally:
        worker.result()


@contextmanager
def command(*arguments, prelude="pass"):
    """The command line in a process of its own, after `prelude` has run there."""
    code = f"import sys\n{prelude}\nfrom lpath_stream.cli.main import main\nsys.exit(main())"
    line = [sys.executable, "-c", code, *map(str, arguments)]
    with subprocess.Popen(line, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True) as process:
        try:
            yield process
        finally:
            process.kill()


def read_until(stream, text):
    seen = []
    for line in stream:
        if text in line:
            return line
        seen.append(line)
    raise AssertionError(f"{text!r} never came, only:\n{''.join(seen)}")


def wait_until(condition, seconds=90):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline, "waited too long"
        time.sleep(0.05)


def is_listening(address):
    host, port = address.split(":")
    with socket.socket() as probe:
        return probe.connect_ex((host, int(port))) == 0

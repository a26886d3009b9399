"""A worker's memory, with its decoder's, as it works through a backlog. Exits 1 if it grows by over 10%.

python -m benchmarks.memory BUNDLE DATA/cifar10/test [--records 500000]
"""

import argparse
import itertools
import json
import statistics
import subprocess
import sys
import tempfile
from pathlib import Path

import psutil
from confluent_kafka import Producer

from benchmarks.chaos.checker import check
from benchmarks.figures import print_table
from benchmarks.messages import encoded_images
from lpath_stream.stream.cluster import Cluster
from lpath_stream.stream.local_broker import LocalBroker
from lpath_stream.stream.topic_admin import TopicAdmin

TOPIC, PARTITIONS = "images", 6
ALLOWED_GROWTH = 0.1
NEAREST_SAMPLES = 3


def fill(address: str, images: list[bytes], records: int) -> None:
    with TopicAdmin(Cluster(address)) as admin:
        admin.ensure(TOPIC, PARTITIONS)
    producer = Producer({"bootstrap.servers": address})
    for index, image in enumerate(itertools.islice(itertools.cycle(images), records)):
        producer.produce(TOPIC, image, partition=index % PARTITIONS)
        if index % 1000 == 0:
            producer.flush()
    producer.flush()


def resident_bytes(bundle: Path, address: str) -> dict[int, int]:
    """By the number of records done, at each of the worker's reports."""
    flags = ["--topic", TOPIC, "--bootstrap-servers", address, "--exit-when-idle", "1", "--threads", "1"]
    samples = {}
    with subprocess.Popen([sys.executable, "-m", "lpath_stream", "run", bundle, *flags], stderr=subprocess.PIPE) as run:
        assert run.stderr is not None
        worker = psutil.Process(run.pid)
        for event in map(json.loads, run.stderr):
            if event["event"] == "Working":
                samples[event["records"]] = sum(own.memory_info().rss for own in (worker, *worker.children()))
    return samples


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("bundle", type=Path)
    parser.add_argument("source", type=Path)
    parser.add_argument("--records", type=int, default=500_000)
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder, LocalBroker(Path(folder)) as broker:
        fill(broker.address, encoded_images(arguments.source), arguments.records)
        samples = resident_bytes(arguments.bundle, broker.address)
        violations = check(broker.address, TOPIC)["violations"]

    def megabytes_at(records: int) -> float:
        nearest = sorted(samples, key=lambda done: abs(done - records))[:NEAREST_SAMPLES]
        return statistics.median(samples[done] for done in nearest) / 2**20

    sizes = {records: megabytes_at(records) for records in (arguments.records // share for share in (10, 2, 1))}
    print_table("Memory", ["records", "resident MiB"], [(f"{n:,}", round(size)) for n, size in sizes.items()])
    first, *_, last = sizes.values()
    print(f"\nGrowth: {last / first - 1:+.1%}. Highest: {max(samples.values()) / 2**20:.0f} MiB. {violations}")
    return int(last > first * (1 + ALLOWED_GROWTH) or any(violations.values()))


if __name__ == "__main__":
    sys.exit(main())

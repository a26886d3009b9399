"""Many cameras on one worker, on Apache Kafka: how many are watched, their memory, and the state that they write."""

import argparse
import io
import tempfile
import time
import tracemalloc
from contextlib import closing
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np
import psutil
from PIL import Image

import lpath_stream as api
from benchmarks.figures import print_table
from lpath_stream.demo.cameras import frames
from lpath_stream.features.threads import limit_threads
from lpath_stream.kafka.cluster import Cluster
from lpath_stream.kafka.local.broker import LocalBroker
from lpath_stream.kafka.producers import StreamProducer
from lpath_stream.kafka.topic_admin import TopicAdmin
from lpath_stream.kafka.topic_reader import TopicReader
from lpath_stream.stream.detectors.camera.camera import Camera

FLEETS, FRAMES_EACH = (100, 10_000), 3
HEADINGS = ["cameras", "watched", "frames a second", "state written a frame", "memory a camera", "taking over"]


def jpeg(frame: Image.Image) -> bytes:
    frame.save(file := io.BytesIO(), "JPEG", quality=85)
    return file.getvalue()


def full_camera_bytes(monitor: api.Monitor) -> int:
    """All that one camera has allocated, once its memory is full."""
    preprocessing, known = monitor.bundle.networks.preprocessing, monitor.bundle.known_cameras
    assert known
    descriptors = preprocessing.descriptors(
        np.array([preprocessing.pixels_of(frame) for frame in islice(frames("garden"), 400)])
    )

    def watched() -> Camera:
        camera = Camera()
        for descriptor in descriptors:
            camera.observe(descriptor, known, 0.01)
        camera.changed_pieces()
        return camera

    watched()  # fills the caches that all cameras share
    tracemalloc.start()
    kept = watched()
    size = tracemalloc.get_traced_memory()[0]
    tracemalloc.stop()
    del kept
    return size


def run(monitor: api.Monitor, cluster: Cluster, cameras: int) -> list[object]:
    topic, images = f"cameras-{cameras}", [jpeg(frame) for frame in islice(frames("pagoda", 96), FRAMES_EACH + 1)]
    kafka: dict[str, Any] = {"topic": topic, "bootstrap_servers": cluster.bootstrap_servers}

    def send(chosen: list[bytes], count: int) -> None:
        with closing(StreamProducer(cluster, 2**20)) as producer:
            for image in chosen:
                for camera in range(count):
                    producer.send(topic, b"camera-%d" % camera, image)
            producer.flush()

    def work(records: int) -> tuple[float, int]:
        """Its seconds, and this process's memory at the end."""
        with api.Worker(monitor, source_from="key", **kafka) as worker:
            started = time.monotonic()
            while worker.running and worker.totals["records"] < records:
                time.sleep(0.02)
            return time.monotonic() - started, psutil.Process().memory_info().rss

    with TopicAdmin(cluster) as admin:
        admin.ensure(topic, 1)
    send(images[:-1], cameras)
    before = psutil.Process().memory_info().rss
    seconds, after = work(cameras * FRAMES_EACH)
    with TopicAdmin(cluster) as admin, TopicReader(cluster, [admin.require(f"{topic}.state", "")]) as state:
        written = sum(record.size for records in state.until_end() for record in records)
    send(images[-1:], 1)
    taking_over, _ = work(1)
    rows = api.read_log(**kafka).select(["source", "is_learning"]).to_pylist()
    watched = len({row["source"] for row in rows if not row["is_learning"]})
    frames_sent, memory = cameras * FRAMES_EACH, f"{(after - before) / cameras / 1000:,.0f} KB"
    per_frame = [f"{frames_sent / seconds:,.0f}", f"{written / frames_sent / 1000:.1f} KB"]
    return [f"{cameras:,}", f"{watched:,}", *per_frame, memory if cameras > 1000 else "", f"{taking_over:.1f} s"]


def main() -> None:
    argparse.ArgumentParser(description=__doc__).parse_args()
    limit_threads(1)
    monitor = api.fit(list(islice(frames("pagoda"), 96)), "camera", epochs=2)
    with tempfile.TemporaryDirectory() as folder, LocalBroker(Path(folder)) as broker:
        rows = [run(monitor, Cluster(broker.address), cameras) for cameras in FLEETS]
    print_table(f"A full camera holds {full_camera_bytes(monitor) / 1000:,.0f} KB", HEADINGS, rows)


if __name__ == "__main__":
    main()

"""Publishes the images of a SOURCE, each as it is stored."""

import itertools
import os
import time
from collections import deque
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
from kafka.errors import KafkaError
from tqdm import tqdm

from lpath_stream.errors import ImageError, LPathError
from lpath_stream.images.arrays import npy_from_array
from lpath_stream.images.decode import read_file
from lpath_stream.images.sources import Item
from lpath_stream.logs import get_logger
from lpath_stream.stream.client_fixes import close_producer
from lpath_stream.stream.cluster import MAX_MESSAGE_BYTES, Cluster
from lpath_stream.stream.topic_admin import TopicAdmin

log = get_logger(__name__)

MAX_UNACKNOWLEDGED_BYTES = 32 * 2**20
FRAMING_BYTES = 256
DELIVERY_TIMEOUT_MS = 30_000


def send_images(
    cluster: Cluster,
    topic: str,
    items: Iterator[Item],
    *,
    partitions: int = 1,
    key: str | None = None,
    per_second: float | None = None,
) -> dict[str, int]:
    """Counts as sent only what the broker has acknowledged. Without a `key`, an image's key is its id."""
    first = list(itertools.islice(items, 1))  # an empty source fails before a topic is created for it
    with TopicAdmin(cluster) as admin:
        admin.ensure(topic, partitions)
        limit = min(admin.max_message_bytes(topic), MAX_MESSAGE_BYTES)
    producer = cluster.producer(limit, delivery_timeout_ms=DELIVERY_TIMEOUT_MS, request_timeout_ms=10_000)
    window, skipped, started = _Window(), 0, time.monotonic()
    try:
        progress = tqdm(itertools.chain(first, items), "sending", unit=" images", leave=False, disable=None, delay=1)
        for index, item in enumerate(progress):
            record_key = os.fsencode(item.id if key is None else key)
            try:
                value = message_of(item, limit - len(record_key) - FRAMING_BYTES)
            except ImageError as error:
                skipped += 1
                log.warning(f"Did not send {item.id!r}: {error}", error=error.code)
                continue
            if per_second:
                time.sleep(max(0.0, started + index / per_second - time.monotonic()))
            window.add(producer.send(topic, value, record_key), len(value))
        window.shrink_to(0)
    except KafkaError as error:
        raise LPathError(
            f"Kafka took the first {window.acknowledged:,} images and then failed: {error}. "
            "Check the broker, and send the rest."
        ) from error
    finally:
        close_producer(producer, seconds=5)
    return {"sent": window.acknowledged, "skipped": skipped}


class _Window:
    """The sends that the broker has yet to acknowledge. kafka-python sets no bound on their memory."""

    def __init__(self) -> None:
        self._sends: deque[tuple[Any, int]] = deque()
        self._bytes = 0
        self.acknowledged = 0

    def add(self, future: Any, size: int) -> None:
        self._sends.append((future, size + FRAMING_BYTES))
        self._bytes += size + FRAMING_BYTES
        self.shrink_to(MAX_UNACKNOWLEDGED_BYTES)

    def shrink_to(self, limit: int) -> None:
        while self._sends and (self._bytes > limit or self._sends[0][0].is_done):
            future, size = self._sends.popleft()
            future.get(timeout=2 * DELIVERY_TIMEOUT_MS / 1000)
            self._bytes -= size
            self.acknowledged += 1


def message_of(item: Item, limit: int) -> bytes:
    image = item.image()
    if isinstance(image, str | os.PathLike):
        content = read_file(Path(image))
    else:
        content = image if isinstance(image, bytes) else npy_from_array(np.asarray(image))
    if len(content) > limit:
        raise ImageError(
            "too_large",
            f"it has {len(content):,} bytes and the topic takes {limit:,}; raise the topic's max.message.bytes",
        )
    return content

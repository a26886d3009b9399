"""Publishes a live camera's frames. It survives outages of the camera and the broker, and keeps no backlog."""

import math
import os
import threading
from contextlib import closing
from types import SimpleNamespace

from lpath_stream.common.loggers import get_logger
from lpath_stream.errors import ImageError, UnreachableError, UsageError
from lpath_stream.inputs.sources.files import NEEDS_PYAV, has_pyav
from lpath_stream.inputs.sources.reading import Item
from lpath_stream.kafka.cluster import Cluster
from lpath_stream.kafka.failures import BrokerError
from lpath_stream.kafka.producers import RECORD_OVERHEAD_BYTES, StreamProducer
from lpath_stream.kafka.topic_admin import TopicAdmin
from lpath_stream.operations.image_messages import message_of

log = get_logger(__name__)

RETRY_SECONDS = 1.0


def bridge(address: str, topic: str, settings: SimpleNamespace, stop: threading.Event) -> tuple[int, int]:
    """Returns how many frames were sent, and how many were too large."""
    if settings.key is None:
        raise UsageError("A live camera needs a name, under which its frames are sent. Give it as --key.")
    if not has_pyav():
        raise UsageError(f"Reading a live camera {NEEDS_PYAV}.")
    from lpath_stream.inputs.sources.live_camera import LiveCamera

    camera, cluster = LiveCamera(address, settings.camera_password, settings.key), Cluster.of(settings)
    with TopicAdmin(cluster) as admin:
        admin.ensure(topic, settings.partitions)
        limit = admin.max_message_bytes(topic)
    key, sent, skipped = os.fsencode(settings.key), 0, 0
    every = max(settings.every or 0, 1 / (settings.images_per_second or math.inf)) or None
    with closing(_Publisher(cluster, topic, limit)) as publisher, closing(camera.frames(every, stop)) as frames:
        for seconds, frame in frames:
            try:
                value = message_of(Item("", frame), limit - len(key) - RECORD_OVERHEAD_BYTES)
            except ImageError as error:
                skipped += 1
                if skipped.bit_count() == 1:  # at each power of two, so that the log doesn't flood
                    log.warning(f"Did not send a frame: {error}", error=error.code, so_far=skipped)
                continue
            if publisher.deliver(key, value, round(seconds * 1000)):
                sent += 1
            else:
                stop.wait(RETRY_SECONDS)
    return sent, skipped


class _Publisher:
    """Waits for the broker to acknowledge each frame, so that none queues behind another."""

    def __init__(self, cluster: Cluster, topic: str, limit: int) -> None:
        self._cluster, self._topic, self._limit = cluster, topic, limit
        self._producer: StreamProducer | None = StreamProducer(cluster, limit)

    def deliver(self, key: bytes, value: bytes, timestamp: int) -> bool:
        try:
            self._producer = self._producer or StreamProducer(self._cluster, self._limit)
            self._producer.send(self._topic, key, value, timestamp)
            self._producer.flush()
        except (BrokerError, UnreachableError) as error:
            if isinstance(error, BrokerError) and error.is_permanent:
                raise
            log.warning("Kafka takes no frames; dropping them until it does", cause=str(getattr(error, "cause", error)))
            self.close()  # a producer that has failed is never used again
            return False
        return True

    def close(self) -> None:
        if producer := self._producer:
            self._producer = None
            producer.close()

"""Publishes the images of a SOURCE, each as it is stored."""

import itertools
import os
import threading
import time
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple, Unpack

from tqdm import tqdm

from lpath_stream.common.loggers import get_logger
from lpath_stream.errors import ImageError, LPathError, UsageError
from lpath_stream.inputs.sources.reading import Item, Source, read_source
from lpath_stream.inputs.sources.settings import is_camera, is_topic
from lpath_stream.kafka.cluster import Cluster
from lpath_stream.kafka.failures import BrokerError
from lpath_stream.kafka.producers import RECORD_OVERHEAD_BYTES, StreamProducer
from lpath_stream.kafka.topic_admin import TopicAdmin
from lpath_stream.log.topic_names import Topics
from lpath_stream.operations.bridge import bridge
from lpath_stream.operations.image_messages import message_of
from lpath_stream.operations.resend import resend
from lpath_stream.operations.topic_images import topic_source
from lpath_stream.settings.commands import SEND, refuse_settings, refuse_topic_settings
from lpath_stream.settings.keywords import SendKeywords
from lpath_stream.settings.options import with_defaults
from lpath_stream.worker.origins import SENT_FILE, SENT_FROM

log = get_logger(__name__)


class Sent(NamedTuple):
    sent: int  # images that the broker has acknowledged
    skipped: int


def send(
    source: Source | None, topic: str, *, stop: threading.Event | None = None, **keywords: Unpack[SendKeywords]
) -> Sent:
    """Publishes images, each under its id. The keywords are the flags of `lpath-stream send`.

    The frames of an rtsp:// camera are published until `stop` is set. With `dead_letters`, `source` is None.
    """
    settings, name = with_defaults("send", SEND, {"topic": topic, **keywords}), Topics(topic).input
    if settings.dead_letters:
        if source is not None:
            raise UsageError("--dead-letters takes no SOURCE, since their originals are in --topic. Leave one out.")
        refuse_settings(keywords, "is not for --dead-letters", "key", "every", "count", "images_per_second")
        return Sent(*resend(Cluster.of(settings), Topics(topic, settings.output_prefix), settings))
    if source is None:
        raise UsageError("send needs a SOURCE of images, or --dead-letters.")
    refuse_settings(keywords, "is for --dead-letters", "error")
    if is_topic(source):
        source = topic_source(str(source), settings)
    else:
        refuse_topic_settings(keywords)
    if is_camera(source):
        return Sent(*bridge(str(source), name, settings, stop or threading.Event()))
    items = read_source(source, every=settings.every)
    return send_images(Cluster.of(settings), name, items, settings.partitions, settings.key, settings.images_per_second)


def send_images(
    cluster: Cluster, topic: str, items: Iterator[Item], partitions: int, key: str | None, per_second: float | None
) -> Sent:
    first = list(itertools.islice(items, 1))  # an empty source fails before a topic is created for it
    with TopicAdmin(cluster) as admin:
        admin.ensure(topic, partitions)
        limit = admin.max_message_bytes(topic)
    producer, skipped, started = StreamProducer(cluster, limit), 0, time.monotonic()
    try:
        progress = tqdm(itertools.chain(first, items), "sending", unit=" images", leave=False, disable=None, delay=1)
        for index, item in enumerate(progress):
            record_key = os.fsencode(key or item.key or item.id)
            headers = _headers(item, key)
            try:
                value = message_of(
                    item,
                    limit
                    - len(record_key)
                    - sum(len(name) + len(text) for name, text in headers)
                    - RECORD_OVERHEAD_BYTES,
                )
            except ImageError as error:
                skipped += 1
                log.warning(f"Did not send {item.id!r}: {error}", error=error.code)
                continue
            if per_second:
                time.sleep(max(0.0, started + index / per_second - time.monotonic()))
            producer.send(topic, record_key, value, headers=headers)
        producer.flush()
    except BrokerError as error:
        raise LPathError(
            f"Kafka took the first {producer.acknowledged:,} images and then failed: {error.cause}. "
            "Check the broker, and send the rest."
        ) from error
    finally:
        producer.close()
    return Sent(producer.acknowledged, skipped)


def _headers(item: Item, key: str | None) -> list[tuple[str, bytes]]:
    if key:
        return [(name, os.fsencode(item.id)) for name in ("id", SENT_FILE)]  # or a frame's time would be lost
    if item.key:
        return []
    # The images of one video, stack or archive have ids such as "door.mp4#12", and those of a folder share a path.
    container, mark, _ = item.id.rpartition("#")
    return [(SENT_FROM, os.fsencode(container if mark else Path(item.id).parent))]

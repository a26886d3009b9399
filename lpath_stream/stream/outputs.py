"""The worker's outputs, as `alerts` and `replay --topic` read them."""

import json
import math
import threading
from collections.abc import Iterator
from typing import Any

from lpath_stream.logs import get_logger
from lpath_stream.stream.cluster import Cluster
from lpath_stream.stream.reading import TopicReader
from lpath_stream.stream.topic_admin import TopicAdmin
from lpath_stream.stream.topic_names import Topics

log = get_logger(__name__)

NO_OUTPUT_YET = "The worker creates it: check --topic and --output-prefix, and that `lpath-stream run` has run."


def read_alerts(
    cluster: Cluster, topics: Topics, from_beginning: bool, follow: bool, stop: threading.Event
) -> Iterator[dict[str, Any]]:
    with TopicAdmin(cluster) as admin:
        existed = admin.find(topics.alerts) is not None
        if follow:
            admin.wait_for(topics.alerts, stop, math.inf)
        if stop.is_set():
            return
        alerts = admin.require(topics.alerts, NO_OUTPUT_YET)
    with TopicReader(cluster, [alerts]) as reader:
        if follow and existed and not from_beginning:  # all of a topic that was waited for is new
            reader.seek_back(0)
        log.info("Reading alerts", topic=alerts.name)
        for records in reader.follow(stop) if follow else reader.until_end():
            for record in records:
                if alert := _parse_alert(record.value):
                    yield alert
                else:
                    log.warning(
                        "Passed over a message that is no alert",
                        partition=record.partition,
                        offset=record.offset,
                    )
            if stop.is_set():
                return


def read_segments(cluster: Cluster, topics: Topics) -> Iterator[tuple[str, bytes]]:
    """Each message of the feature log, with its place in the topic."""
    with TopicAdmin(cluster) as admin:
        features = admin.require(topics.features, NO_OUTPUT_YET)
    with TopicReader(cluster, [features]) as reader:
        for records in reader.until_end():
            for record in records:
                yield f"{record.topic}/{record.partition}/{record.offset}", record.value or b""


def _parse_alert(value: bytes | None) -> dict[str, Any] | None:
    try:
        alert = json.loads(value or b"")
    except (ValueError, RecursionError):
        return None
    match alert:
        case {
            "id": str(),
            "timestamp": _,
            "key": str() | None | {"base64": _},
            "p_value": float(),
            "reasons": [{"text": str()}, *_],
        }:
            return dict(alert)
    return None

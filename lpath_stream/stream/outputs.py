"""The worker's outputs, as `alerts` and `replay --topic` read them."""

import json
import math
import threading
from collections.abc import Generator, Iterator
from pathlib import Path
from typing import Any, NamedTuple

from lpath_stream.audit.schema import DEAD_LETTERS, FEATURES, INCIDENTS, DataSet
from lpath_stream.logs import get_logger
from lpath_stream.stream.bookmark import Bookmark
from lpath_stream.stream.cluster import Cluster
from lpath_stream.stream.reading import TopicReader
from lpath_stream.stream.topic_admin import TopicAdmin, TopicInfo
from lpath_stream.stream.topic_names import Topics

log = get_logger(__name__)

NO_OUTPUT_YET = "The worker creates it: check --topic and --output-prefix, and that `lpath-stream run` has run."


class Subscription(NamedTuple):
    names: list[str]  # of the topics of alerts, of incidents, or both
    from_beginning: bool = False
    follow: bool = True
    bookmark: Path | None = None


def read_alerts(cluster: Cluster, wanted: Subscription, stop: threading.Event) -> Generator[dict[str, Any], None, None]:
    """A message counts as read when the one after it is asked for."""
    with TopicAdmin(cluster) as admin:
        existed = admin.find(wanted.names[0]) is not None
        if wanted.follow:
            admin.wait_for(wanted.names[-1], stop, math.inf)
        if stop.is_set():
            return
        found = [admin.require(name, NO_OUTPUT_YET) for name in wanted.names]
    bookmark = Bookmark(wanted.bookmark, found)
    with TopicReader(cluster, found) as reader:
        if wanted.follow and existed and not wanted.from_beginning and bookmark.is_new:
            reader.seek_back(0)  # all of a topic that was waited for is new
        reader.seek(bookmark.among(reader.offsets))
        bookmark.move(reader.offsets, at_once=True)
        log.info("Reading alerts", topics=wanted.names)
        try:
            for records in reader.follow(stop) if wanted.follow else reader.until_end():
                for record in records:
                    if message := _parse(record.value):
                        yield message
                    else:
                        place = {"topic": record.topic, "partition": record.partition, "offset": record.offset}
                        log.warning("Passed over a message that is no alert or incident", **place)
                    is_incident = bool(message and "incident_id" in message)
                    bookmark.move({(record.topic, record.partition): record.offset + 1}, at_once=is_incident)
                    if stop.is_set():
                        return
        finally:
            bookmark.move({}, at_once=True)


def data_sets_of(topics: Topics) -> dict[str, DataSet]:
    return {topics.features: FEATURES, topics.dead_letters: DEAD_LETTERS, topics.incidents: INCIDENTS}


def find_log(admin: TopicAdmin, topics: Topics) -> list[TopicInfo]:
    return [admin.require(name, NO_OUTPUT_YET) for name in data_sets_of(topics)]


def read_log(cluster: Cluster, topics: Topics) -> Iterator[tuple[DataSet, str, bytes]]:
    """Each message with its place. The feature rows come first, so that nothing else is missing from their span."""
    with TopicAdmin(cluster) as admin:
        found = find_log(admin, topics)
    for info, data_set in zip(found, data_sets_of(topics).values(), strict=True):
        with TopicReader(cluster, [info]) as reader:
            for records in reader.until_end(settled=data_set != FEATURES):
                for record in records:
                    yield data_set, f"{record.topic}/{record.partition}/{record.offset}", record.value or b""


def _parse(value: bytes | None) -> dict[str, Any] | None:
    try:
        message = json.loads(value or b"", parse_constant=lambda name: None)
    except (ValueError, RecursionError):
        return None
    match message:
        case {"id": str(), "timestamp": _, "key": str() | None | {"base64": _}, "reasons": [_, *_] as reasons}:
            is_worded = all(isinstance(reason, dict) and isinstance(reason.get("text"), str) for reason in reasons)
            is_incident = all(name in message for name in ("incident_id", "state", "kind", "source"))
            is_alert = "incident_id" not in message and isinstance(message.get("p_value"), float)
            return dict(message) if is_worded and (is_incident or is_alert) else None
    return None

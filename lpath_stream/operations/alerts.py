"""Follows a worker's alerts and incidents."""

import math
import threading
from collections.abc import Generator
from types import SimpleNamespace
from typing import TypeAlias, Unpack

from lpath_stream.common.loggers import get_logger
from lpath_stream.errors import UsageError
from lpath_stream.kafka.cluster import Cluster
from lpath_stream.kafka.topic_admin import TopicAdmin
from lpath_stream.kafka.topic_reader import TopicReader
from lpath_stream.log.notices import Alert, Incident, parse_notice
from lpath_stream.log.topic_names import NO_OUTPUT_YET, Topics
from lpath_stream.operations.bookmark import Bookmark
from lpath_stream.operations.webhook import forward
from lpath_stream.settings.commands import ALERTS
from lpath_stream.settings.keywords import AlertsKeywords
from lpath_stream.settings.options import with_defaults

log = get_logger(__name__)


Notices: TypeAlias = Generator[Alert | Incident, None, None]


def read_alerts(topic: str, stop: threading.Event | None = None, **keywords: Unpack[AlertsKeywords]) -> Notices:
    """Yields a topic's alerts and incidents until `stop` is set. The keywords are the flags of `alerts`."""
    settings = with_defaults("read_alerts", ALERTS, {"topic": topic, **keywords})
    if settings.webhook_url and settings.only == "alerts":
        raise UsageError("The webhook gets incidents, and --only alerts reads none. Leave one of them out.")
    return follow_notices(Cluster.of(settings), settings, stop or threading.Event())


def follow_notices(cluster: Cluster, settings: SimpleNamespace, stop: threading.Event) -> Notices:
    """Yields alerts and incidents. The bookmark passes a message only when the next one is asked for."""
    topics = Topics(settings.topic, settings.output_prefix)
    names = [getattr(topics, kind) for kind in ("alerts", "incidents") if settings.only in (kind, None)]
    with TopicAdmin(cluster) as admin:
        existed = admin.find(names[0]) is not None
        if settings.follow:
            admin.wait_for(names[-1], stop, math.inf)
        if stop.is_set():
            return
        found = [admin.require(name, NO_OUTPUT_YET) for name in names]
        review_url = settings.review_url if settings.webhook_url and admin.find_if_allowed(topics.evidence) else None
    bookmark = Bookmark(settings.bookmark, found)
    with TopicReader(cluster, found) as reader:
        if settings.follow and existed and not settings.from_beginning and bookmark.is_new:
            reader.seek_back(0)  # all of a topic that was waited for is new
        reader.seek(bookmark.among(reader.offsets))
        bookmark.move(reader.offsets, at_once=True)
        log.info("Reading alerts", topics=names)
        try:
            for records in reader.follow(stop) if settings.follow else reader.until_end():
                for record in records:
                    if notice := parse_notice(record.value):
                        yield notice
                    else:
                        place = {"topic": record.topic, "partition": record.partition, "offset": record.offset}
                        log.warning("Passed over a message that is neither an alert nor an incident", **place)
                    if isinstance(notice, Incident) and settings.webhook_url:
                        forward(settings.webhook_url, notice, review_url, settings.follow, stop)
                    is_incident = isinstance(notice, Incident)
                    bookmark.move({(record.topic, record.partition): record.offset + 1}, at_once=is_incident)
                    if stop.is_set():
                        return
        finally:
            bookmark.move({}, at_once=True)

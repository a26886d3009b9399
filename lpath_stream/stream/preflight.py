"""What the worker checks and sets up before it reads anything."""

import threading
from dataclasses import dataclass

from kafka import errors

from lpath_stream.audit.segments import SegmentError, decode_segment
from lpath_stream.errors import UsageError
from lpath_stream.logs import get_logger
from lpath_stream.stream.cluster import MAX_MESSAGE_BYTES, Cluster
from lpath_stream.stream.reading import TopicReader
from lpath_stream.stream.topic_admin import TopicAdmin, TopicInfo
from lpath_stream.stream.worker_config import WorkerConfig

log = get_logger(__name__)

INPUT_WAIT_SECONDS = 15
RECENT_OFFSETS = 20


@dataclass(frozen=True)
class Cleared:
    topic_id: str | None
    max_message_bytes: int  # the lowest limit among the outputs


def preflight(cluster: Cluster, config: WorkerConfig, stop: threading.Event) -> Cleared:
    topics = config.topics
    with TopicAdmin(cluster) as admin:
        admin.wait_for(topics.input, stop, INPUT_WAIT_SECONDS)
        source = admin.require(topics.input, "Create it, or publish images to it with `lpath-stream send`.")
        # Said outright, since a cluster whose default is compaction would thin out the log.
        features, *_ = [admin.ensure(name, source.partitions, {"cleanup.policy": "delete"}) for name in topics.outputs]
        limit = min(MAX_MESSAGE_BYTES, *map(admin.max_message_bytes, topics.outputs))
    if not config.take_over:
        _refuse_a_second_group(cluster, config, features)
    return Cleared(source.id, limit)


def _refuse_a_second_group(cluster: Cluster, config: WorkerConfig, features: TopicInfo) -> None:
    try:
        other = _last_writer(cluster, features, config.topics.input)
    except errors.TopicAuthorizationFailedError:
        log.info("May not read the feature log, so can't check that no other group writes to it")
        return
    if other not in (None, config.group):
        raise UsageError(
            f"The group {other!r} already logs {config.topics.input!r} to {features.name!r}, and a second "
            f"group would double that log. Give {config.group!r} an --output-prefix of its own. If it "
            "replaces the other group for good, pass --take-over once."
        )


def _last_writer(cluster: Cluster, features: TopicInfo, topic: str) -> str | None:
    latest: tuple[int, str | None] = (-1, None)
    with TopicReader(cluster, [features]) as reader:
        reader.seek_back(RECENT_OFFSETS)
        for records in reader.until_end():
            for record in records:
                try:
                    rows = decode_segment(record.value)
                except SegmentError:
                    continue
                if len(rows) and rows["topic"][0].as_py() == topic and record.timestamp >= latest[0]:
                    latest = (record.timestamp, rows["group"][0].as_py())
    return latest[1]

"""What the worker checks and sets up before it reads anything."""

import math
import threading
from contextlib import closing
from dataclasses import dataclass
from typing import Any

from lpath_stream.common.loggers import get_logger
from lpath_stream.errors import LPathError, UsageError
from lpath_stream.kafka.cluster import Cluster
from lpath_stream.kafka.consumer import Commit, Consumer, Partition, Record
from lpath_stream.kafka.failures import BrokerError
from lpath_stream.kafka.topic_admin import TopicAdmin, TopicInfo
from lpath_stream.kafka.topic_reader import TopicReader
from lpath_stream.log.schema import FEATURES
from lpath_stream.log.segments import SegmentError, decode_message
from lpath_stream.worker.changelog import partitions_with_state
from lpath_stream.worker.commits import OffsetMetadata
from lpath_stream.worker.config import WorkerConfig
from lpath_stream.worker.settings import WIDE_FROM

log = get_logger(__name__)

INPUT_WAIT_SECONDS = 12
NO_INPUT_CURE = "Create it, or publish images to it with `lpath-stream send`."
RECENT_OFFSETS = 20
WIDE_SHARING = 256  # so many partitions of a wide topic share one of the feature log
# Long enough for a killed worker's open transaction to expire.
COMMITTED_TIMEOUT_MS = 40_000
# Said outright, since a cluster whose default is compaction would thin out the log.
LOG_CONFIGS = {"cleanup.policy": "delete"}
STATE_CONFIGS = {"cleanup.policy": "compact", "segment.bytes": str(64 * 2**20)}  # only full segments are compacted


@dataclass(frozen=True)
class CheckedTopics:
    """What the worker found out about its topics, which now all exist."""

    input: TopicInfo
    size_limits: dict[str, int]  # of a message, by output topic
    state_partitions: int = 1


def output_configs(config: WorkerConfig) -> dict[str, dict[str, str]]:
    """Returns each output topic's configs. Evidence comes first, since subscribers look for it after the others."""
    topics = config.topics
    if config.evidence_bytes_an_hour and topics.input == topics.evidence:
        raise UsageError(f"The worker would read its own evidence, {topics.input!r}. Choose another prefix.")
    names = [topics.evidence, *topics.outputs] if config.evidence_bytes_an_hour else topics.outputs
    return {name: STATE_CONFIGS if name == topics.state else LOG_CONFIGS for name in names}


def preflight(cluster: Cluster, config: WorkerConfig, stop: threading.Event) -> CheckedTopics:
    topics, wanted = config.topics, output_configs(config)
    config.messages.check()
    with TopicAdmin(cluster) as admin:
        if config.delivery == "exactly-once" and (warning := admin.broker_versions().check_exactly_once()):
            log.warning(warning)
        admin.wait_for(topics.input, stop, INPUT_WAIT_SECONDS)
        source = admin.require(topics.input, NO_INPUT_CURE)
        features, state = map(admin.find, (topics.features, topics.state))  # new ones are empty, and slow to answer
        outputs = {
            name: admin.ensure(name, output_partitions(config, name, source.partitions), configs)
            for name, configs in wanted.items()
        }
        limits = {name: admin.max_message_bytes(name) for name in outputs}
    if not config.take_over:
        check_continuity(cluster, config, source, features, state)
    return CheckedTopics(source, limits, outputs[topics.state].partitions)


def output_partitions(config: WorkerConfig, name: str, input_partitions: int) -> int:
    """A wide topic has few rows in each file, and such files are small only when Kafka compresses many together."""
    is_shared = name == config.topics.features and input_partitions > WIDE_FROM
    return math.ceil(input_partitions / WIDE_SHARING) if is_shared else input_partitions


def check_continuity(
    cluster: Cluster,
    config: WorkerConfig,
    source: TopicInfo,
    features: TopicInfo | None,
    state: TopicInfo | None,
    group_may_exist: bool = True,
) -> None:
    """Refuses a worker that would double or split the log. `doctor` calls it too, even before the outputs exist."""
    topics, group = config.topics, config.group
    latest = _latest_row(cluster, features, source) if features else None
    begun = partitions_with_state(_recent(cluster, state) if state else [], source)  # it outlasts the log's retention
    committed = _committed(cluster, group, source) if group_may_exist else {}  # last: another worker may be committing
    if latest and latest["group"] != group:
        raise UsageError(
            f"The group {latest['group']!r} already logs {topics.input!r} to {topics.features!r}, and a second "
            f"group would double that log. Give {group!r} an --output-prefix of its own. If it "
            "replaces the other group for good, pass --take-over once."
        )
    if others := {OffsetMetadata.parse(offset.metadata).prefix for offset in committed.values()} - {topics.prefix, ""}:
        raise UsageError(
            f"The group {group!r} writes to the outputs of {min(others)!r}, and this worker would take input away "
            "from that log. Give it a --group of its own. To move the group to new outputs, pass --take-over once."
        )
    if (begun | ({latest["partition"]} if latest else set())) - committed.keys() and config.delivery == "exactly-once":
        raise LPathError(
            f"{topics.features if latest else topics.state!r} shows that {topics.input!r} was scored before, but the "
            f"offsets have expired or were deleted in the group {group!r}, so every alert would come again. "
            "Set them to follow the log's last records "
            "(kafka-consumer-groups.sh --reset-offsets), or pass --take-over once to start from the beginning."
        )


def _committed(cluster: Cluster, group: str, source: TopicInfo) -> dict[int, Commit]:
    with closing(Consumer(cluster, group_id=group)) as consumer:
        partitions = [Partition(source.name, index) for index in range(source.partitions)]
        return {index: at for index, at in consumer.committed(partitions, COMMITTED_TIMEOUT_MS).items() if at}


def _recent(cluster: Cluster, topic: TopicInfo) -> list[Record]:
    try:
        with TopicReader(cluster, [topic]) as reader:
            reader.seek_back(RECENT_OFFSETS)
            return [record for records in reader.until_end() for record in records]
    except BrokerError as error:
        if not error.is_topic_denied:
            raise
        log.info(
            "May not read this topic, so can't check by it that this worker won't double the log", topic=topic.name
        )
        return []


def _latest_row(cluster: Cluster, features: TopicInfo, source: TopicInfo) -> dict[str, Any] | None:
    """Returns a row of the latest segment that was written for this input topic."""
    for record in sorted(_recent(cluster, features), key=lambda record: record.timestamp, reverse=True):
        try:
            rows: list[dict[str, Any]] = decode_message(FEATURES, record.value).slice(0, 1).to_pylist()
        except SegmentError:
            continue
        if rows and (rows[0]["topic"], rows[0]["topic_id"]) == (source.name, source.id):
            return rows[0]
    return None

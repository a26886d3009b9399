"""What the worker checks and sets up before it reads anything."""

import math
import threading
from collections.abc import Iterable
from contextlib import closing, suppress
from dataclasses import dataclass, field
from datetime import timedelta
from typing import Any

from lpath_stream.common.loggers import get_logger
from lpath_stream.common.machine import now_ms
from lpath_stream.errors import LPathError, UnreachableError, UsageError
from lpath_stream.kafka.acl_checker import AclChecker
from lpath_stream.kafka.cluster import Cluster
from lpath_stream.kafka.consumer import Commit, Consumer, Partition, Record
from lpath_stream.kafka.failures import BrokerError
from lpath_stream.kafka.topic_admin import TopicAdmin, TopicInfo
from lpath_stream.kafka.topic_reader import TopicReader, all_records
from lpath_stream.log.fields import fields_in
from lpath_stream.log.messages import MERGED
from lpath_stream.log.schema import FEATURES
from lpath_stream.log.segments import SegmentError, decode_message
from lpath_stream.stream.detectors.protocol import Detector
from lpath_stream.worker.changelog import orphans_among, partitions_with_state
from lpath_stream.worker.commits import OffsetMetadata
from lpath_stream.worker.config import WorkerConfig
from lpath_stream.worker.group_settings import GroupSettings
from lpath_stream.worker.outputs.gate import gate_configs, shortfall
from lpath_stream.worker.retention import NOT_COMPACTED, kept_for, retention_warnings
from lpath_stream.worker.settings import WIDE_FROM

log = get_logger(__name__)

INPUT_WAIT_SECONDS = 12
NO_INPUT_CURE = "Create it, or publish images to it with `lpath-stream send`."
RECENT_OFFSETS = 20
WIDE_SHARING = 256  # so many partitions of a wide topic share one of the feature log
# Long enough for a killed worker's open transaction to expire.
COMMITTED_TIMEOUT_MS = 40_000
REPARTITION_CONFIGS = kept_for(timedelta(days=1))  # its rows are merged within a second
UNMERGED = (
    "Each partition will be watched by itself, so a source that is spread over them pages late, and once for each. "
    "To mend that, allow the worker Read and Write on {0.repartition} and Write on {0.order}, of one partition each"
)
STATE_CONFIGS = {"cleanup.policy": "compact", "segment.bytes": str(64 * 2**20)}  # only full segments are compacted


@dataclass(frozen=True)
class CheckedTopics:
    """What the worker found out about its topics, which now all exist."""

    input: TopicInfo
    features: TopicInfo
    size_limits: dict[str, int]  # of a message, by output topic
    partitions: dict[str, int]  # likewise
    watch: GroupSettings | None = None
    merges: bool = False  # it passes its rows to the merged stream
    has_repartition: bool = False  # that topic is there, if only from earlier settings
    merge_from: int | None = None  # as `BatchReader` takes it
    orphans: dict[int, Commit] = field(default_factory=dict)  # as `Changelog` takes them


def output_configs(admin: TopicAdmin, config: WorkerConfig) -> dict[str, dict[str, str]]:
    """Returns each output topic's configs. Evidence comes first, since subscribers look for it after the others."""
    topics = config.topics
    names = [topics.evidence, *topics.outputs] if config.evidence_bytes_an_hour else topics.outputs
    others = {
        topics.state: STATE_CONFIGS,
        topics.alerts: NOT_COMPACTED,
        topics.evidence: kept_for(config.evidence_retention),
    }
    configs = {name: others.get(name) or kept_for(config.retention) for name in names}
    if config.forward:
        of_gate = gate_configs(admin.topic_configs(topics.input), admin.max_message_bytes(topics.input))
        configs |= dict.fromkeys((topics.normal, topics.flagged), of_gate)
    if topics.input in configs:
        what = "evidence" if topics.input == topics.evidence else "output"
        raise UsageError(f"The worker would read its own {what}, {topics.input!r}. Choose another prefix.")
    return configs


def gate_shortfalls(admin: TopicAdmin, config: WorkerConfig) -> list[str]:
    topics = config.topics
    names = [name for name in (topics.normal, topics.flagged) if config.forward and admin.find_if_allowed(name)]
    limits = {name: admin.max_message_bytes(name) for name in (topics.input, *names) if names}
    found = (shortfall(name, admin.topic_configs(name), limits[name], limits[topics.input]) for name in names)
    return [text for text in found if text]


def logged_field_types(cluster: Cluster, features: TopicInfo) -> dict[str, str | None]:
    """Returns the type that each field has in the latest feature rows that give it one."""
    types: dict[str, str | None] = {}
    for record in sorted(recent(cluster, features), key=lambda record: record.timestamp):
        with suppress(SegmentError):
            found = fields_in(decode_message(FEATURES, record.value).schema)
            types |= {name: kind for name, kind in found.items() if kind}
    return types


def preflight(cluster: Cluster, config: WorkerConfig, detector: Detector, stop: threading.Event) -> CheckedTopics:
    topics = config.topics
    with AclChecker(cluster) as admin:
        if config.delivery == "exactly-once" and (warning := admin.broker_versions().check_exactly_once()):
            log.warning(warning)
        admin.wait_for(topics.input, stop, INPUT_WAIT_SECONDS)
        source = admin.require(topics.input, NO_INPUT_CURE)
        features, state = map(admin.find, (topics.features, topics.state))  # new ones are empty, and slow to answer
        outputs = {
            name: admin.ensure(name, output_partitions(config, name, source.partitions), configs)
            for name, configs in output_configs(admin, config).items()
        }
        for warning in (*gate_shortfalls(admin, config), *retention_warnings(admin, config)):
            log.warning(warning)
        merges = should_merge(config, detector, source.partitions) and _prepare_merging(admin, config)
        has_repartition = merges or _may_read(admin, topics.repartition)
        merging = [topics.repartition, topics.order] if has_repartition else []
        limits = {name: admin.max_message_bytes(name) for name in (*outputs, *merging)}
        others_are_running = not admin.is_empty(config.group)
    watch, recent_state = (
        GroupSettings(now_ms(), detector.name, config.labels.source, config.forward),
        recent(cluster, state),
    )
    if not config.take_over:
        committed = check_continuity(cluster, config, source, features, recent_state)
        watch = watch.following(newest_settings(committed.values()), others_are_running)
    orphans = orphans_among(recent_state, source)
    if orphans and state:  # other partitions' heads may lie further back
        orphans = orphans_among(all_records(cluster, state), source)
    # If the group's commit there is gone, the rows that were merged before must not page again.
    was_merged = has_repartition and any(record.key == f"{topics.input}/{MERGED}".encode() for record in recent_state)
    merge_from = _end_of(cluster, topics.repartition) if was_merged else None
    partitions = {name: topic.partitions for name, topic in outputs.items()}
    return CheckedTopics(
        source, outputs[topics.features], limits, partitions, watch, merges, has_repartition, merge_from, orphans
    )


def should_merge(config: WorkerConfig, detector: Detector, partitions: int) -> bool:
    """Tells whether a source may span partitions. One that is its records' key doesn't, and a camera must not."""
    return partitions > 1 and not detector.is_adaptive and config.labels.source not in ("key", "partition")


def check_merging_rights(admin: AclChecker, config: WorkerConfig) -> None:
    for name, needed in ((config.topics.repartition, {"READ", "WRITE"}), (config.topics.order, {"WRITE"})):
        admin.require_rights(name, needed)


def newest_settings(commits: Iterable[Commit | None]) -> GroupSettings | None:
    return GroupSettings.newest(OffsetMetadata.parse(commit.metadata).watch for commit in commits if commit)


def _may_read(admin: AclChecker, topic: str) -> bool:
    return admin.find_if_allowed(topic) is not None and "READ" in (admin.rights_on(topic) or {"READ"})


def _end_of(cluster: Cluster, topic: str) -> int:
    with closing(Consumer(cluster)) as consumer:
        return consumer.spans([Partition(topic, 0)])[Partition(topic, 0)].stop


def _prepare_merging(admin: AclChecker, config: WorkerConfig) -> bool:
    """Creates the merged stream's topics. A worker whose ACLs don't reach them must go on watching."""
    try:
        check_merging_rights(admin, config)
        admin.ensure(config.topics.order, 1, kept_for(config.retention))
        admin.ensure(config.topics.repartition, 1, REPARTITION_CONFIGS)
    except (BrokerError, UnreachableError):
        raise
    except LPathError as error:
        log.error(UNMERGED.format(config.topics), cause=str(error))
        return False
    return True


def output_partitions(config: WorkerConfig, name: str, input_partitions: int) -> int:
    """A wide topic has few rows in each file, and such files are small only when Kafka compresses many together."""
    is_shared = name == config.topics.features and input_partitions > WIDE_FROM
    return math.ceil(input_partitions / WIDE_SHARING) if is_shared else input_partitions


def check_continuity(
    cluster: Cluster,
    config: WorkerConfig,
    source: TopicInfo,
    features: TopicInfo | None,
    recent_state: list[Record],
    group_may_exist: bool = True,
) -> dict[int, Commit]:
    """Refuses a worker that would double or split the log, and returns the group's commits.

    `doctor` calls it too, even before the outputs exist.
    """
    topics, group = config.topics, config.group
    latest = _latest_row(cluster, features, source) if features else None
    begun = partitions_with_state(recent_state, source)  # it outlasts the log's retention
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
    return committed


def _committed(cluster: Cluster, group: str, source: TopicInfo) -> dict[int, Commit]:
    with closing(Consumer(cluster, group_id=group)) as consumer:
        partitions = [Partition(source.name, index) for index in range(source.partitions)]
        return {index: at for index, at in consumer.committed(partitions, COMMITTED_TIMEOUT_MS).items() if at}


def recent(cluster: Cluster, topic: TopicInfo | None) -> list[Record]:
    if topic is None:
        return []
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
    for record in sorted(recent(cluster, features), key=lambda record: record.timestamp, reverse=True):
        try:
            rows: list[dict[str, Any]] = decode_message(FEATURES, record.value).slice(0, 1).to_pylist()
        except SegmentError:
            continue
        if rows and (rows[0]["topic"], rows[0]["topic_id"]) == (source.name, source.id):
            return rows[0]
    return None

"""Checks the connection, the brokers, the topics and the ACLs."""

from lpath_stream.common.wording import count
from lpath_stream.errors import LPathError
from lpath_stream.kafka.acl_checker import AclChecker
from lpath_stream.kafka.cluster import Cluster
from lpath_stream.kafka.topic_admin import TopicInfo
from lpath_stream.operations.doctor.diagnosis import Diagnosis
from lpath_stream.stream.detectors.protocol import Detector
from lpath_stream.worker.config import WorkerConfig
from lpath_stream.worker.group_settings import GroupSettings
from lpath_stream.worker.preflight import (
    NO_INPUT_CURE,
    UNMERGED,
    check_continuity,
    check_merging_rights,
    gate_shortfalls,
    newest_settings,
    output_configs,
    output_partitions,
    recent,
    should_merge,
)
from lpath_stream.worker.retention import NOT_COMPACTED, kept_for

LEAST_MESSAGE_BYTES = 64 * 2**10
TRANSACTION_REPLICAS = "transaction.state.log.replication.factor"


def check_cluster(
    diagnosis: Diagnosis, cluster: Cluster, config: WorkerConfig, detector: Detector | None
) -> TopicInfo | None:
    """Returns the input topic, if it can be read."""
    source = None
    with diagnosis.checking("connection"), AclChecker(cluster) as kafka:
        diagnosis.add("connection", "ok", f"{cluster.bootstrap_servers} answers over {cluster.security.protocol}.")
        with diagnosis.checking("brokers"):
            _check_brokers(diagnosis, kafka, config)
        with diagnosis.checking("input"):
            found = kafka.require(config.topics.input, NO_INPUT_CURE)
            kafka.require_rights(found.name, {"READ"})
            source = found
            diagnosis.add("input", "ok", f"{source.name} has {count(source.partitions, 'partition')}.")
        for name, configs in output_configs(kafka, config).items():
            with diagnosis.checking("output"):
                kafka.require_rights(name, {"READ", "WRITE"} if name == config.topics.state else {"WRITE"})
                partitions = output_partitions(config, name, source.partitions if source else 1)
                _check_output(diagnosis, kafka, name, partitions, configs)
        for warning in gate_shortfalls(kafka, config):
            diagnosis.add("output", "warning", warning)
        if source and detector and should_merge(config, detector, source.partitions):
            _check_merging(diagnosis, kafka, config)
        if detector and config.takes_requests(detector.is_adaptive):
            _check_control(diagnosis, kafka, config.topics.control)
        with diagnosis.checking("transactions"):
            if config.delivery == "exactly-once":
                _check_transactions(diagnosis, kafka, config.group)
        with diagnosis.checking("group"):
            if not kafka.may_join(config.group):
                raise LPathError(f"Kafka denies the group {config.group!r}. Ask for an ACL that allows Read on it.")
            exists = kafka.has_group(config.group)
            if source and not config.take_over:
                features, state = map(kafka.find_if_allowed, (config.topics.features, config.topics.state))
                committed = check_continuity(cluster, config, source, features, recent(cluster, state), exists)
                if detector:
                    watch = GroupSettings(0, detector.name, config.labels.source, config.forward)
                    watch.following(newest_settings(committed.values()), exists and not kafka.is_empty(config.group))
            diagnosis.add("group", "ok", f"{config.group} {'exists' if exists else 'is new'}, and may be joined.")
    return source


def _check_brokers(diagnosis: Diagnosis, kafka: AclChecker, config: WorkerConfig) -> None:
    versions, configs = kafka.broker_versions(), kafka.broker_configs()
    warning = versions.check_exactly_once() if config.delivery == "exactly-once" else None
    least, most = (int(configs.get(f"group.{end}.session.timeout.ms", 0)) / 1000 for end in ("min", "max"))
    if most and not least <= config.session_timeout <= most:
        raise LPathError(f"The brokers refuse this --session-timeout. Choose one from {least:g} to {most:g} s.")
    found = f"{count(versions.count, 'broker')}, of {versions}."
    diagnosis.add("brokers", "warning" if warning else "ok", warning or found)


def _check_transactions(diagnosis: Diagnosis, kafka: AclChecker, group: str) -> None:
    if not kafka.may_transact_as(f"{group}."):
        raise LPathError(f"Kafka denies transactions. Ask for a prefixed ACL that allows Write on the ids '{group}.'.")
    replicas, brokers = int(kafka.broker_configs().get(TRANSACTION_REPLICAS, 1)), kafka.broker_versions().count
    if replicas > brokers and not kafka.find_if_allowed("__transaction_state"):
        raise LPathError(
            f"Transactions need {replicas} brokers here, and there are fewer. Lower {TRANSACTION_REPLICAS} and "
            "transaction.state.log.min.isr, or use --delivery at-least-once."
        )
    diagnosis.add("transactions", "ok", f"The ids {group}.* may be used.")


def _check_output(diagnosis: Diagnosis, kafka: AclChecker, name: str, partitions: int, wanted: dict[str, str]) -> None:
    if not kafka.find(name):
        kafka.check_creation(name, partitions, wanted)
        diagnosis.add("output", "ok", f"{name} will be created.")
        return
    configs, policy = kafka.topic_configs(name), wanted["cleanup.policy"]
    if not configs:
        cure = "Allow DescribeConfigs on it, or make sure that"
        diagnosis.add("output", "warning", f"{name} exists, but hides its configs. {cure} cleanup.policy={policy}.")
    elif (found := configs["cleanup.policy"]) != policy:
        loses_rows = policy == "delete"
        harm = "refuse or thin out its records" if loses_rows else "delete the state of a quiet partition"
        message = f"{name} has cleanup.policy={found}, so Kafka would {harm}. Set it to {policy}."
        diagnosis.add("output", "failed" if loses_rows else "warning", message)
    elif (limit := kafka.max_message_bytes(name)) < LEAST_MESSAGE_BYTES:
        cure = f"Raise its max.message.bytes to {LEAST_MESSAGE_BYTES} or more."
        diagnosis.add("output", "warning", f"{name} takes only {limit:,} bytes a message. {cure}")
    else:
        diagnosis.add("output", "ok", f"{name} takes messages of {limit:,} bytes.")


def _check_control(diagnosis: Diagnosis, kafka: AclChecker, name: str) -> None:
    try:
        kafka.require_rights(name, {"READ"})
        if not kafka.find(name):
            kafka.check_creation(name, 1, NOT_COMPACTED)
    except LPathError as error:
        diagnosis.add("control", "warning", f"The worker would run, but take no `accept`. {error}")
    else:
        diagnosis.add("control", "ok", f"{name} can bring the requests of `accept`.")


def _check_merging(diagnosis: Diagnosis, kafka: AclChecker, config: WorkerConfig) -> None:
    topics = config.topics
    try:
        check_merging_rights(kafka, config)
        for name in (topics.repartition, topics.order):
            if not kafka.find(name):
                kafka.check_creation(name, 1, kept_for(config.retention))
    except LPathError as error:
        diagnosis.add("merging", "warning", f"{UNMERGED.format(topics)}. {error}")
    else:
        diagnosis.add(
            "merging", "ok", f"Each source will be followed across all partitions, through {topics.repartition}."
        )

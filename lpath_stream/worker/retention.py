"""How long the worker's topics keep their records."""

from datetime import timedelta

from lpath_stream.common.wording import duration
from lpath_stream.kafka.topic_admin import TopicAdmin
from lpath_stream.worker.config import WorkerConfig

# Said outright, since a cluster whose default is compaction would thin out the log.
NOT_COMPACTED = {"cleanup.policy": "delete"}
DAY = timedelta(days=1)


def kept_for(retention: timedelta | None) -> dict[str, str]:
    """Returns a topic's configs. Kafka deletes only whole segments, so those must be short too."""
    if retention is None:
        return NOT_COMPACTED | {"retention.ms": "-1", "retention.bytes": "-1"}
    milliseconds = (str(span // timedelta(milliseconds=1)) for span in (retention, max(retention / 7, DAY / 24)))
    return NOT_COMPACTED | dict(zip(("retention.ms", "segment.ms"), milliseconds, strict=True))


def retention_warnings(admin: TopicAdmin, config: WorkerConfig) -> list[str]:
    """Names the existing topics that drop the log sooner than the settings say, or that keep pictures longer."""
    topics, found = config.topics, []
    for name in (topics.features, topics.dead_letters, topics.incidents, topics.order, topics.evidence):
        if not (admin.find_if_allowed(name) and (configs := admin.topic_configs(name))):
            continue
        kept, most_bytes = admin.retention_of(name), int(configs.get("retention.bytes") or -1)
        if name == topics.evidence:
            if kept is None or kept > config.evidence_retention:
                found.append(f"{name} keeps pictures for longer than --evidence-retention. Lower its retention.ms.")
            continue
        cure = "Run `archive` more often than that, or set its {} to -1."
        if kept is not None and (config.retention is None or kept < config.retention):
            found.append(
                f"{name} deletes the log after {duration(kept.total_seconds())}. {cure.format('retention.ms')}"
            )
        elif most_bytes >= 0:
            found.append(
                f"{name} deletes the log past {most_bytes:,} bytes a partition. {cure.format('retention.bytes')}"
            )
    return found

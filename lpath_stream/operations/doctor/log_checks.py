"""Says how fast the log grows, and how long Kafka keeps it."""

from datetime import timedelta

from lpath_stream.common.machine import now_ms
from lpath_stream.common.wording import duration
from lpath_stream.kafka.cluster import Cluster
from lpath_stream.kafka.topic_admin import TopicAdmin, TopicInfo
from lpath_stream.kafka.topic_reader import TopicReader
from lpath_stream.model.bundle import Bundle
from lpath_stream.operations.doctor.diagnosis import Diagnosis
from lpath_stream.worker.config import WorkerConfig
from lpath_stream.worker.retention import retention_warnings

# Measured, before Kafka compresses them. A slow topic has more, since each batch is a file with its own header.
ROW_BYTES, BYTES_A_STATISTIC, FRAME_BYTES, BATCH_BYTES = 70, 4, 2050, 8500


def check_log(diagnosis: Diagnosis, cluster: Cluster, config: WorkerConfig, source: TopicInfo, bundle: Bundle) -> None:
    with TopicReader(cluster, [source]) as reader:
        images = sum(map(len, reader.spans_since(now_ms() - timedelta(days=1) // timedelta(milliseconds=1)).values()))
    scorer = bundle.scorer
    row = ROW_BYTES + BYTES_A_STATISTIC * len(scorer.statistics) + scorer.embedding_length
    row += FRAME_BYTES if bundle.detector.is_adaptive else 0
    growth = f"{_size(row * 10**6)} for a million images in full batches, and {_size(BATCH_BYTES)} more for each batch"
    if images:
        growth += (
            f". The last day's {images:,} images make {_size(row * images)} to {_size((row + BATCH_BYTES) * images)}"
        )
    with TopicAdmin(cluster) as admin:
        warnings, is_new = retention_warnings(admin, config), not admin.find_if_allowed(config.topics.features)
    kept = (
        f"for {duration(config.retention.total_seconds())}" if config.retention else "until `archive --trim` frees it"
    )
    diagnosis.add("log", "ok", f"It grows by about {growth}.{f' Kafka will keep it {kept}.' if is_new else ''}")
    for warning in warnings:
        diagnosis.add("log", "warning", warning)


def _size(size: float) -> str:
    name, unit = next((one for one in (("GB", 1e9), ("MB", 1e6)) if size >= one[1]), ("KB", 1e3))
    return f"{float(f'{size / unit:.2g}'):g} {name}"

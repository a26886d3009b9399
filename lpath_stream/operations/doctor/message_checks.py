"""Decodes and scores the newest input messages, as the worker would."""

import heapq
import math
from collections.abc import Iterator
from contextlib import closing

import numpy as np

from lpath_stream.common.wording import count
from lpath_stream.errors import ImageError
from lpath_stream.kafka.cluster import Cluster
from lpath_stream.kafka.consumer import Record
from lpath_stream.kafka.topic_admin import TopicInfo
from lpath_stream.kafka.topic_reader import TopicReader
from lpath_stream.model.monitor import Monitor
from lpath_stream.operations.doctor.diagnosis import Diagnosis
from lpath_stream.worker.camera_layout import SPREAD_CURE, CameraLayout
from lpath_stream.worker.config import WorkerConfig
from lpath_stream.worker.decoding.decoder import Decoder
from lpath_stream.worker.decoding.outcomes import Decoded, Outcome
from lpath_stream.worker.fields import FieldReader, FieldTypes, NullFields
from lpath_stream.worker.health.warnings import NULL_FIELDS
from lpath_stream.worker.images import ImageBatch
from lpath_stream.worker.origins import origin_of

NEWEST, FOR_LAYOUT = 8, 120


def check_messages(
    diagnosis: Diagnosis, cluster: Cluster, config: WorkerConfig, source: TopicInfo, monitor: Monitor
) -> None:
    if not (records := _newest(cluster, source)):
        diagnosis.add("messages", "warning", f"{source.name} has no message to try. Send one, and run this again.")
        return
    outcomes: list[Outcome] = []
    with closing(Decoder(config.messages)) as decoder:
        while rest := records[len(outcomes) :]:
            outcomes += decoder.decode(monitor.bundle.preprocessing, list(map(config.messages.value_of, rest)))
    images = [outcome for outcome in outcomes if isinstance(outcome, Decoded)]
    what = "a vector" if monitor.bundle.takes_vectors else "an image"
    newest = f"of the newest {count(len(records), 'message')}"
    if refused := [pair for pair in zip(records, outcomes, strict=True) if isinstance(pair[1], ImageError)]:
        record, error = refused[0]
        example = f"{source.name}/{record.partition}/{record.offset}: {error}."
        message = f"{len(refused)} {newest} would be dead letters, such as {example}"
        diagnosis.add("messages", "warning" if images else "failed", message)
    else:
        diagnosis.add("messages", "ok", f"Each {newest} holds {what}.")
    origins = [origin_of(record, None, None, config.labels) for record in records]
    batch = ImageBatch.measured(monitor, origins, [None] * len(records), outcomes, 0)
    reader = FieldReader(config, dict)
    batch, nulls = reader.read(records, batch)
    _check_fields(diagnosis, reader.types, nulls, len(images))
    detector = monitor.bundle.detector
    _check_sources(diagnosis, config, batch.sources, detector.limits(config.incidents).expects_unnamed)
    if detector.is_adaptive:
        with diagnosis.checking("sources"):
            recent = [record._replace(value=None) for record in _recent(cluster, source, FOR_LAYOUT)]
            origins = [origin_of(record, None, None, config.labels) for record in recent]
            if spread := CameraLayout(config.labels.source).check(recent, origins):
                diagnosis.add("sources", "warning", f"The frames of {spread[0]!r} are spread. {SPREAD_CURE}")
    if images and not detector.is_adaptive:  # otherwise a verdict needs the source's past
        _check_verdicts(diagnosis, monitor, images)


def _newest(cluster: Cluster, source: TopicInfo) -> list[Record]:
    return heapq.nlargest(
        NEWEST, _recent(cluster, source, NEWEST), key=lambda record: (record.timestamp, record.offset)
    )


def _recent(cluster: Cluster, source: TopicInfo, about: int) -> Iterator[Record]:
    with TopicReader(cluster, [source]) as reader:
        reader.seek_back(2 * math.ceil(about / source.partitions))  # every other offset may end a transaction
        yield from (record for polled in reader.until_end() for record in polled)


def _check_fields(diagnosis: Diagnosis, types: FieldTypes, nulls: NullFields, images: int) -> None:
    for (name, cause), number in nulls.items():
        diagnosis.add("fields", "warning", f"{number} of {images}: {NULL_FIELDS[cause].format(name)}.")
    if images and types and not nulls:
        diagnosis.add("fields", "ok", ", ".join(f"{name} ({kind})" for name, kind in types.items()) + ".")


def _check_sources(
    diagnosis: Diagnosis, config: WorkerConfig, sources: list[str | None], expects_unnamed: bool
) -> None:
    rule = config.labels.source
    if rule is None and expects_unnamed:
        message = "Each partition will be taken for one camera. If it has several, set --source-from."
        diagnosis.add("sources", "warning", message)
    elif config.incidents.expects_names and (unnamed := sources.count(None)):
        message = f"{unnamed} of them have no {rule}, and so no source. Check --source-from, and their producer."
        diagnosis.add("sources", "warning", message)


def _check_verdicts(diagnosis: Diagnosis, monitor: Monitor, images: list[Decoded]) -> None:
    pixels = np.array([np.frombuffer(image.pixels, np.uint8) for image in images])
    flagged = [verdict for verdict in monitor.judge([""] * len(images), pixels) if verdict.is_ood]
    found = f"{len(flagged)} of {count(len(images), 'image')} would be flagged"
    if 2 * len(flagged) > len(images):
        why = "".join(f" ({reason.text})" for reason in flagged[0].reasons[:1])
        diagnosis.add("verdicts", "warning", f"{found}{why}. If they are normal, fit on images from this topic.")
    else:
        diagnosis.add("verdicts", "ok", f"{found}.")

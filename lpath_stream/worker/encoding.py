"""Encodes a judged batch as the messages of one transaction, which account for each of its records."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import islice
from typing import Any, NamedTuple

import numpy as np

from lpath_stream.common.field_names import NO_FIELDS, Fields
from lpath_stream.common.stored import to_stored
from lpath_stream.kafka.consumer import Partition
from lpath_stream.log.feature_rows import FeatureRows
from lpath_stream.log.messages import MERGED, Author, Origin
from lpath_stream.log.schema import DEAD_LETTERS, INCIDENTS, ORDER, PREVIEWS
from lpath_stream.log.stream_context import StreamContext
from lpath_stream.model.monitor import Monitor
from lpath_stream.stream.incidents import IncidentChange
from lpath_stream.stream.rules import RULES_VERSION
from lpath_stream.stream.step import PASSES_ON
from lpath_stream.worker.batch_reader import InputBatch
from lpath_stream.worker.changelog import Changelog
from lpath_stream.worker.commits import Output, Transaction
from lpath_stream.worker.config import WorkerConfig
from lpath_stream.worker.fields import FieldTypes, NullFields
from lpath_stream.worker.merging import to_messages
from lpath_stream.worker.outputs.chains import Chains
from lpath_stream.worker.outputs.gate import Gate
from lpath_stream.worker.outputs.writer import OutputWriter
from lpath_stream.worker.pictures.renderer import Pictures, ThumbnailRenderer
from lpath_stream.worker.preflight import CheckedTopics
from lpath_stream.worker.streams import PartitionStep

MOST_MERGE_BYTES = 2**19


class EncodedBatch(NamedTuple):
    transaction: Transaction
    steps: list[PartitionStep]
    past_limits: Counter[str]  # by the name of the limit
    null_fields: NullFields


@dataclass(frozen=True)
class Encoder:
    config: WorkerConfig
    checked: CheckedTopics
    changelog: Changelog
    chains: Chains
    renderer: ThumbnailRenderer
    field_types: FieldTypes  # `FieldReader` keeps them up to date

    def encode(
        self, monitor: Monitor, batch: InputBatch, steps: list[PartitionStep], nulls: NullFields
    ) -> EncodedBatch:
        writer = OutputWriter(Author(self.config.group, monitor.model_id), self.config.topics, self.checked.size_limits)
        outputs: list[Output] = []
        all_rows: list[FeatureRows] = []
        for judged in steps:
            partition, stream, images, step, *_ = judged
            count = len(judged.merged or images)
            first = int(images.offsets[0]) if len(images) else stream.next_offset - max(count, 1)
            self.chains.begin_batch(partition, first)
            context = self._context(judged, first).text(batch.clock)
            pictures = Pictures()
            if images.is_scored.any():
                pictures = self.renderer.draw(monitor, images, step, writer, batch.read_at)
                all_rows.append(rows := self._feature_rows(monitor, judged, pictures, context))
                outputs += [writer.alert(rows, index) for index in np.flatnonzero(rows.columns["is_ood"]).tolist()]
            incidents = [self._incident(writer, batch, judged, change, pictures) for change in step.incidents]
            dead_letters = [
                writer.dead_letter(origin, fields, error, context)
                for origin, fields, error in zip(images.origins, images.fields, images.errors, strict=True)
                if error
            ]
            outputs += self.chains.sealed(partition, INCIDENTS, incidents)
            outputs += self.chains.sealed(partition, DEAD_LETTERS, dead_letters)
            if judged.merged:
                order = writer.order(judged.merged.origin(count - 1), first, judged.merged.places, context)
                outputs += self.chains.sealed(partition, ORDER, list(order))
            outputs += pictures.evidence
            outputs += map(writer.checked, self.changelog.write(partition, stream, step))
        if all_rows:  # last in each chain, so that a partition's latest row accounts for all that came before
            outputs += writer.segments(all_rows, self.chains)
        outputs += self._to_merge(monitor, steps, writer)
        if self.config.forward:
            outputs += self._forwarded(monitor, batch, steps)
        return EncodedBatch(self._transaction(batch, steps, outputs), steps, _past_limits(steps, writer), nulls)

    def _forwarded(self, monitor: Monitor, batch: InputBatch, steps: list[PartitionStep]) -> Iterator[Output]:
        gate, records = Gate(self.config.topics, self.checked.partitions, self.checked.size_limits), iter(batch.records)
        for judged in steps:
            if count := len(judged.images):
                yield from gate.copies([*islice(records, count)], judged.images, judged.step.verdicts, monitor.model_id)

    def _context(self, judged: PartitionStep, first: int) -> StreamContext:
        stream, resumed = judged.stream, first if judged.is_resumed else None
        is_merged = stream.detector_name == PASSES_ON
        return StreamContext(stream.since, self.config.incidents, RULES_VERSION, is_merged, stream.predecessor, resumed)

    def _to_merge(self, monitor: Monitor, steps: list[PartitionStep], writer: OutputWriter) -> list[Output]:
        parts = [(judged.images, judged.step.verdicts) for judged in steps if len(judged.images)]
        if not (parts and self.checked.merges):
            return []
        topic = self.config.topics.repartition
        messages = to_messages(monitor.model_id, parts, min(writer.room_in(topic), MOST_MERGE_BYTES))
        return [writer.checked(Output(topic, None, message, 0)) for message in messages]

    def _feature_rows(self, monitor: Monitor, judged: PartitionStep, pictures: Pictures, context: str) -> FeatureRows:
        images, verdicts = judged.images, judged.step.verdicts
        kept = np.flatnonzero(images.is_scored).tolist()
        columns: dict[str, list[Any]] = {name: column[kept].tolist() for name, column in verdicts.items()}
        columns["reasons"] = [[to_stored(reason) for reason in reasons] for reasons in columns["reasons"]]
        columns["false_alarm_rate"] = images.false_alarm_rates[kept].tolist()
        columns["image_sha256"] = [images.sha256s[at] for at in kept]
        columns["incident_tests"] = [context] * len(kept)
        of_alerts = {at: fields for at, fields in pictures.thumbnails.items() if verdicts["is_ood"][at]}
        for name in PREVIEWS:
            columns[name] = [of_alerts[at].get(name) if at in of_alerts else None for at in kept]
        if images.embeddings.shape[1]:
            columns["embedding"] = [embedding.tobytes() for embedding in images.embeddings[kept]]
        if pictures.regions is not None:
            columns["region"] = [pictures.regions.get(at) for at in kept]
        if self.config.messages.fetching:
            columns["address"] = [images.arrivals[at].address for at in kept]
        if any(unscored := [images.arrivals[at].unscored_images for at in kept]):
            columns["unscored_images"] = unscored
        if max(images.image_counts) > 1:
            columns["image_count"] = [images.image_counts[at] for at in kept]
            columns["image_index"] = [images.image_indices[at] for at in kept]
        for name in self.field_types:
            columns[name] = [images.fields[at][name] for at in kept]
        origins = [images.origins[at] for at in kept]
        return FeatureRows(
            origins, monitor.bundle.scorer.statistics, images.rows[kept], columns, dict(self.field_types)
        )

    def _incident(
        self, writer: OutputWriter, batch: InputBatch, judged: PartitionStep, change: IncidentChange, pictures: Pictures
    ) -> Output:
        stream, is_merged = judged.stream, judged.partition == MERGED
        if event := change.event:  # it follows a record, and has its own time
            place = stream.last_place if is_merged else (judged.partition, event.before_offset - 1)
            time = batch.read_at + event.observed_at - batch.clock
            topic = self.checked.input
            origin = Origin(topic.name, topic.id, place[0], place[1], None, time, None, {}, change.source, False)
            position = {"position": event.before_offset - 1} if is_merged else {}
            return writer.incident(
                origin, NO_FIELDS, change, {"trigger": event.trigger, "observed_at": event.observed_at} | position
            )
        if judged.merged:
            position = {"position": stream.next_offset - len(judged.merged) + change.at}
            origin, fields = judged.merged.origin(change.at), judged.merged.fields[change.at]
            return writer.incident(origin, _own(fields, origin, change), change, {"trigger": "record"} | position)
        origin = judged.images.origins[change.at]
        if change.source not in (origin.source, None):
            origin = origin._replace(key=None, headers={})  # they are another source's, as its fields are
        drawn = pictures.thumbnails.get(change.at, {}) if origin.source == change.source else {}
        fields = _own(judged.images.fields[change.at], origin, change)
        return writer.incident(origin, fields, change, {"trigger": "record"}, drawn.get("thumbnail"))

    def _transaction(self, batch: InputBatch, steps: list[PartitionStep], outputs: list[Output]) -> Transaction:
        def place(index: int) -> Partition:
            topics = self.config.topics
            return Partition(topics.repartition, 0) if index == MERGED else Partition(topics.input, index)

        next_offsets = {place(judged.partition): judged.next_offset for judged in steps}
        chain_ends = {judged.partition: str(self.chains.by_partition[judged.partition].end) for judged in steps}
        return Transaction(outputs, next_offsets, chain_ends, batch.membership)


def _own(fields: Fields, origin: Origin, change: IncidentChange) -> Fields:
    """One source's record may set off another's incident, such as its silence, and says nothing about that source."""
    return fields if origin.source == change.source else NO_FIELDS


def _past_limits(steps: list[PartitionStep], writer: OutputWriter) -> Counter[str]:
    counts = Counter(message_bytes=writer.shortened)
    for judged in steps:
        counts["label_bytes"] += sum(origin.truncated for origin in judged.images.origins)
        counts.update(judged.step.untracked)
    return counts

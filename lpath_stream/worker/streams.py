"""Gives each partition's records and control events to its stream, and the merged rows to the merged stream."""

from collections.abc import Iterator
from dataclasses import replace
from itertools import groupby
from typing import NamedTuple

from lpath_stream.common.machine import steady_ms
from lpath_stream.kafka.topic_admin import TopicInfo
from lpath_stream.log.messages import MERGED, StreamId
from lpath_stream.log.requests import Request
from lpath_stream.stream.batch import ControlEvent
from lpath_stream.stream.detectors.protocol import Detector
from lpath_stream.stream.rules import IncidentRules
from lpath_stream.stream.sources import Source
from lpath_stream.stream.step import PASSES_ON, Step, Stream
from lpath_stream.worker.batch_reader import InputBatch
from lpath_stream.worker.images import ImageBatch
from lpath_stream.worker.merging import MergedRows

# A merged stream that starts afresh numbers its records from the time, and so past any earlier numbers.
POSITIONS_A_MS = 1024
LONGEST_GRACE_SECONDS = 60


class PartitionStep(NamedTuple):
    partition: int  # or MERGED
    stream: Stream
    images: ImageBatch  # empty where no record waited, and for the merged stream
    step: Step
    next_offset: int  # to commit
    is_resumed: bool = False  # it is the first step with records since the worker took the partition
    merged: MergedRows | None = None


class Streams:
    """Holds the streams of the partitions that this worker owns. They run ahead of the commits."""

    def __init__(self, topic: TopicInfo, rules: IncidentRules, requests: list[Request], merges: bool = False) -> None:
        """If it `merges`, the partitions' streams only pass their rows on."""
        self._topic, self._rules, self._requests, self._merges = topic, rules, requests, merges
        self.by_partition: dict[int, Stream] = {}
        self._merged_to = 0  # the next offset of `T.repartition`
        self.merged_offsets: dict[int, int] = {}  # the next of each input partition, where it is known
        self.merged_until = 0  # by `steady_ms`: all the input from before then has been merged
        self._interrupted: set[int] = set()
        self._resumed_at = self._wanted_until = 0
        self._requests_seen: dict[int, int] = {}  # by `steady_ms`, by when each was made

    def resume(self, merged_to: int) -> None:
        """Notes that the streams were just restored, perhaps after an outage or from a worker with another clock."""
        self._interrupted, self._resumed_at, self._merged_to = set(self.by_partition), steady_ms(), merged_to
        self.merged_offsets = {}

    def judge(self, detector: Detector, model_id: str, batch: InputBatch, images: ImageBatch) -> list[PartitionStep]:
        """Steps each stream that has records, and each idle one that has something to attend to."""
        steps, start = [], 0
        for partition, origins in groupby(images.origins, lambda origin: origin.partition):
            own = images[start : start + len(list(origins))]
            start += len(own)
            steps.append(self._step(partition, own, detector, batch))
        if batch.to_merge and len(rows := MergedRows.of(batch.to_merge, self._topic)):
            steps.append(self._merge(rows, detector, model_id, batch, images[:0]))
        for partition in batch.idle_partitions:
            stream = self.by_partition[partition]
            if (step := stream.idle_step(self._idle_events(partition, batch.clock))).incidents:
                next_offset = self._merged_to if partition == MERGED else stream.next_offset
                steps.append(PartitionStep(partition, stream, images[:0], step, next_offset))
        return steps

    def needing_attention(self) -> list[int]:
        """Lists the partitions that have a request to take or a source that is overdue."""
        now = steady_ms()
        return [partition for partition in self.by_partition if self._idle_events(partition, now)]

    def needs_watermark(self) -> bool:
        """Tells whether a request waits, or a merged source is overdue unless its records are still on their way."""
        stream = self.by_partition.get(MERGED)
        return bool(
            stream and (self._wanted_until > self.merged_until or stream.sources.overdue(steady_ms(), self._rules))
        )

    def sources(self) -> Iterator[Source]:
        return (source for stream in self.by_partition.values() for source in stream.sources.by_name.values())

    def _step(self, partition: int, images: ImageBatch, detector: Detector, batch: InputBatch) -> PartitionStep:
        stream = self._stream(partition, PASSES_ON if self._merges else detector.name, int(images.offsets[0]))
        if self._merges:
            return PartitionStep(partition, stream, images, stream.pass_on(images, detector), stream.next_offset)
        is_resumed = self._resumes(partition)
        step = stream.step(images, detector, self._rules, self._accepts(partition, batch.clock))
        return PartitionStep(partition, stream, images, step, stream.next_offset, is_resumed)

    def _merge(
        self, rows: MergedRows, detector: Detector, model_id: str, batch: InputBatch, no_images: ImageBatch
    ) -> PartitionStep:
        earlier = self.by_partition.get(MERGED)
        position = earlier.next_offset if earlier else batch.read_at * POSITIONS_A_MS
        stream, is_resumed = self._stream(MERGED, detector.name, position), self._resumes(MERGED)
        merged, scores = rows.batch(detector, model_id, position, batch.clock)
        step = stream.follow(merged, scores, detector, replace(self._rules, is_merged=True), ())
        step.untracked["bundles"] += int(merged.is_foreign.sum())
        for partition, offset in merged.places.tolist():
            self.merged_offsets[partition] = max(offset + 1, self.merged_offsets.get(partition, 0))
        self._merged_to = batch.to_merge[-1].offset + 1
        return PartitionStep(MERGED, stream, no_images, step, self._merged_to, is_resumed, rows)

    def _stream(self, partition: int, detector_name: str, first_offset: int) -> Stream:
        name = StreamId(self._topic.name, self._topic.id, partition).name
        stream = self.by_partition.setdefault(partition, Stream(name, detector_name, since=first_offset))
        if stream.name != name:
            stream.move_to(name, first_offset)
        return stream

    def _resumes(self, partition: int) -> bool:
        if is_resumed := partition in self._interrupted:
            self._interrupted.remove(partition)
            self.by_partition[partition].sources.clock.resume()
        return is_resumed

    def _idle_events(self, partition: int, now: int) -> list[ControlEvent]:
        stream = self.by_partition[partition]
        if stream.name != StreamId(self._topic.name, self._topic.id, partition).name:
            return []  # it is an earlier topic's, until the first record comes
        if partition == MERGED and not self._merges:
            return [ControlEvent(stream.next_offset, now, "forget", source) for source in stream.sources.by_name]
        accepts = self._accepts(partition, now)
        if now - self._resumed_at < 1000 * min(self._rules.silent_after, LONGEST_GRACE_SECONDS):
            return accepts  # the last worker's clock may have been another, so its sources get time to show up
        now += len(accepts)
        overdue = stream.sources.overdue(now, self._rules, now - self.merged_until if partition == MERGED else 0)
        return accepts + [ControlEvent(stream.next_offset, now, "idle", source) for source in overdue]

    def _has_merged_up_to(self, request: Request, now: int) -> bool:
        """No offset is a request's place in the merged stream, so it waits for all the input from before it."""
        seen_at = self._requests_seen.setdefault(request.requested_at, now)
        self._wanted_until = max(self._wanted_until, seen_at)
        return self.merged_until >= seen_at

    def _accepts(self, partition: int, now: int) -> list[ControlEvent]:
        """Returns the requests that this partition may yet have to take, in order."""
        stream, pending = self.by_partition[partition], []
        if stream.detector_name == PASSES_ON:
            return []
        for request in self._requests:
            source = stream.sources.by_name.get(request.source)
            if request.topic_id != self._topic.id or partition >= len(request.end_offsets):
                continue
            if partition != MERGED:
                at = request.end_offsets[partition]
                order = (at, request.requested_at)
                is_new = order > source.last_request if source else at > stream.next_offset
            else:
                at, order = stream.next_offset, (source.last_request[0] if source else 0, request.requested_at)
                is_new = source is not None and order > source.last_request
            if request.erases:  # an erased source can't remember it
                is_new = request.requested_at > stream.erased_until
            if is_new and (partition != MERGED or self._has_merged_up_to(request, now)):
                pending.append(ControlEvent(at, now, "erase" if request.erases else "accept", request.source, order))
        pending.sort(key=lambda event: event.request or (0, 0))
        # They are a millisecond apart, so that they replay in this order.
        return [event._replace(observed_at=now + rank) for rank, event in enumerate(pending)]

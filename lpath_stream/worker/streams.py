"""Gives each partition's records and control events to its stream."""

from collections.abc import Iterator
from itertools import groupby
from typing import NamedTuple

from lpath_stream.common.machine import now_ms
from lpath_stream.kafka.topic_admin import TopicInfo
from lpath_stream.log.messages import StreamId
from lpath_stream.log.requests import AcceptRequest
from lpath_stream.stream.batch import ControlEvent
from lpath_stream.stream.detectors.protocol import Detector
from lpath_stream.stream.rules import IncidentRules
from lpath_stream.stream.sources import Source
from lpath_stream.stream.step import Step, Stream
from lpath_stream.worker.batch_reader import InputBatch
from lpath_stream.worker.images import ImageBatch


class PartitionStep(NamedTuple):
    partition: int
    stream: Stream
    images: ImageBatch  # empty where no record waited
    step: Step


class Streams:
    """Holds the streams of the partitions that this worker owns. They run ahead of the commits."""

    def __init__(self, topic: TopicInfo, rules: IncidentRules, requests: list[AcceptRequest]) -> None:
        self._topic, self._rules, self._requests = topic, rules, requests
        self.by_partition: dict[int, Stream] = {}

    def judge(self, detector: Detector, batch: InputBatch, images: ImageBatch) -> list[PartitionStep]:
        """Steps each partition that has records, and each idle one that has something to attend to."""
        steps, start = [], 0
        for partition, origins in groupby(images.origins, lambda origin: origin.partition):
            own = images[start : start + len(list(origins))]
            start += len(own)
            if partition not in self.by_partition:
                name = StreamId(self._topic.name, self._topic.id, partition).name
                self.by_partition[partition] = Stream(name, detector.name, since=int(own.offsets[0]))
            stream = self.by_partition[partition]
            step = stream.step(own, detector, self._rules, self._accepts(partition, batch.read_at))
            steps.append(PartitionStep(partition, stream, own, step))
        for partition in batch.idle_partitions:
            stream = self.by_partition[partition]
            if (step := stream.idle_step(self._idle_events(partition, batch.read_at))).incidents:
                steps.append(PartitionStep(partition, stream, images[:0], step))
        return steps

    def needing_attention(self) -> list[int]:
        """Lists the partitions that have a request to take or a source that is overdue."""
        now = now_ms()
        return [partition for partition in self.by_partition if self._idle_events(partition, now)]

    def sources(self) -> Iterator[Source]:
        return (source for stream in self.by_partition.values() for source in stream.sources.by_name.values())

    def _idle_events(self, partition: int, now: int) -> list[ControlEvent]:
        stream, accepts = self.by_partition[partition], self._accepts(partition, now)
        now += len(accepts)
        overdue = stream.sources.overdue(now, self._rules)
        return accepts + [ControlEvent(stream.next_offset, now, "idle", source) for source in overdue]

    def _accepts(self, partition: int, now: int) -> list[ControlEvent]:
        """Returns the requests that this partition may yet have to take, in order."""
        stream, pending = self.by_partition[partition], []
        for request in self._requests:
            if request.topic_id == self._topic.id and partition < len(request.end_offsets):
                order = (request.end_offsets[partition], request.requested_at)
                source = stream.sources.by_name.get(request.source)
                if order > source.last_request if source else order[0] > stream.next_offset:
                    pending.append((order, request.source))
        pending.sort(key=lambda entry: entry[0])
        # They are a millisecond apart, so that they replay in this order.
        return [ControlEvent(order[0], now + rank, "accept", name, order) for rank, (order, name) in enumerate(pending)]

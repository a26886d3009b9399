"""A decoded batch, to the messages that account for every one of its records."""

from collections import Counter
from dataclasses import dataclass, field, replace
from itertools import groupby

import numpy as np

from lpath_stream.common.stored import to_stored
from lpath_stream.errors import ImageError
from lpath_stream.kafka.consumer import Commit, Partition
from lpath_stream.log.incident_tests import describe_tests
from lpath_stream.log.messages import Author, Origin
from lpath_stream.log.requests import AcceptRequest
from lpath_stream.log.schema import DEAD_LETTERS, INCIDENTS
from lpath_stream.log.scored import Scored
from lpath_stream.log.segments import PartitionRows
from lpath_stream.model.heat_maps import HeatMap, heat_maps
from lpath_stream.model.monitor import Monitor
from lpath_stream.stream.fleet import CameraFleet
from lpath_stream.stream.partition import IncidentChange, Interruption
from lpath_stream.worker.batch_reader import Batch
from lpath_stream.worker.commits import Output
from lpath_stream.worker.config import WorkerConfig
from lpath_stream.worker.decoding.outcomes import Decoded, Original, Outcome, arrival_of
from lpath_stream.worker.health.metrics import Metrics
from lpath_stream.worker.judging import Entries, Judge, Measured, measure, pixels_of, score_by_bundle
from lpath_stream.worker.outputs.chains import Chains
from lpath_stream.worker.outputs.origins import origin_of
from lpath_stream.worker.outputs.writer import OutputWriter
from lpath_stream.worker.pictures.illustrator import Illustrator, Subjects
from lpath_stream.worker.preflight import CheckedTopics
from lpath_stream.worker.state.partitions import IncidentStates


@dataclass
class Processed:
    batch: Batch
    outputs: list[Output] = field(default_factory=list)
    incidents: list[IncidentChange] = field(default_factory=list)
    rows: list[PartitionRows] = field(default_factory=list)
    chain_ends: dict[int, str] = field(default_factory=dict)
    past_limits: Counter[str] = field(default_factory=Counter)
    errors: dict[str, ImageError] = field(default_factory=dict)  # by the record's id
    unscored_images: int = 0


@dataclass(frozen=True)
class Processor:
    config: WorkerConfig
    checked: CheckedTopics
    states: IncidentStates
    chains: Chains
    metrics: Metrics
    illustrator: Illustrator
    requests: list[AcceptRequest] = field(default_factory=list)

    def restore(self, committed: dict[int, Commit | None]) -> None:
        self.states.restore(committed)
        self.chains.restore(committed)

    def measure(self, monitor: Monitor, outcomes: list[Outcome]) -> Measured:
        """It touches no state, so it may run ahead in another thread."""
        with self.metrics.timing("features"):
            return measure(monitor, outcomes)

    def process(self, monitor: Monitor, batch: Batch, measured: Measured) -> Processed:
        topic_id, labels = self.checked.input.id, self.config.labels
        linked = zip(batch.records, batch.previous_offsets, measured.outcomes, strict=True)
        entries = [(origin_of(record, previous, topic_id, labels), outcome) for record, previous, outcome in linked]
        with self.metrics.timing("score"):
            images = score_by_bundle(monitor, entries, measured)
        paired = zip(batch.records, measured.outcomes, strict=True)
        value_of = self.config.messages.value_of
        values = [found.arrival.kept or value_of(record) for record, found in paired if isinstance(found, Decoded)]
        done, start = Processed(replace(batch, caught_up={})), 0
        writer = OutputWriter(Author(self.config.group, monitor.model_id), self.config.topics, self.checked.size_limits)
        with self.metrics.timing("encode"):
            for _, group in groupby(entries, lambda entry: entry[0].partition):
                of_partition = list(group)
                part = slice(start, start + sum(isinstance(outcome, Decoded) for _, outcome in of_partition))
                self._account_for(monitor, writer, of_partition, images[part], values[part], done)
                start = part.stop
            if done.rows:  # last in each chain, so that a partition's latest row accounts for all that came before
                done.outputs += writer.segments(done.rows, self.chains)
            for partition, next_offset in batch.caught_up.items():
                self._idle(writer, partition, next_offset, done)
        done.chain_ends = {
            at.partition: str(self.chains.by_partition[at.partition].end) for at in done.batch.next_offsets()
        }
        done.past_limits.update(
            label_bytes=sum(origin.truncated for origin, _ in entries), message_bytes=writer.shortened
        )
        return done

    def accepts(self, fleet: CameraFleet, partition: int, observed_at: int) -> list[Interruption]:
        """The requests that this partition may yet have to take, in order."""
        found = []
        for request in self.requests:
            if request.topic_id == self.checked.input.id and partition < len(request.end_offsets):
                order, watched = (
                    (request.end_offsets[partition], request.requested_at),
                    fleet.cameras.get(request.source),
                )
                if order > watched.last_request if watched else order[0] > fleet.next_offset:
                    found.append((order, request.source))
        ordered = enumerate(sorted(found, key=lambda entry: entry[0]))  # a millisecond apart, to replay in this order
        return [Interruption(order[0], observed_at + i, "accept", source, order) for i, (order, source) in ordered]

    def _account_for(
        self,
        monitor: Monitor,
        writer: OutputWriter,
        entries: Entries,
        images: Scored,
        values: list[Original],
        done: Processed,
    ) -> None:
        """For the records of one partition."""
        rules, (first, _), (last, _) = self.config.incidents, entries[0], entries[-1]
        tests, closings = self.states.tests_of(first.partition, first.offset, monitor.bundle.scorer)
        read_at, has_cameras = done.batch.read_at, isinstance(tests, CameraFleet)
        waiting = self.accepts(tests, first.partition, read_at) if isinstance(tests, CameraFleet) else []
        images, changes = Judge(monitor, tests, rules).follow(entries, images, read_at, waiting)
        decoded = [outcome for _, outcome in entries if isinstance(outcome, Decoded)]
        maps = heat_maps(
            monitor.engine,
            monitor.bundle.scorer,
            lambda indices: pixels_of((decoded[index] for index in indices), monitor.bundle.preprocessing),
            images.rows,
            images.verdicts.is_ood & (not has_cameras),  # a camera's verdict is not the network's, so it has no map
        )
        turning_points = _turning_points(entries, changes)
        sizes = [outcome.size for outcome in decoded]
        subjects = Subjects(images, monitor.bundle.preprocessing, values, sizes, maps, turning_points.values())
        thumbnails = self.illustrator.thumbnails(subjects)
        images = _illustrated(images, thumbnails, None if has_cameras else maps)
        images = _with_arrivals(images, entries, self.config.messages.fetching is not None)
        frames = {at: thumbnails.get(index, {}).get("thumbnail") for at, index in turning_points.items()}
        described = describe_tests(tests.since, rules, read_at if has_cameras else None)
        done.incidents += closings + changes
        incidents = [
            self._incident(writer, first.partition, change, entries, frames if has_cameras else None)
            for change in closings + changes
        ]
        dead_letters = [writer.dead_letter(at, it, described) for at, it in entries if isinstance(it, ImageError)]
        self.chains.begin_batch(first.partition, first.offset)
        done.outputs += [
            *(writer.alert(images, index) for index in np.flatnonzero(images.verdicts.is_ood).tolist()),
            *self.chains.sealed(first.partition, INCIDENTS, incidents),
            *self.chains.sealed(first.partition, DEAD_LETTERS, dead_letters),
            *self.illustrator.evidence(subjects, writer, read_at),
            *self._state(writer, first.partition, last.offset + 1),
        ]
        done.errors |= {origin.id: error for origin, error in entries if isinstance(error, ImageError)}
        done.unscored_images += sum(arrival_of(outcome).unscored_images for _, outcome in entries)
        done.rows += [PartitionRows(images, described)] if len(images) else []
        done.past_limits["cameras" if has_cameras else "sources"] += tests.untracked
        tests.untracked = 0

    def _idle(self, writer: OutputWriter, partition: Partition, next_offset: int, done: Processed) -> None:
        """For a partition in which no record waits."""
        index = partition.partition
        if fleet := self.states.fleets().get(index):
            accepts = [event._replace(before_offset=0) for event in self.accepts(fleet, index, done.batch.read_at)]
            waiting = [*accepts, Interruption(0, done.batch.read_at + len(accepts), "idle")]
            if changes := fleet.interrupt(waiting, next_offset, self.config.incidents):
                done.incidents += changes
                self.chains.begin_batch(index, next_offset - 1)
                incidents = [self._incident(writer, index, change, [], {}) for change in changes]
                done.outputs += self.chains.sealed(index, INCIDENTS, incidents) + self._state(
                    writer, index, next_offset
                )
                done.batch.caught_up[partition] = next_offset

    def _incident(
        self,
        writer: OutputWriter,
        partition: int,
        change: IncidentChange,
        entries: Entries,
        frames: dict[int, str | None] | None,
    ) -> Output:
        """Only cameras have `frames`: thumbnails, by record."""
        if event := change.interruption:  # it follows a record, and has its own time
            place = (self.checked.input.name, self.checked.input.id, partition, event.before_offset - 1)
            origin = Origin(*place, None, event.observed_at, None, {}, change.source, False)
            return writer.incident(origin, change, event.trigger)
        origin, _ = entries[change.at]
        if frames is None:
            return writer.incident(origin, change, None)
        return writer.incident(
            origin, change, "record", frames.get(change.at) if origin.source == change.source else None
        )

    def _state(self, writer: OutputWriter, partition: int, next_offset: int) -> list[Output]:
        outputs = self.states.outputs(partition, next_offset, writer.room_in(self.config.topics.state))
        return list(map(writer.checked, outputs))


def _turning_points(entries: Entries, changes: list[IncidentChange]) -> dict[int, int]:
    """For each image that set off a change of its own source: from its place among the records to that among images."""
    if not changes:
        return {}
    images = {at: index for index, at in enumerate(at for at, (_, it) in enumerate(entries) if isinstance(it, Decoded))}
    by_images = (change for change in changes if not change.interruption and change.at in images)
    return {
        change.at: images[change.at] for change in by_images if change.source in (entries[change.at][0].source, None)
    }


def _with_arrivals(images: Scored, entries: Entries, fetches: bool) -> Scored:
    arrivals, optional = (
        [outcome.arrival for _, outcome in entries if isinstance(outcome, Decoded)],
        dict(images.optional),
    )
    if fetches:
        optional["address"] = [arrival.address for arrival in arrivals]
    if any(arrival.unscored_images for arrival in arrivals):
        optional["unscored_images"] = [arrival.unscored_images for arrival in arrivals]
    return replace(images, optional=optional)


def _illustrated(images: Scored, thumbnails: dict[int, dict[str, str]], maps: list[HeatMap | None] | None) -> Scored:
    previews = list(images.previews)
    for index, fields in thumbnails.items():
        previews[index] = fields if images.verdicts.is_ood[index] else {}
    regions = [to_stored(region) if found and (region := found.region) else None for found in maps or ()]
    return replace(images, previews=previews, optional=images.optional | ({} if maps is None else {"region": regions}))

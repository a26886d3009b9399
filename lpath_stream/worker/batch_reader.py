"""Reads the input topic as a member of the group, and forms micro-batches."""

import threading
import time
from collections import deque
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass
from typing import Self

from lpath_stream.common.loggers import get_logger
from lpath_stream.common.machine import now_ms, steady_ms
from lpath_stream.errors import ImageError
from lpath_stream.kafka.cluster import Cluster
from lpath_stream.kafka.consumer import REQUEST_MS, Commit, GroupMember, Partition, Record, resume_at
from lpath_stream.kafka.failures import BrokerError
from lpath_stream.kafka.topic_admin import TopicInfo
from lpath_stream.log.messages import MERGED, Origin
from lpath_stream.worker.config import WorkerConfig
from lpath_stream.worker.origins import origin_of

log = get_logger(__name__)

# A worker that takes longer over a batch loses its partitions.
POLL_INTERVAL_MS = 300_000
IDLE_POLL_MS, JOIN_POLL_MS, FETCH_MS = 500, 250, 4
# About half a minute of one core. A full batch of such images would outlast the watchdog.
MOST_PATCHES = 2**14
# A step of the merged stream has a fixed cost, and may need a transaction of its own.
MERGE_EVERY_SECONDS, MOST_MERGED_BYTES = 0.25, 8 * 2**20
# A backlog comes in long runs of one partition. A longer step has enough of them to be sorted by time again.
MERGE_BACKLOG_SECONDS = 5
CALM_BATCHES, CALM_POLL_MS = 3, 100  # after a backlog, so many batches or idle polls let its last rows come round
FRESH_MS = 60_000  # also the most that waiting for missing objects can make the worker lag


@dataclass(frozen=True)
class InputBatch:
    records: list[Record]  # partition by partition
    origins: list[Origin]  # what the outputs say of each record
    # Taken with the records, not at commit time: by then the member may have lost their partitions.
    membership: object
    has_backlog: bool = False
    read_at: int = 0  # the wall clock, in ms
    clock: int = 0  # the same moment by `steady_ms`, which the streams go by
    idle_partitions: Sequence[int] = ()  # in place of records: those in which none waits
    to_merge: Sequence[Record] = ()  # from `T.repartition`

    @property
    def has_fresh_records(self) -> bool:
        """A backlog must not wait for objects that are long gone."""
        return any(not 0 <= record.timestamp < self.read_at - FRESH_MS for record in self.records)


class LostRecords(Record):
    """Stands for the offsets up to its own that retention deleted. As a dead letter, the loss is committed too."""

    first_offset: int

    @classmethod
    def of(cls, partition: Partition, lost: range) -> Self:
        record = cls(*partition, lost[-1], now_ms(), None, None)
        record.first_offset = lost[0]
        return record

    def error(self) -> ImageError:
        return ImageError(
            "input_lost",
            f"retention deleted the offsets {self.first_offset} to {self.offset} before they were read; "
            "keep the topic's records for longer, or run more workers",
        )


class BatchReader:
    """Forms batches, each of which starts where the last commit ended.

    One rule keeps that true: whenever the membership changes or a commit fails, all that was read is
    dropped, and reading starts again from the committed offsets.
    """

    def __init__(
        self,
        cluster: Cluster,
        topic: TopicInfo,
        config: WorkerConfig,
        repartition: str | None = None,
        merge_from: int | None = None,
    ) -> None:
        """`merge_from` is where to start in the topic `repartition`, if the group has no commit there."""
        self.member = GroupMember(
            cluster,
            topic.name,
            self._bytes_left,
            repartition,
            group_id=config.group,
            session_timeout_ms=config.session_timeout * 1000,
            heartbeat_interval_ms=config.session_timeout * 100,
            max_poll_interval_ms=POLL_INTERVAL_MS,
            request_timeout_ms=config.session_timeout * 1000 + REQUEST_MS,  # how soon a dead connection is dropped
            fetch_max_bytes=max(config.batch.bytes, 2**20),
            max_partition_fetch_bytes=2 * 2**20,  # the default holds too few photos to keep the decoders busy
        )
        self._topic = topic
        self._limits, self._labels = config.batch, config.labels
        self._most_images = config.batch.images
        self._last_cut: tuple[int, float] | None = None  # how many records, and when
        self._unbatched: deque[Record] = deque()
        self._unbatched_bytes = 0
        self._repartition, self._merge_from = repartition, merge_from
        self._to_merge: list[Record] = []
        self._merge_at = self._gathering_since = 0.0
        self._calm_needed = 0
        self._last_offsets: dict[int, int | None] = {}
        self._membership: object | None = None
        # The first must settle every batch that was handed out; the second is given each owned partition's commit.
        self.before_seeking: Callable[[], None] = lambda: None
        self.after_seeking: Callable[[dict[int, Commit | None]], None] = lambda committed: None

    @property
    def joined(self) -> bool:
        return self._membership is not None

    def close(self) -> None:
        self.member.close()

    def rewind(self) -> None:
        self._membership = None
        self._unbatched.clear()
        self._to_merge = []
        self._unbatched_bytes = 0

    def next_batch(
        self, stop: threading.Event, wait: bool = True, patches: int = 0, most: int | None = None
    ) -> InputBatch | None:
        """Returns None when nothing came within a moment; or, unless it may `wait`, when nothing is there.

        `patches` is how many the bundle embeds of each image. `most` is a further limit on the records.
        """
        is_quiet = wait and self._last_cut is None
        self._adapt_batch_size()
        if patches:
            self._most_images = min(self._most_images, max(1, MOST_PATCHES // patches))
        if most:
            self._most_images = min(self._most_images, most)
        if not (self._full() or is_quiet):
            self._poll(0)
        if not self._full():  # what was fetched ahead is as old as the last batch
            self._poll(self._idle_poll_ms() if wait and not self._unbatched else FETCH_MS)
        # A join that ends between two polls is thrown away, so nothing else may happen until it has ended.
        patience = time.monotonic() + REQUEST_MS / 1000
        while not self.joined and not stop.is_set() and time.monotonic() < patience:
            self._poll(JOIN_POLL_MS)
        deadline = time.monotonic() + self._limits.wait_ms_for(self._topic.partitions) / 1000
        while self._unbatched and not self._full() and not stop.is_set():
            if (remaining_ms := (deadline - time.monotonic()) * 1000) <= 0:
                break
            self._poll(min(remaining_ms, IDLE_POLL_MS))
        if self._unbatched:
            return self._cut()
        if wait:
            self._calm_needed = max(self._calm_needed - 1, 0)
        to_merge = self._take_to_merge()
        return InputBatch([], [], self._membership, False, now_ms(), steady_ms(), (), to_merge) if to_merge else None

    def idle_batch(self, indices: Collection[int]) -> InputBatch | None:
        """Returns a batch for those of these partitions in which, the broker confirms, no record waits."""
        waiting, times = {record.partition for record in self._unbatched}, (now_ms(), steady_ms())
        spans = self.member.spans(Partition(self._topic.name, index) for index in set(indices) - waiting - {MERGED})
        idle = [
            partition.partition
            for partition, span in spans.items()
            if partition in self.member.owned() and (self.member.position(partition) or 0) >= span.stop
        ]
        if MERGED in indices:  # `Watermark` tells whether its records wait
            idle.append(MERGED)
        return InputBatch([], [], self._membership, False, *times, idle) if idle else None

    def awaits_merging(self, written: int | None) -> bool:
        """Tells whether this member has yet to merge the message that it has written at this offset."""
        merged = [partition for partition in self.member.owned() if partition.topic == self._repartition]
        return written is not None and any((self.member.position(partition) or 0) <= written for partition in merged)

    def lag(self) -> int | None:
        """Counts the offsets that wait in this member's partitions. Returns None when the broker doesn't answer."""
        owned = self.member.owned()
        try:  # a member without partitions asks too, or it would never notice that the broker is gone
            spans = self.member.spans(owned or [Partition(self._topic.name, 0)])
            places = {partition: at for partition in owned if (at := self.member.position(partition)) is not None}
        except BrokerError:
            return None
        unread = sum(max(0, spans[partition].stop - at) for partition, at in places.items())
        return len(self._unbatched) + len(self._to_merge) + unread if len(places) == len(owned) else None

    def known_lags(self) -> dict[int, int]:
        """Returns the lag of each partition, as of the latest fetches. It costs no request."""
        return self.member.known_lags() if self.joined else {}

    def _adapt_batch_size(self) -> None:
        """Halves the batch after a slow one: a batch that outlasts the poll interval can't be committed."""
        if self._last_cut is None:
            return
        (count, cut_at), self._last_cut = self._last_cut, None
        share = (time.monotonic() - cut_at) * 1000 / POLL_INTERVAL_MS
        if share > 1 / 2:
            self._most_images = max(1, count // 2)
            log.warning("A batch was slow; taking smaller ones for now", images=self._most_images)
        elif share < 1 / 8:
            self._most_images = min(2 * self._most_images, self._limits.images)

    def _poll(self, timeout_ms: float) -> None:
        try:
            polled = self.member.poll(timeout_ms, self._most_images - len(self._unbatched))
        finally:  # a recreated topic can look truncated, and then every poll fails
            self.member.check_not_recreated(self._topic)
        membership = self.member.membership()
        if polled is not None and self.joined and membership == self._membership:
            images = [record for record in polled if record.topic != self._repartition]
            self._to_merge += [record for record in polled if record.topic == self._repartition]
            self._unbatched += images
            self._unbatched_bytes += sum(record.size for record in images)
            return
        self.rewind()
        if membership is not None:
            self._seek_to_committed()
            self._membership = membership

    def _seek_to_committed(self) -> None:
        self.before_seeking()
        owned = self.member.owned()
        commits = self.member.committed(partition for partition in owned if partition.topic != self._repartition)
        merged = [partition for partition in owned if partition.topic == self._repartition]
        if merged:
            commits[MERGED] = self.member.committed(merged)[0]
        self.after_seeking(commits)
        offsets = {}
        for partition, span in self.member.spans(owned).items():
            if partition in merged:
                commit = commits[MERGED]
                self.member.seek(partition, resume_at(commit.offset if commit else self._merge_from, span, partition))
                continue
            wanted = commit.offset if (commit := commits[partition.partition]) else None
            offsets[partition.partition] = offset = resume_at(wanted, span, partition)
            self.member.seek(partition, offset)
            self._last_offsets[partition.partition] = wanted - 1 if wanted else None
            if wanted is not None and wanted < offset:
                self._unbatched.append(LostRecords.of(partition, range(wanted, offset)))
        log.info("Reading from the committed offsets", offsets=offsets)

    def _bytes_left(self) -> int:
        return self._limits.bytes - self._unbatched_bytes

    def _full(self) -> bool:
        return len(self._unbatched) >= self._most_images or self._bytes_left() <= 0

    def _idle_poll_ms(self) -> float:
        if not self._to_merge:
            return IDLE_POLL_MS
        return CALM_POLL_MS if self._calm_needed else max(1000 * (self._merge_at - time.monotonic()), FETCH_MS)

    def _take_to_merge(self) -> list[Record]:
        if not self._to_merge:
            self._gathering_since = time.monotonic()
        due = self._gathering_since + MERGE_BACKLOG_SECONDS if self._calm_needed else self._merge_at
        is_full = sum(record.size for record in self._to_merge) >= MOST_MERGED_BYTES
        if not self._to_merge or (time.monotonic() < due and not is_full):
            return []
        taken, self._to_merge, self._merge_at = self._to_merge, [], time.monotonic() + MERGE_EVERY_SECONDS
        self._gathering_since = time.monotonic()
        return taken

    def _cut(self) -> InputBatch:
        has_backlog = self._full() or sum(self.known_lags().values()) >= len(self._unbatched)
        self._calm_needed = CALM_BATCHES if has_backlog else max(self._calm_needed - 1, 0)
        records, total = list[Record](), 0
        while self._unbatched:
            size = self._unbatched[0].size
            if records and total + size > self._limits.bytes:  # the first goes in however large it is
                break
            records.append(self._unbatched.popleft())
            total += size
        self._unbatched_bytes -= total
        records.sort(key=lambda record: record.partition)
        origins = []
        for record in records:
            origins.append(origin_of(record, self._last_offsets[record.partition], self._topic.id, self._labels))
            self._last_offsets[record.partition] = record.offset
        self._last_cut = (len(records), time.monotonic())
        return InputBatch(
            records, origins, self._membership, has_backlog, now_ms(), steady_ms(), (), self._take_to_merge()
        )

"""Tells up to when all the input has been merged. Only then is a merged source's absence known to be its own."""

from collections.abc import Mapping
from dataclasses import dataclass

from lpath_stream.common.machine import steady_ms
from lpath_stream.kafka.consumer import Consumer, Partition

# A partition may end with a transaction's marker, which is no record. One late record is then missed too.
MARKERS = 1
# A partition that has not moved for so long holds only aborted records, or nobody reads it.
STALLED_AFTER_MS = 600_000


@dataclass
class _Goal:
    set_at: int
    ends: dict[int, int]  # of the partitions that have yet to reach theirs
    moved_at: int
    missing: int = -1


class Watermark:
    def __init__(self, consumer: Consumer, topic: str) -> None:
        self._consumer, self._topic = consumer, topic
        self._goal: _Goal | None = None

    def rewind(self) -> None:
        """Drops the goal, since the streams have just forgotten how far each partition was merged."""
        self._goal = None

    def advance(self, merged_to: Mapping[int, int]) -> int | None:
        """Returns a moment by `steady_ms` whose input is all merged by now, or None if that takes longer.

        `merged_to` holds the next offset of each partition of which this worker has merged a row.
        """
        now = steady_ms()
        goal = self._goal = self._goal or _Goal(now, self._unmerged_ends(merged_to), now)
        missing = sum(max(0, end - MARKERS - merged_to.get(index, -1)) for index, end in goal.ends.items())
        if missing != goal.missing:
            goal.missing, goal.moved_at = missing, now
        if missing and now - goal.moved_at < STALLED_AFTER_MS:
            return None
        self._goal = None
        return goal.set_at

    def _unmerged_ends(self, merged_to: Mapping[int, int]) -> dict[int, int]:
        spans = self._consumer.spans(self._consumer.partitions_of(self._topic))
        ends = {partition.partition: span.stop for partition, span in spans.items() if span}
        # A partition without a row since this worker took over is done if its group has committed all of it.
        commits = self._consumer.committed(Partition(self._topic, index) for index in ends.keys() - merged_to.keys())
        done = {index for index, commit in commits.items() if commit and commit.offset + MARKERS >= ends[index]}
        return {index: end for index, end in ends.items() if index not in done}

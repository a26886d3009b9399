"""Whether a camera is overdue, at its own pace. A camera's clock may be wrong, so only its differences count."""

from dataclasses import dataclass, field
from statistics import median_low

from lpath_stream.common.stored import stored_as

REGULAR_FROM = 20  # records, before which a camera is not missed
GAPS_KEPT = 48  # enough for two nights of a camera that sends hourly by day
PATIENCE = 3  # times its usual gap
FORGOTTEN_AFTER_MS = 30 * 86_400_000


@stored_as("now turn wall stamp")
@dataclass
class PartitionClock:
    """It moves with the worker's clock, and under a backlog with the cameras'. It never goes back."""

    now: int = 0  # in ms
    turn: int = 0  # the count of records
    wall: int = 0  # the worker's clock at the latest record
    stamp: int = -1  # the latest timestamp that kept it going

    def at(self, wall: int) -> int:
        return self.now + (max(0, wall - self.wall) if self.turn else 0)

    def take_turn(self, wall: int) -> None:
        self.now, self.turn, self.wall = self.at(wall), self.turn + 1, wall


@stored_as("records seen_at turn stamp skew is_in_step gaps turn_gaps usual_gap usual_turns")
@dataclass
class Arrivals:
    records: int = 0
    seen_at: int = 0  # by the partition's clock
    turn: int = 0
    stamp: int = -1  # the latest record's timestamp
    skew: int = 0  # from its timestamps to the partition's clock
    is_in_step: bool = False  # with the others, and so not uploading stored frames
    gaps: list[int] = field(default_factory=list)
    turn_gaps: list[int] = field(default_factory=list)
    usual_gap: int = 0
    usual_turns: int = 0

    def arrive(self, clock: PartitionClock, stamp: int) -> None:
        elapsed = stamp - self.stamp if min(stamp, self.stamp) >= 0 else 0
        if elapsed > FORGOTTEN_AFTER_MS:  # its clock was set
            elapsed = 0
        self._keep_time(clock, stamp, elapsed)
        if self.records:
            self.usual_gap = _note(self.gaps, max(elapsed, clock.now - self.seen_at))
            self.usual_turns = _note(self.turn_gaps, clock.turn - self.turn)
        self.records, self.seen_at, self.turn, self.stamp = self.records + 1, clock.now, clock.turn, stamp

    def _keep_time(self, clock: PartitionClock, stamp: int, elapsed: int) -> None:
        """Only an ordinary step of a camera that is in step moves the partition's clock."""
        if not (self.is_in_step and elapsed > 0):
            self.skew, has_kept_pace = clock.now - stamp, elapsed <= PATIENCE * (clock.now - self.seen_at)
            self.is_in_step = elapsed > 0 and (has_kept_pace or stamp >= clock.stamp)
        elif elapsed <= PATIENCE * median_low(self.gaps):
            clock.now, clock.stamp = max(clock.now, stamp + self.skew), stamp
        else:  # a pause, or a jump
            self.skew = min(self.skew, clock.now - stamp)

    def overdue_for(self, now: int, turn: int | None) -> int:
        """In ms since its latest record, or 0. Unless no record waits, others must have passed it in `turn` too."""
        has_missed_turns = turn is None or turn - self.turn > PATIENCE * self.usual_turns
        return now - self.seen_at if has_missed_turns and now - self.seen_at > PATIENCE * self.usual_gap else 0


def _note(gaps: list[int], gap: int) -> int:
    """Returns the second longest: a nightly pause is usual, and one outage is not."""
    gaps[:] = [*gaps[1 - GAPS_KEPT :], gap]
    return sorted([0, *gaps])[-2]

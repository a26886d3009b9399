"""Decides whether a source is overdue, by its own pace. Its clock may be wrong, so only its differences count."""

from dataclasses import dataclass, field
from statistics import median_low
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from lpath_stream.common.stored import stored_as

LONGEST_GAP_MS = 30 * 86_400_000  # a longer step between two timestamps means that the clock was set
GAPS_KEPT, MEDIAN_EVERY = 48, 16
# A source may be absent for so many times its usual gap. Random arrivals exceed the second about once in 1e10 gaps.
REGULAR_PATIENCE, IRREGULAR_PATIENCE = 3, 10
REGULAR_QUARTILE_RATIO = 0.6  # of the lower quartile of the gaps to the upper; random arrivals have 0.2
# A pause is remembered for so many times its length, however many records follow it.
PAUSE_MEMORY, PAUSES_KEPT, SHORTEST_PAUSE_MS = 10, 8, 1000


@stored_as("now turn wall stamp", optional="resumed_turn new_names foreign_times")
@dataclass(slots=True)
class StreamClock:
    """Keeps a partition's time. It follows the worker's clock, and under a backlog the sources'. It never goes back."""

    now: int = 0  # in ms
    turn: int = 0  # the count of records
    wall: int = 0  # the worker's clock at the latest record; 0 where that is unknown
    stamp: int = -1  # the latest timestamp that moved it on
    resumed_turn: int = 0  # the last before a worker took the stream over, or came back from an outage
    new_names: int = 0  # how many more of the latest records had a new name than a known one, up to a limit
    foreign_times: list[int] | None = None  # of the first and the latest row of another model, while those keep coming

    def resume(self) -> None:
        self.resumed_turn = self.turn

    def at(self, wall: int) -> int:
        return self.now + wall - self.wall if 0 < self.wall < wall else self.now

    def take_turn(self, wall: int) -> None:
        self.now = self.at(wall)
        self.turn += 1
        self.wall = wall

    def take_turns(self, walls: NDArray[np.int64]) -> None:
        """Does what `take_turn` would for each of them."""
        earlier = np.append(self.wall, walls[:-1])
        self.now += int((walls - earlier)[(earlier > 0) & (earlier < walls)].sum())
        self.turn += len(walls)
        self.wall = int(walls[-1])


class Allowance(NamedTuple):
    """How long a source may be absent."""

    milliseconds: int
    turns: int
    usual_milliseconds: int


@stored_as("records seen_at turn stamp skew is_in_step gaps turn_gaps median_gap pauses")
@dataclass
class Arrivals:
    """Records when one source's records came."""

    records: int = 0
    seen_at: int = 0  # by the stream's clock
    turn: int = 0
    stamp: int = -1  # the latest record's timestamp
    skew: int = 0  # from its timestamps to the stream's clock
    is_in_step: bool = False  # with the others, and so not uploading stored images
    gaps: list[int] = field(default_factory=list)  # in ms
    turn_gaps: list[int] = field(default_factory=list)
    median_gap: int = 0
    pauses: list[list[int]] = field(default_factory=list)  # each has its length and its end

    def __post_init__(self) -> None:
        self._allowance: Allowance | None = None  # worked out only once the source is absent

    def arrive(self, clock: StreamClock, stamp: int) -> None:
        elapsed = stamp - self.stamp if stamp >= 0 and self.stamp >= 0 else 0
        if elapsed > LONGEST_GAP_MS:
            elapsed = 0
        self._keep_time(clock, stamp, elapsed)
        # A gap that spans our own outage says nothing of the source's pace, unless its timestamps show it too.
        waited = clock.now - self.seen_at if self.turn > clock.resumed_turn else 0
        if self.records:
            self._note_gap(max(elapsed, waited), clock)
        self.records += 1
        self.stamp = stamp
        self._allowance = None
        self.note_presence(clock)

    def note_presence(self, clock: StreamClock) -> None:
        self.seen_at, self.turn = clock.now, clock.turn

    def is_overdue(self, now: int, turn: int | None) -> bool:
        """While records wait, others must also have taken its turns. `turn` is None when no record waits."""
        allowed = self.allowance
        return now - self.seen_at > allowed.milliseconds and (turn is None or turn - self.turn > allowed.turns)

    @property
    def allowance(self) -> Allowance:
        if self._allowance is None:
            gaps = sorted(self.gaps or [0])
            is_regular = gaps[len(gaps) // 4] >= REGULAR_QUARTILE_RATIO * gaps[3 * len(gaps) // 4]
            patience = REGULAR_PATIENCE if is_regular else IRREGULAR_PATIENCE
            gap = _second_longest(gaps)
            pause = _second_longest([length for length, _ in self._pauses_at(self.seen_at)])
            self._allowance = Allowance(
                milliseconds=max(patience * gap, REGULAR_PATIENCE * pause),
                turns=patience * _second_longest(self.turn_gaps),
                usual_milliseconds=max(gap, pause),
            )
        return self._allowance

    def _keep_time(self, clock: StreamClock, stamp: int, elapsed: int) -> None:
        """Moves the stream's clock on, but only by an ordinary step of a source that is in step."""
        if not (self.is_in_step and elapsed > 0):
            has_kept_pace = elapsed <= REGULAR_PATIENCE * (clock.now - self.seen_at)
            self.skew = clock.now - stamp
            self.is_in_step = elapsed > 0 and (has_kept_pace or stamp >= clock.stamp)
        elif elapsed <= REGULAR_PATIENCE * self.median_gap:
            clock.now, clock.stamp = max(clock.now, stamp + self.skew), stamp
        else:  # a pause, or a jump
            self.skew = min(self.skew, clock.now - stamp)

    def _note_gap(self, gap: int, clock: StreamClock) -> None:
        self.gaps.append(gap)
        self.turn_gaps.append(clock.turn - self.turn)
        if len(self.gaps) > GAPS_KEPT:
            del self.gaps[0], self.turn_gaps[0]
        if self.records < MEDIAN_EVERY or self.records % MEDIAN_EVERY == 0:
            self.median_gap = median_low(self.gaps)
        if gap >= SHORTEST_PAUSE_MS and gap > REGULAR_PATIENCE * self.median_gap:
            self.pauses = sorted([*self._pauses_at(clock.now), [gap, clock.now]])[-PAUSES_KEPT:]

    def _pauses_at(self, now: int) -> list[list[int]]:
        return [[length, end] for length, end in self.pauses if now - end <= PAUSE_MEMORY * length]


def _second_longest(gaps: list[int]) -> int:
    """A pause that recurs is usual, and one outage is not."""
    return sorted([0, 0, *gaps])[-2]

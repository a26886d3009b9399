"""The source registry: which sources a partition tracks, which have fallen silent, and which it forgets."""

import math
from collections import OrderedDict, defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import takewhile
from typing import NamedTuple, Protocol, TypeAlias

from lpath_stream.common.wording import duration
from lpath_stream.scoring.reasons import Reason
from lpath_stream.stream.batch import Batch
from lpath_stream.stream.fields.state import FieldState
from lpath_stream.stream.incidents import STREAM_VIEW, OpenIncidents, Transition, close_all
from lpath_stream.stream.rules import IncidentRules
from lpath_stream.stream.silence import LONGEST_GAP_MS, Arrivals, StreamClock

HOUR_MS = 3_600_000
MIXED_AFTER_MS, MIXED_GAP_MS = 300_000, 120_000  # a rolling change of the bundle takes less than the first
ESTABLISHED_FROM = 20  # records, before which a source has no known pace
SHARED_FORGOTTEN_AFTER = 10_000  # records of other sources in a row
VISITS_A_RECORD = 16  # the most sources that the checks for silence look at, on average
NAMELESS_AFTER, RECURS_FROM = 50, 3  # records
ONE_OFF_NAMES, ONE_OFF_SHARE, ONE_OFF_MS = 100, 0.9, 600_000

NAMELESS = Reason(
    STREAM_VIEW,
    "sources",
    "low",
    "no record has what --source-from names, so all count as one source; mend the producer or that setting",
)
ONE_OFF = Reason(
    STREAM_VIEW,
    "sources",
    "high",
    "each record names a new camera, so none is ever watched; make --source-from name the camera, and not the frame",
)
MIXED = Reason(
    STREAM_VIEW,
    "bundles",
    "high",
    "the workers run different bundles, and only one bundle's images are tested for drift; give them all the same",
)
UNMIXED = Reason(STREAM_VIEW, "bundles", "low", "the workers run the same bundle")
WATCHED = Reason(STREAM_VIEW, "sources", "high", "the sources can be told apart")
SENDS_AGAIN = Reason(STREAM_VIEW, "records", "high", "it is sending again")
NOT_CHECKED = Reason(STREAM_VIEW, "records", "low", "not repaired, but silence is no longer checked")
GONE = Reason(STREAM_VIEW, "records", "low", "not repaired, but forgotten: nothing has come for 30 days")
DISPLACED = Reason(STREAM_VIEW, "records", "low", "not repaired, but forgotten: its partition has too many sources")
ALL_NAMED = Reason(STREAM_VIEW, "records", "low", "not repaired, but forgotten: every record now has a source")


class DetectorState(Protocol):
    """What a detector remembers of one source. It is stored in numbered parts, so that a batch writes little."""

    @property
    def is_learning(self) -> bool | None:
        """Whether its images go unjudged for now. None where the detector judges from the first image."""

    @property
    def most_parts(self) -> int: ...

    def changed_parts(self) -> dict[int, bytes]:
        """Returns part 0, and the others that have changed since the last call."""

    def all_parts(self) -> dict[int, bytes]: ...

    def accept(self) -> list[str]:
        """Takes the source's present images as normal, and returns the kinds of incident that this closes."""


@dataclass(slots=True, eq=False)
class Source:
    name: str | None  # None for the records that name none, and for those whose source found no room
    is_expected: bool  # then its silence is an incident
    last_request: tuple[int, int]  # of the requests to accept it
    arrivals: Arrivals = field(default_factory=Arrivals)
    is_silent: bool = False
    is_unwatched: bool = False  # only the source without a name, which stands for the whole stream
    dead_letter_sum: int = 0
    incidents: OpenIncidents = field(default_factory=OpenIncidents)
    state: DetectorState | None = None
    fields: FieldState | None = None

    @property
    def states(self) -> list[DetectorState | FieldState]:
        return [state for state in (self.state, self.fields) if state]


Transitions: TypeAlias = list[tuple[Source, Transition]]


class SourceLimits(NamedTuple):
    """What a detector asks of the registry."""

    most: int  # named sources
    name: str  # of that limit, in the worker's metrics
    expects_unnamed: bool  # then the records without a name are one real source, and no mixture


@dataclass
class Admission:
    """What the registry made of a batch."""

    records: dict[Source, list[int]] = field(default_factory=lambda: defaultdict(list))  # their indices
    arrivals: Transitions = field(default_factory=list)  # of the sources that have come back
    absences: Transitions = field(default_factory=list)
    touched: set[Source] = field(default_factory=set)  # changed, though it may have had no record
    untracked: int = 0  # records whose source found no room


@dataclass
class SourceRegistry:
    clock: StreamClock = field(default_factory=StreamClock)
    by_name: OrderedDict[str | None, Source] = field(default_factory=OrderedDict)  # the longest absent comes first

    def admit(self, batch: Batch, limits: SourceLimits, rules: IncidentRules) -> Admission:
        """Gives each record to its source, and checks the absent sources as time passes."""
        found, clock, by_name = Admission(), self.clock, self.by_name
        self._apply_new_settings(limits, rules, found)
        may_be_mixed = bool(clock.foreign_times or batch.is_foreign.any())
        if not (
            self._named or limits.expects_unnamed or rules.expects_names or self._is_unwatched or may_be_mixed
        ) and batch.sources.count(None) == len(batch):
            self._admit_unnamed(batch, limits, found)
            return found
        shortest = min(_silent_after_ms(rules), HOUR_MS)
        columns = zip(batch.sources, batch.timestamps.tolist(), batch.observed_at.tolist(), strict=True)
        for at, (name, stamp, wall) in enumerate(columns):
            clock.take_turn(wall)
            source = by_name.get(name) or self._add(name, int(batch.offsets[at]), limits, found)
            by_name.move_to_end(source.name)
            found.records[source].append(at)
            if source.is_expected:
                source.arrivals.arrive(clock, stamp)
            else:
                source.arrivals.note_presence(clock)
            if source.is_silent:
                source.is_silent = False
                found.arrivals.append((source, Transition(at, "silent", False, (SENDS_AGAIN,))))
            self._check_names(source, at, limits, rules, found)
            if may_be_mixed:
                self._check_bundles(bool(batch.is_foreign[at]), at, limits, found)
            is_due = clock.turn % (len(by_name) // VISITS_A_RECORD or 1) == 0
            if is_due and clock.now - next(iter(by_name.values())).arrivals.seen_at >= shortest:
                for absent in list(self._absent(clock.now, shortest)):
                    self._check(absent, at, limits, rules, found)
        return found

    def overdue(self, wall: int, rules: IncidentRules, lag: int = 0) -> list[str | None]:
        """Names the sources that `check_while_idle` should be given, if no record waits that is `lag` ms old."""
        now = self.clock.at(wall) - lag
        absent = self._absent(now, min(_silent_after_ms(rules), LONGEST_GAP_MS))
        return [source.name for source in absent if _is_gone(source, now) or _falls_silent(source, now, None)]

    def forget(self, source: Source, reason: Reason) -> list[Transition]:
        del self.by_name[source.name]
        return close_all(0, reason)

    def check_while_idle(self, source: Source, wall: int) -> list[Transition]:
        """Opens `silent` or forgets the source, if it is overdue by its own pace."""
        now = self.clock.at(wall)
        if _is_gone(source, now):
            return self.forget(source, GONE)
        return [_open_silent(source, 0, now)] if _falls_silent(source, now, None) else []

    @property
    def _named(self) -> int:
        return len(self.by_name) - (None in self.by_name)

    @property
    def _is_unwatched(self) -> bool:
        return None in self.by_name and self.by_name[None].is_unwatched

    def _check_names(
        self, source: Source, at: int, limits: SourceLimits, rules: IncidentRules, found: Admission
    ) -> None:
        """Opens `unwatched` while the records' names don't tell their sources apart."""
        if not (rules.expects_names or self._is_unwatched):
            return
        clock, has_come_back = self.clock, source.name is not None and source.arrivals.records >= RECURS_FROM
        is_new = source.arrivals.records == 1 or (source.name is None and self._named >= limits.most)
        if limits.expects_unnamed and (is_new or has_come_back):
            clock.new_names = min(max(clock.new_names + (1 if is_new else -1), 0), ONE_OFF_NAMES)
        if self._is_unwatched:
            whole = self._keep_whole(limits, found)
            if (has_come_back and not clock.new_names) or not rules.expects_names:
                whole.is_unwatched = False
                found.arrivals.append((whole, Transition(at, "unwatched", False, (WATCHED,))))
        elif reason := self._why_unwatched(limits):
            whole = self._keep_whole(limits, found)
            whole.is_unwatched = True
            found.arrivals.append((whole, Transition(at, "unwatched", True, (reason,))))

    def _check_bundles(self, is_foreign: bool, at: int, limits: SourceLimits, found: Admission) -> None:
        """Opens `mixed_bundles` while rows keep coming that this worker's bundle can't test."""
        now, times = self.clock.now, self.clock.foreign_times
        was_open = bool(times and times[1] - times[0] >= MIXED_AFTER_MS)
        if is_foreign:
            times = [times[0] if times else now, now]
        elif times and now - times[1] >= MIXED_GAP_MS:
            times = None
        self.clock.foreign_times, is_open = times, bool(times and times[1] - times[0] >= MIXED_AFTER_MS)
        if is_open or was_open:
            whole = self._keep_whole(limits, found)
            if is_open != was_open:
                found.arrivals.append(
                    (whole, Transition(at, "mixed_bundles", is_open, (MIXED if is_open else UNMIXED,)))
                )

    def _why_unwatched(self, limits: SourceLimits) -> Reason | None:
        named, clock = self._named, self.clock
        if not named:
            return NAMELESS if clock.turn >= NAMELESS_AFTER else None
        if clock.new_names < ONE_OFF_NAMES or named < ONE_OFF_SHARE * clock.turn:
            return None
        # A large fleet's first frames look the same, but not for long.
        has_lasted = clock.now - next(iter(self.by_name.values())).arrivals.seen_at >= ONE_OFF_MS
        return ONE_OFF if has_lasted or named >= limits.most else None

    def _keep_whole(self, limits: SourceLimits, found: Admission) -> Source:
        """Returns the source that stands for the whole stream, and keeps it from being forgotten with its incident."""
        whole = self._add(None, 0, limits, found)
        whole.arrivals.note_presence(self.clock)
        self.by_name.move_to_end(None)
        found.touched.add(whole)
        return whole

    def _admit_unnamed(self, batch: Batch, limits: SourceLimits, found: Admission) -> None:
        """Takes a batch at once where no source can fall silent, which replay does millions of times."""
        source = self._add(None, int(batch.offsets[0]), limits, found)
        self.clock.take_turns(batch.observed_at)
        source.arrivals.note_presence(self.clock)
        found.records[source] = list(range(len(batch)))

    def _add(self, name: str | None, offset: int, limits: SourceLimits, found: Admission) -> Source:
        if name is not None and self._named >= limits.most:
            found.untracked += 1
            name = None
        if name not in self.by_name:
            self.by_name[name] = Source(name, name is not None or limits.expects_unnamed, (offset + 1, 0))
        return self.by_name[name]

    def _apply_new_settings(self, limits: SourceLimits, rules: IncidentRules, found: Admission) -> None:
        """A restart with other settings must leave no incident open for ever."""
        while self._named > limits.most:
            self._forget(
                next(source for source in self.by_name.values() if source.name is not None), 0, DISPLACED, found
            )
        if not rules.silent_after:
            for source in self.by_name.values():
                if source.is_silent:
                    source.is_silent = False
                    found.arrivals.append((source, Transition(0, "silent", False, (NOT_CHECKED,))))

    def _absent(self, now: int, shortest: float) -> Iterator[Source]:
        return takewhile(lambda source: now - source.arrivals.seen_at >= shortest, self.by_name.values())

    def _check(self, source: Source, at: int, limits: SourceLimits, rules: IncidentRules, found: Admission) -> None:
        now, turn, arrivals = self.clock.now, self.clock.turn, source.arrivals
        absence = now - arrivals.seen_at
        may_be_displaced_after = 24 * HOUR_MS if arrivals.records >= ESTABLISHED_FROM else HOUR_MS
        if not source.is_expected:
            if turn - arrivals.turn >= SHARED_FORGOTTEN_AFTER:
                self._forget(source, at, ALL_NAMED, found)
        elif absence >= LONGEST_GAP_MS and arrivals.is_overdue(now, turn):
            self._forget(source, at, GONE, found)
        elif absence >= may_be_displaced_after and self._named >= limits.most and arrivals.is_overdue(now, turn):
            self._forget(source, at, DISPLACED, found)
        elif not rules.is_merged and absence >= _silent_after_ms(rules) and _falls_silent(source, now, turn):
            found.absences.append((source, _open_silent(source, at, now)))

    def _forget(self, source: Source, at: int, reason: Reason, found: Admission) -> None:
        del self.by_name[source.name]
        found.absences += [(source, closing) for closing in close_all(at, reason)]


def _silent_after_ms(rules: IncidentRules) -> float:
    return 1000 * rules.silent_after or math.inf


def _falls_silent(source: Source, now: int, turn: int | None) -> bool:
    is_established = source.arrivals.records >= ESTABLISHED_FROM
    return is_established and not source.is_silent and source.arrivals.is_overdue(now, turn)


def _is_gone(source: Source, now: int) -> bool:
    """While idle, only a source with an incident is forgotten: replay learns of that moment from the closing."""
    is_long_absent = now - source.arrivals.seen_at >= LONGEST_GAP_MS
    return is_long_absent and bool(source.incidents) and source.arrivals.is_overdue(now, None)


def _open_silent(source: Source, at: int, now: int) -> Transition:
    source.is_silent = True
    absence = duration((now - source.arrivals.seen_at) / 1000)
    usual = duration(max(source.arrivals.allowance.usual_milliseconds / 1000, 1))
    text = f"nothing has come for {absence}; it usually sends at least every {usual}"
    return Transition(at, "silent", True, (Reason(STREAM_VIEW, "records", "low", text),))

"""Which sources a partition tests, and which of them have fallen silent."""

import math
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from typing import cast

import numpy as np

from lpath_stream.stream import causes
from lpath_stream.stream.rules import IncidentRules
from lpath_stream.stream.source_tests import SourceChange, SourceTests

SILENCE_CHECK_EVERY = 16  # records
REGULAR_FROM = 20  # records, before which a source is not missed
HOUR_MS = 3_600_000
FORGOTTEN_AFTER_MS = 24 * HOUR_MS
SHARED_FORGOTTEN_AFTER = 10_000  # records of tracked sources in a row
FORGOTTEN = (causes.FORGOTTEN,)


@dataclass(slots=True)
class TrackedSource:
    tests: SourceTests
    last_turn: int  # the partition's count of records at this source's latest
    last_ms: int = -1
    records: int = 0
    usual_gap: float = 1.0  # in turns
    is_silent: bool = False
    is_stored: bool = False
    slot: int = 0  # in `Deadlines`


class Deadlines:
    """For each source, a turn and a time that must both come before it can be missed. It spares looking at them all."""

    def __init__(self, members: Iterable[TrackedSource], rules: IncidentRules) -> None:
        self.rules = rules
        self.turns = 1.5 * math.log(rules.images_between_false_incidents)  # random gaps get so long rarely enough
        self._members = list(members)
        self._turns, self._times = np.full((2, 2 * len(self._members) + 16), np.inf)
        for slot, member in enumerate(self._members):
            member.slot = slot
            self.renew(member)

    def add(self, member: TrackedSource) -> bool:
        """False where it is full."""
        member.slot = len(self._members)
        self._members.append(member)
        return member.slot < len(self._turns)

    def drop(self, member: TrackedSource) -> None:
        self._turns[member.slot] = np.inf

    def renew(self, member: TrackedSource) -> None:
        patience, silent_ms = float(HOUR_MS), 1000 * self.rules.silent_after
        if member.records >= REGULAR_FROM:
            patience = min(silent_ms if silent_ms and not member.is_silent else math.inf, FORGOTTEN_AFTER_MS)
        turn, time = member.last_turn + self.turns * member.usual_gap - 1, member.last_ms + patience - 1
        is_excused = member.is_silent and not silent_ms
        self._turns[member.slot], self._times[member.slot] = (-math.inf, -math.inf) if is_excused else (turn, time)

    def due(self, turn: int, now_ms: int) -> list[TrackedSource]:
        return [self._members[slot] for slot in np.flatnonzero((self._turns <= turn) & (self._times <= now_ms))]


@dataclass
class SourceTable:
    """Time is counted in turns, which are the partition's records, and in their timestamps."""

    members: dict[str, TrackedSource] = field(default_factory=dict)
    turn: int = 0
    last_shared_turn: int = 0
    # Since the state was last stored:
    changed: dict[str, TrackedSource] = field(default_factory=dict)
    forgotten: list[str] = field(default_factory=list)
    _deadlines: Deadlines | None = None

    def arrive(self, source: str, timestamp: int, most: int) -> tuple[TrackedSource | None, bool]:
        """None where there is no room for it; and whether it had been silent."""
        if (member := self.members.get(source)) is None:
            if len(self.members) >= most:
                return None, False
            member = self.members[source] = TrackedSource(SourceTests(source), self.turn - 1)
            if self._deadlines and not self._deadlines.add(member):
                self._deadlines = None
        member.records += 1
        if not (was_silent := member.is_silent):
            member.usual_gap += (self.turn - member.last_turn - member.usual_gap) / min(member.records, 256)
        member.last_turn, member.last_ms, member.is_silent = self.turn, timestamp, False
        self._note(source, member)
        return member, was_silent

    def check_silence(self, at: int, now_ms: int, rules: IncidentRules) -> Iterator[tuple[str, SourceChange]]:
        """A source must have missed many turns too, or a pause of the whole pipeline would silence all but one."""
        if self._deadlines is None or self._deadlines.rules != rules:
            self._deadlines = Deadlines(self.members.values(), rules)
        is_full, forgotten = len(self.members) >= rules.max_sources, SourceChange(at, "silent", False, FORGOTTEN)
        while len(self.members) > rules.max_sources:  # the bound was lowered
            yield self._forget(next(reversed(self.members))), forgotten
        for member in self._deadlines.due(self.turn, now_ms):
            source = cast(str, member.tests.source)
            if member.is_silent and not rules.silent_after:
                member.is_silent = False
                self._note(source, member)
                yield source, SourceChange(at, "silent", False)
            if self.turn - member.last_turn < self._deadlines.turns * member.usual_gap or member.last_ms < 0:
                continue
            silence_ms, is_regular = now_ms - member.last_ms, member.records >= REGULAR_FROM
            if is_regular and not member.is_silent and 0 < 1000 * rules.silent_after <= silence_ms:
                member.is_silent = True
                self._note(source, member)
                yield source, SourceChange(at, "silent", True, (causes.silent(silence_ms / 1000),))
            elif silence_ms > (HOUR_MS if is_full and not is_regular else FORGOTTEN_AFTER_MS):
                yield self._forget(source), forgotten

    def _note(self, source: str, member: TrackedSource) -> None:
        self.changed[source] = member
        if self._deadlines:
            self._deadlines.renew(member)

    def _forget(self, source: str) -> str:
        member = self.members.pop(source)
        self.changed.pop(source, None)
        self.forgotten += [source] * member.is_stored
        if self._deadlines:
            self._deadlines.drop(member)
        return source

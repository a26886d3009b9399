"""Feeds the workers, and strikes one fault after another while a commit is under way."""

import itertools
import math
import random
import threading
import time
from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Iterator
from dataclasses import dataclass, field
from typing import NamedTuple

from benchmarks.chaos.child import STEPS
from benchmarks.chaos.faults import CLUSTER_FAULTS, KINDS, Course, Faults
from benchmarks.chaos.feed import Sent
from benchmarks.chaos.fleet import PATIENCE_SECONDS, T, Victim

RECORDS_A_FAULT = 12
OVERLAPPING = 0.75


class Fault(NamedTuple):
    kind: str
    step: str
    overlaps_next: bool = False  # the next one doesn't wait for the workers to catch up


def schedule(count: int, rng: random.Random, only: Collection[str] = KINDS) -> list[Fault]:
    """Each kind is spread evenly, so that a short run has its share too, and goes through the steps in turn."""
    places = [((i + rng.random()) / weight, kind) for kind, weight in KINDS.items() for i in range(weight)]
    kinds = itertools.cycle(kind for _, kind in sorted(places) if kind in only)
    steps = {kind: itertools.cycle(rng.sample(list(STEPS), len(STEPS))) for kind in KINDS}
    return [Fault(kind, next(steps[kind]), rng.random() < OVERLAPPING) for kind in itertools.islice(kinds, count)]


@dataclass
class Healing:
    kind: str
    course: Course
    is_due: Callable[[], object] = lambda: True
    began: float = field(default_factory=time.monotonic)

    def go_on(self) -> bool:
        """False once it has run its course."""
        if time.monotonic() - self.began > PATIENCE_SECONDS:
            self.course, self.is_due, self.began = iter(()), lambda: True, math.inf  # told once, and then given up
            raise TimeoutError(f"The cluster has not recovered from the fault {self.kind!r}.")
        if not self.is_due():
            return True
        if (awaited := next(self.course, None)) is None:
            return False
        if callable(awaited):
            self.is_due = awaited
        else:
            due = time.monotonic() + awaited
            self.is_due = lambda: time.monotonic() >= due
        return True


class Storm:
    def __init__(self, faults: Faults, records: Iterator[Sent], tell: Callable[[str], None]) -> None:
        self._faults, self._fleet, self._feed = faults, faults.fleet, faults.feed
        self._records, self._tell = records, tell
        self._healing: list[Healing] = []
        self.struck = Counter[str]()
        self.seconds_to_catch_up: dict[str, list[float]] = defaultdict(list)

    def blow(self, planned: list[Fault], stop: threading.Event) -> None:
        waiting = list(planned)
        while waiting and not stop.is_set():
            fault = self._wait(lambda: next(filter(self._may_strike, waiting), None), "a node's recovery")
            victim, began = self._catch(fault), time.monotonic()
            healing = Healing(fault.kind, self._faults.strike(fault.kind, victim))
            if not healing.go_on():  # it found no target, so it is not counted, and is tried again
                victim.release()
                continue
            waiting.remove(fault)
            self._healing.append(healing)
            self.struck[fault.kind] += 1
            self._tell(f"{self.struck.total()} of {len(planned)}: {fault.kind}, at {fault.step!r}")
            if not fault.overlaps_next:
                self._wait(self._feed.is_consumed, fault, 0.15)
                self.seconds_to_catch_up[fault.kind].append(time.monotonic() - began)
        self.end_faults()
        self._feed.send(itertools.islice(self._records, 4 * RECORDS_A_FAULT))  # every partition must still be read
        self._wait(self._feed.is_consumed, "the end", 0.15)

    def end_faults(self) -> None:
        self._wait(lambda: not self._healing, "the last recovery")

    def _may_strike(self, fault: Fault) -> bool:
        return fault.kind not in CLUSTER_FAULTS or not any(each.kind in CLUSTER_FAULTS for each in self._healing)

    def _catch(self, fault: Fault) -> Victim:
        trap = self._fleet.setup.folder / fault.step

        def caught() -> Victim | None:
            is_set = trap.exists()  # first, since a worker may spring it between the two looks
            if victim := self._fleet.caught():
                return victim
            if not is_set:  # not yet, or it caught a worker that was leaving
                trap.touch()
                self._feed.send(itertools.islice(self._records, RECORDS_A_FAULT))
            return None

        return self._wait(caught, fault)

    def _wait(self, condition: Callable[[], T | None], what: object, pause: float = 0.03) -> T:
        def heal_and_look() -> T | None:
            self._healing = [healing for healing in self._healing if healing.go_on()]
            return condition()

        return self._fleet.wait(heal_and_look, what, pause)

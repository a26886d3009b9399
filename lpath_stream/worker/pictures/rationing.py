"""Rations evidence: a budget of bytes an hour, and a thin sample of the normal images."""

import math
import random
from dataclasses import dataclass

HOUR_MS = 3_600_000
MOST_SOURCES = 50_000
FIRST_GAP, LAST_GAP = 8, 500  # the mean number of images between two of a source's samples
REFRESH_MS = 600_000  # the longest time between two


class Budget:
    """Limits the bytes an hour. What was spent decays, so n hours cost at most n + 1 hours' bytes.

    A source may not hold more than is left for the others: alone in a flood it gets half, and two get a third each.
    """

    def __init__(self, bytes_an_hour: float) -> None:
        self._most = bytes_an_hour
        self._total = (0.0, 0)  # bytes, and when
        self._by_source: dict[str | None, tuple[float, int]] = {}

    def take(self, source: str | None, size: int, now: int) -> bool:
        spent, by_source = _decayed(self._total, now), _decayed(self._by_source.get(source, (0, now)), now)
        if by_source + size > self._most - spent - size:
            return False
        self._add(source, size, now)
        return True

    def give_back(self, source: str | None, size: int, now: int) -> None:
        self._add(source, -size, now)

    def _add(self, source: str | None, size: int, now: int) -> None:
        self._total = (_decayed(self._total, now) + size, now)
        self._by_source[source] = (_decayed(self._by_source.pop(source, (0, now)), now) + size, now)
        if len(self._by_source) > MOST_SOURCES:
            del self._by_source[next(iter(self._by_source))]


def _decayed(spent: tuple[float, int], now: int) -> float:
    size, when = spent
    return size * math.exp(min(0, when - now) / HOUR_MS)


@dataclass(slots=True)
class _Turn:
    images_to_go: int = 0
    gap: float = FIRST_GAP
    sampled_at: int = 0


class Sampler:
    """Picks the normal images to keep: a source's first, and then one at random, more and more rarely."""

    def __init__(self) -> None:
        self._turns: dict[str | None, _Turn] = {}
        self._random = random.Random(0)

    def is_due(self, source: str | None, now: int) -> bool:
        if (turn := self._turns.get(source)) is None:
            if len(self._turns) == MOST_SOURCES:
                del self._turns[next(iter(self._turns))]
            turn = self._turns[source] = _Turn()
        turn.images_to_go -= 1
        if turn.images_to_go > 0 and now - turn.sampled_at < REFRESH_MS:
            return False
        turn.images_to_go = round(self._random.uniform(0.5, 1.5) * turn.gap)
        turn.gap, turn.sampled_at = min(1.1 * turn.gap, LAST_GAP), now
        return True

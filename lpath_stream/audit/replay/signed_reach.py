"""The stretch of a partition that its signed links show to be whole."""

from typing import NamedTuple


class Stretch(NamedTuple):
    previous: int  # the offset of the record before it
    first: int
    last: int
    time: int  # the last record's timestamp


class SignedReach:
    """Tracks a partition's signed stretch, which the feature rows set.

    A dead letter extends it only from right next to it. Otherwise one could hide that rows were cut off.
    """

    def __init__(self) -> None:
        self._rows: Stretch | None = None
        self._dead_letters: list[Stretch] = []  # runs of them that may yet adjoin
        self._is_closed = False

    def add_rows(self, added: Stretch) -> None:
        if self._is_closed:
            return
        rows = self._rows or added
        start, end = min(rows, added, key=lambda rows: rows.first), max(rows, added, key=lambda rows: rows.last)
        self._rows = rows = self._widened(_joined(start, end))
        self._dead_letters = [run for run in self._dead_letters if run.last > rows.last]

    def add_dead_letter(self, added: Stretch) -> None:
        if self._is_closed:
            return
        if self._dead_letters and self._dead_letters[-1].last == added.previous:
            added = _joined(self._dead_letters.pop(), added)
        self._dead_letters.append(added)

    def start_again(self) -> None:
        if not self._is_closed:
            self._rows = None

    def close(self) -> None:
        self._is_closed = True

    @property
    def stretch(self) -> Stretch | None:
        return self._widened(self._rows) if self._rows else next(reversed(self._dead_letters), None)

    def _widened(self, rows: Stretch) -> Stretch:
        for run in self._dead_letters:
            if run.last == rows.previous:
                rows = _joined(run, rows)
            elif run.previous == rows.last:
                rows = _joined(rows, run)
        return rows


def _joined(start: Stretch, end: Stretch) -> Stretch:
    return Stretch(start.previous, start.first, end.last, end.time)

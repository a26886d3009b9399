"""Tracks what each source has sent: its counts, and when its images came."""

from collections import deque
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from lpath_stream.log.columns import integers

RECENT_IMAGES = 100  # the time constant, in images, of a source's moving share of alerts
MOST_REMEMBERED = 5_000_000  # images, for timelines, at 13 bytes each
BINS, IMAGES_AROUND = 72, 100
COUNTS = np.dtype(
    [("images", "i8"), ("alerts", "i8"), ("last", "i8"), ("is_learning", "?"), ("recent", "f8"), ("flagged", "f8")]
)
STATES = ("incident", "learning", "healthy")


class _Images(NamedTuple):
    sources: NDArray[np.int32]
    times: NDArray[np.int64]
    is_ood: NDArray[np.bool_]


class Fleet:
    """Keeps each source's counts and recent history. Records without a source count under the empty name."""

    def __init__(self) -> None:
        self._codes: dict[str, int] = {}
        self._counts = np.zeros(0, COUNTS)
        self._history: deque[_Images] = deque()
        self._remembered = self.images = 0

    def code_of(self, source: str) -> int:
        code = self._codes.setdefault(source, len(self._codes))
        if code == len(self._counts):
            self._counts = np.append(self._counts, np.zeros(code + 1, COUNTS))
        return code

    def add(self, rows: pa.Table) -> None:
        coded = rows["source"].fill_null("").combine_chunks().dictionary_encode()
        codes = np.array([self.code_of(name) for name in coded.dictionary.to_pylist()], np.int32)
        local, times, is_ood = coded.indices.to_numpy(), integers(rows, "timestamp"), integers(rows, "is_ood") > 0
        images, by_source = np.bincount(local), np.argsort(local, kind="stable")
        ends, age = images.cumsum(), np.empty(len(local))
        age[by_source] = np.repeat(ends, images) - np.arange(
            1, len(local) + 1
        )  # how many of its source's images follow it
        weights, kept = np.exp(-age / RECENT_IMAGES), np.exp(-images / RECENT_IMAGES)
        counts, newest = self._counts[codes], by_source[ends - 1]
        counts["images"] += images
        counts["alerts"] += np.bincount(local[is_ood], minlength=len(codes))
        counts["recent"] = kept * counts["recent"] + np.bincount(local, weights)
        counts["flagged"] = kept * counts["flagged"] + np.bincount(local, weights * is_ood)
        is_learning = integers(rows, "is_learning")[newest] > 0 if "is_learning" in rows.column_names else False
        counts["is_learning"] = np.where(times[newest] >= counts["last"], is_learning, counts["is_learning"])
        counts["last"] = np.maximum(counts["last"], times[newest])
        self._counts[codes] = counts
        self.images += len(rows)
        self._remember(_Images(codes[local], times, is_ood))

    def worst_first(self, in_incident: set[str], search: str, most: int) -> dict[str, Any]:
        names, counts = list(self._codes), self._counts[: len(self._codes)]
        states = np.where(counts["is_learning"], 1, 2)
        states[[self._codes[name] for name in in_incident]] = 0
        shares = counts["flagged"] / np.maximum(counts["recent"], 1)
        # It is rounded, so that cards don't swap with every image, and damped for a source with few images.
        concern = np.round(50 * counts["flagged"] / (counts["recent"] + 10))
        order = np.lexsort((states, -concern, states != 0))
        if search := search.casefold():
            order = order[[search in names[code].casefold() for code in order.tolist()]]
        sources = [
            {"source": names[code], "state": STATES[states[code]], "recent_share": round(float(shares[code]), 3)}
            | {name: int(counts[name][code]) for name in ("images", "alerts", "last")}
            for code in order[:most].tolist()
        ]
        totals = dict(zip(STATES, np.bincount(states, minlength=len(STATES)).tolist(), strict=True))
        return {"sources": sources, "matching": len(order), "states": totals}

    def timeline(self, source: str, opened: int, closed: int | None) -> dict[str, Any] | None:
        """Counts a source's images and alerts in bins of equal time, from before an incident to after it."""
        code = self._codes.get(source, -1)
        parts = [(part.times[own], part.is_ood[own]) for part in self._history if (own := part.sources == code).any()]
        if not parts or opened < 0:
            return None
        times, is_ood = (np.concatenate(columns) for columns in zip(*parts, strict=True))
        ordered = np.sort(times[times >= 0])
        first, last = np.searchsorted(ordered, [opened, closed or 2**62]).tolist()
        around = max(IMAGES_AROUND, (last - first) // 3)
        if not len(shown := ordered[max(0, first - around) : last + around]):
            return None
        start, end = min(int(shown[0]), opened), max(int(shown[-1]), closed or int(self._counts["last"].max()), opened)
        edges = np.linspace(start, end + 1, min(BINS, len(shown)) + 1)
        images, alerts = (np.histogram(chosen, edges)[0].tolist() for chosen in (times, times[is_ood]))
        return {"start": start, "end": end + 1, "images": images, "alerts": alerts}

    def _remember(self, images: _Images) -> None:
        self._remembered += len(images.times)
        if self._history and len(self._history[-1].times) < 16_384:  # a live log comes a few rows at a time
            pairs: Any = zip(self._history.pop(), images, strict=True)
            images = _Images(*map(np.concatenate, pairs))
        self._history.append(images)
        while self._remembered > MOST_REMEMBERED:
            self._remembered -= len(self._history.popleft().times)

"""Tracks what each source has sent: its counts, and when its images came."""

from collections import deque
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from lpath_stream.log.columns import arrivals_of, floats, integers

RECENT_IMAGES = 100  # the time constant, in images, of a source's moving share of alerts
MOST_REMEMBERED = 5_000_000  # images, for timelines, at 13 bytes each
BINS, IMAGES_AROUND = 72, 100
COUNTS = np.dtype(
    [
        *((name, "i8") for name in ("images", "alerts", "last")),  # "last" is a time of arrival
        *((name, "f8") for name in ("recent", "flagged", "expected", "log_gaps")),  # sums that decay
        ("is_learning", "?"),
    ]
)
STATES = ("incident", "off", "stale", "alerting", "learning", "healthy")  # a source has the first that holds
USUAL_GAPS, LONGEST_FRESH_MS = 8, 3_600_000  # after so many of its gaps without an image, a source is stale
LEAST_ALERTS, TIMES_THE_RATE = 2, 6  # it alerts a lot with so many more than so many times its rate


class Circumstances(NamedTuple):
    in_incident: set[str]
    switched_off: dict[str, int]  # when each one's silence was accepted
    now: int
    fresh_ms: int  # the least time for which an image speaks for its source
    is_current: bool  # False if the worker or this page is known to be behind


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
        self._latest_time = -1

    @property
    def names(self) -> list[str]:
        return list(self._codes)

    def code_of(self, source: str) -> int:
        code = self._codes.setdefault(source, len(self._codes))
        if code == len(self._counts):
            self._counts = np.append(self._counts, np.zeros(code + 1, COUNTS))
        return code

    def add(self, rows: pa.Table) -> None:
        coded = rows["source"].fill_null("").combine_chunks().dictionary_encode()
        codes = np.array([self.code_of(name) for name in coded.dictionary.to_pylist()], np.int32)
        local, times, is_ood = coded.indices.to_numpy(), integers(rows, "timestamp"), integers(rows, "is_ood") > 0
        arrivals = arrivals_of(rows)
        images, by_source = np.bincount(local), np.lexsort((arrivals, local))
        ends, age = images.cumsum(), np.empty(len(local))
        age[by_source] = np.repeat(ends - 1, images) - np.arange(len(local))  # how many of its source's images follow
        weights, kept = np.exp(-age / RECENT_IMAGES), np.exp(-images / RECENT_IMAGES)
        counts, newest = self._counts[codes], by_source[ends - 1]
        gaps, firsts = np.diff(arrivals[by_source], prepend=0), ends - images
        gaps[firsts] = np.where(counts["images"] > 0, arrivals[by_source[firsts]] - counts["last"], 0)
        log_gaps = np.log1p(gaps.clip(0)) * weights[by_source]
        counts["log_gaps"] = kept * counts["log_gaps"] + np.bincount(local[by_source], log_gaps)
        counts["images"] += images
        counts["alerts"] += np.bincount(local[is_ood], minlength=len(codes))
        counts["recent"] = kept * counts["recent"] + np.bincount(local, weights)
        counts["flagged"] = kept * counts["flagged"] + np.bincount(local, weights * is_ood)
        rates = np.nan_to_num(floats(rows, "false_alarm_rate"))
        counts["expected"] = kept * counts["expected"] + np.bincount(local, weights * rates)
        is_learning = integers(rows, "is_learning")[newest] > 0 if "is_learning" in rows.column_names else False
        counts["is_learning"] = np.where(arrivals[newest] >= counts["last"], is_learning, counts["is_learning"])
        counts["last"] = np.maximum(counts["last"], arrivals[newest])
        self._counts[codes] = counts
        self.images += len(rows)
        self._latest_time = int(times[-1])
        self._remember(_Images(codes[local], times, is_ood))

    def worst_first(self, circumstances: Circumstances, search: str, most: int) -> dict[str, Any]:
        names, counts = self.names, self._counts[: len(self._codes)]
        states = self._states(counts, circumstances)
        shares = counts["flagged"] / np.maximum(counts["recent"], 1)
        # It is rounded, so that cards don't swap with every image, and damped for a source with few images.
        concern = np.round(50 * counts["flagged"] / (counts["recent"] + 10))
        ranks = np.where(states == STATES.index("off"), len(STATES), states)
        order = np.lexsort((-concern, ranks))
        if "" in self._codes and not counts["images"][self._codes[""]] and "" not in circumstances.in_incident:
            order = order[order != self._codes[""]]  # it stood only for incidents of the whole stream
        totals = dict(zip(STATES, np.bincount(states[order], minlength=len(STATES)).tolist(), strict=True))
        if search := search.casefold():
            order = order[[search in names[code].casefold() for code in order.tolist()]]
        sources = [
            {"source": names[code], "state": STATES[states[code]], "recent_share": round(float(shares[code]), 3)}
            | {name: int(counts[name][code]) for name in ("images", "alerts", "last")}
            for code in order[:most].tolist()
        ]
        return {
            "sources": sources,
            "matching": len(order),
            "states": totals,
            "last": int(counts["last"].max(initial=-1)),
        }

    def _states(self, counts: NDArray[Any], circumstances: Circumstances) -> NDArray[np.intp]:
        gaps = np.expm1(
            counts["log_gaps"] / np.maximum(counts["recent"], 1)
        )  # a geometric mean, which an outage hardly moves
        fresh_ms = np.clip(USUAL_GAPS * gaps, circumstances.fresh_ms, LONGEST_FRESH_MS)
        holds = {state: np.zeros(len(counts), bool) for state in STATES}
        holds["incident"][[self._codes[name] for name in circumstances.in_incident]] = True
        for name, accepted_at in circumstances.switched_off.items():
            holds["off"][self._codes[name]] = accepted_at >= counts["last"][self._codes[name]]
        holds["stale"] = (np.abs(circumstances.now - counts["last"]) > fresh_ms) | (not circumstances.is_current)
        holds["alerting"] = counts["flagged"] > LEAST_ALERTS + TIMES_THE_RATE * counts["expected"]
        holds["learning"], holds["healthy"] = counts["is_learning"], np.ones(len(counts), bool)
        return np.asarray(np.argmax([holds[state] for state in STATES], axis=0))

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
        start, end = min(int(shown[0]), opened), max(int(shown[-1]), closed or self._latest_time, opened)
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

"""Gathers what the report says about a log as replay reads it. Its memory doesn't grow with the number of images."""

import math
from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import replace
from itertools import count
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from lpath_stream.audit.new_groups import POOL_SIZES
from lpath_stream.audit.normal_samples import IncidentSpan
from lpath_stream.audit.pool import PoolBuilder
from lpath_stream.audit.report.pictures import IncidentSpans, source_key
from lpath_stream.audit.report.predictions import Predictions
from lpath_stream.audit.report.timeline import Timeline
from lpath_stream.log.columns import floats, integers, sources_of, statistics_of
from lpath_stream.log.messages import to_milliseconds
from lpath_stream.log.reader.protocol import Part
from lpath_stream.log.reader.selection import Selection
from lpath_stream.log.schema import FEATURES, INCIDENTS
from lpath_stream.stream.detectors.protocol import Detector

MOST_SOURCES, MOST_INCIDENTS, WORST_IMAGES, DEAD_LETTER_EXAMPLES = 1000, 1000, 12, 3
OTHER_SOURCES = ("other",)  # no source can be named so
SHOWN_FIELDS = ("id", "key", "source", "score", "p_value", "reasons", "image_sha256", "thumbnail", "heat_map")


class Digest:
    def __init__(self, detectors: dict[str, Detector], selection: Selection, ids_in_evidence: pa.Array) -> None:
        self._detectors, self._selection, self._ids_in_evidence = detectors, selection, ids_in_evidence
        self.timeline, self.predictions = Timeline(), Predictions()
        self.pool = PoolBuilder(POOL_SIZES)
        self.span: list[int] = []
        self.topics: set[str] = set()
        self.expected_alerts = 0.0
        self.wording: dict[str, Any] = {}
        self.reasons = Counter[str]()
        self.sources: dict[Any, Counter[str]] = defaultdict(Counter)
        self.worst: list[dict[str, Any]] = []
        self.errors = Counter[str]()
        self.error_examples: dict[str, list[dict[str, Any]]] = defaultdict(list)
        self.incidents: dict[str, dict[str, dict[str, Any]]] = {}  # by id, and then by state
        self.incidents_left_out = 0
        self.incident_spans: IncidentSpans = defaultdict(dict)  # also of the incidents that are not shown

    def take(self, part: Part, _: NDArray[np.bool_] | None) -> None:
        if not len(rows := part.rows):
            return
        if part.data_set == INCIDENTS:
            self._take_incidents(rows, integers(rows, "timestamp"))
            return
        self.topics |= set(rows["topic"].unique().to_pylist())
        times = integers(rows, "timestamp")
        if len(known := times[times >= 0]):
            ends = [*self.span, int(known.min()), int(known.max())]
            self.span = [min(ends), max(ends)]
        if part.data_set == FEATURES:
            self._take_rows(rows, times)
        else:
            self._count_by_source(rows, "dead_letters")
            for letter in rows.select(["id", "key", "error", "message"]).to_pylist():
                self.errors[letter["error"]] += 1
                if len(examples := self.error_examples[letter["error"]]) < DEAD_LETTER_EXAMPLES:
                    examples.append(letter)

    def finish(self) -> None:
        """Drops the incidents outside the selection, and leaves the others as they stood at its end.

        They are selected by their source, since an incident's own key may be that of another source's record.
        """
        chosen = self._selection
        has_all_sources = not (chosen.key or chosen.id or chosen.where or chosen.source or chosen.header)
        end = to_milliseconds(chosen.until) if chosen.until else math.inf
        for name, messages in list(self.incidents.items()):
            first = next(iter(messages.values()))
            source = first["source"]
            if not (self._overlaps(messages) and (has_all_sources or source is None or source in self.sources)):
                del self.incidents[name]
                continue
            if "closed" in messages and messages["closed"]["time"] >= end:
                messages["later"] = messages.pop("closed")
            if source in self.sources and first["kind"] != "accepted":
                self.sources[source]["incidents"] += 1

    def _overlaps(self, messages: dict[str, dict[str, Any]]) -> bool:
        is_a_request = "closed" in messages and messages["closed"]["kind"] == "accepted"  # it never was open
        opened = messages["open"]["time"] if "open" in messages else messages["closed"]["time"] if is_a_request else -1
        closed = messages["closed"]["time"] if "closed" in messages else 2**62
        return bool(replace(self._selection, id=None).may_lie_between(np.array([opened]), np.array([closed]))[0])

    def _take_rows(self, rows: pa.Table, times: NDArray[np.int64]) -> None:
        is_ood, rates = integers(rows, "is_ood") > 0, np.nan_to_num(floats(rows, "false_alarm_rate"))
        columns: dict[str, Any] = {"images": np.ones(len(rows)), "alerts": is_ood, "expected": rates}
        detector = self._detectors.get(rows["model_id"][0].as_py())
        if detector and not detector.is_adaptive:  # otherwise a source is not held to the fitted statistics
            scorer = detector.scorer
            values, (_, low, _, high, _) = statistics_of(rows, scorer.statistics), scorer.baseline.ranges
            sides = (values > high + 1e-4).astype(np.int8) - (values < low - 1e-4)
            columns |= dict(zip(scorer.statistics, sides.T, strict=True))
            self.wording |= scorer.wording
        self.timeline.add(times, columns)
        self.predictions.add(rows, times)
        self.pool.add(rows)
        self.expected_alerts += rates.sum()
        self._count_by_source(rows, "images")
        alerts = rows.filter(is_ood)
        self._count_by_source(alerts, "alerts")
        self.reasons.update(pc.struct_field(pc.list_flatten(alerts["reasons"]), "text").to_pylist())
        # Those with a picture first: a log may have them for only a part of its alerts.
        has_picture = pc.or_(alerts["thumbnail"].is_valid(), pc.is_in(alerts["id"], self._ids_in_evidence))
        alerts = alerts.select(SHOWN_FIELDS).append_column("has_picture", has_picture)
        order = np.lexsort((-floats(alerts, "score"), ~has_picture.to_numpy()))
        chosen = order[_round_robin(alerts["source"].take(order).to_pylist())]
        shown = self.worst + alerts.take(chosen).to_pylist()
        shown.sort(key=lambda row: (not row["has_picture"], -(row["score"] or 0)))
        self.worst = [shown[index] for index in _round_robin([row["source"] for row in shown])]

    def _take_incidents(self, rows: pa.Table, times: NDArray[np.int64]) -> None:
        for message, time in zip(rows.drop_columns("timestamp").to_pylist(), times.tolist(), strict=True):
            self._extend_span(message, time)
            if message["incident_id"] in self.incidents or len(self.incidents) < MOST_INCIDENTS:
                self.incidents.setdefault(message["incident_id"], {})[message["state"]] = message | {"time": time}
                if len(both := self.incidents[message["incident_id"]]) == 2 and not self._overlaps(both):
                    del self.incidents[message["incident_id"]]
            elif message["state"] == "open":
                self.incidents_left_out += 1

    def _extend_span(self, message: dict[str, Any], time: int) -> None:
        spans, name = self.incident_spans[source_key(message)], message["incident_id"]
        span = spans.get(name, IncidentSpan(message["kind"], None, None))
        began = to_milliseconds(message["since"]) if message.get("since") else time
        spans[name] = span._replace(opened=began) if message["state"] == "open" else span._replace(closed=time)

    def _count_by_source(self, rows: pa.Table, what: str) -> None:
        for source, number in Counter(sources_of(rows)).items():
            has_room = source in self.sources or len(self.sources) < MOST_SOURCES
            self.sources[source if has_room else OTHER_SOURCES][what] += number


def _round_robin(sources: list[str | None]) -> list[int]:
    """Chooses the worst images from each source in turn, so that one source's fault doesn't crowd out another's."""
    counters: dict[str | None, Iterator[int]] = defaultdict(count)
    turns = [next(counters[source]) for source in sources]
    return sorted(np.argsort(turns, kind="stable")[:WORST_IMAGES].tolist())

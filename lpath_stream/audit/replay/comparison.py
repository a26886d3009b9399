"""Compares a log's alerts and incidents with those of another bundle on the same rows, or with another log's."""

import os
from collections import Counter, defaultdict
from collections.abc import Mapping
from dataclasses import replace
from itertools import pairwise
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from lpath_stream.audit.replay.findings import Comparison, keep_example
from lpath_stream.audit.replay.records import batch_of, slim_records
from lpath_stream.errors import UsageError
from lpath_stream.log.columns import grouped, integers, statistics_of
from lpath_stream.log.labels import ImageKey, Judgement
from lpath_stream.log.messages import MERGED, StreamId
from lpath_stream.log.reader.archive import ArchiveLog
from lpath_stream.log.reader.protocol import Damage, Part
from lpath_stream.log.reader.selection import Selection
from lpath_stream.log.schema import BULKY_COLUMNS, FEATURES, INCIDENTS
from lpath_stream.log.stream_context import StreamContext
from lpath_stream.model.bundle import Bundle
from lpath_stream.model.bundle_files import is_bundle
from lpath_stream.model.monitor import as_bundle
from lpath_stream.settings.parsers import place
from lpath_stream.stream.batch import Batch
from lpath_stream.stream.step import Stream

RECORDS_AT_A_TIME = 8192
KIND = "drift"  # the other kinds don't depend on what a bundle has learned


class Comparer:
    """Is shown a log's selected parts, and then each stream's records in order. A subclass speaks for the other."""

    def __init__(self, name: str, marks: Mapping[ImageKey, Judgement], selection: Selection) -> None:
        self.result, self._marks, self._selection = Comparison(name), marks, selection
        self._marked_ids = pa.array([key.id for key in marks], pa.string())

    def take(self, part: Part) -> None:
        if part.data_set == INCIDENTS:
            self.result.incidents += _openings(self._selection.of(part.rows))
        elif part.data_set == FEATURES:
            is_compared, others = self._verdicts(part.rows)
            self.result.not_compared += int((~is_compared).sum())
            self._count(part.rows.filter(is_compared), others[is_compared])

    def follow(self, name: StreamId, records: pa.Table) -> None:
        """Takes the slim records of one stream, in order."""

    def _verdicts(self, rows: pa.Table) -> tuple[NDArray[np.bool_], NDArray[np.bool_]]:
        """Returns which rows the other has a verdict for, and which it flags."""
        raise NotImplementedError

    def _count(self, rows: pa.Table, others: NDArray[np.bool_]) -> None:
        result, ours, ids = self.result, integers(rows, "is_ood") > 0, rows["id"].to_numpy()
        result.rows += len(rows)
        result.both += int((ours & others).sum())
        for side, is_alone in (("log", ours & ~others), ("other", others & ~ours)):
            result.only[side] += int(is_alone.sum())
            for name in ids[is_alone][:10].tolist():
                keep_example(result.examples.setdefault(side, []), name)
        for at in np.flatnonzero(pc.is_in(rows["id"], self._marked_ids)).tolist() if self._marks else ():
            if label := self._marks.get(ImageKey(ids[at], rows["image_sha256"][at].as_py())):
                counts = result.labelled.setdefault(label, Counter())
                counts.update(images=1, log=int(ours[at]), other=int(others[at]))


class WithBundle(Comparer):
    """Scores the logged statistics again, which holds only for rows that the other bundle's own network gave."""

    def __init__(
        self, other: Bundle, logged: list[Bundle], marks: Mapping[ImageKey, Judgement], selection: Selection
    ) -> None:
        super().__init__(f"the bundle {other.model_id}", marks, selection)
        self._other, self._streams = other, dict[StreamId, Stream]()
        self._models = {bundle.model_id for bundle in logged if bundle.network_id == other.network_id}
        if not self._models or other.detector.is_adaptive:
            why = (
                "A camera's bundle judges by each camera's own past"
                if self._models
                else "That bundle has another network"
            )
            raise UsageError(
                f"{why}, so these rows can't say what it would do. Run it as a canary, with its own --group and "
                "--output-prefix, and give --compare the folder that `archive` makes of its log."
            )

    def follow(self, name: StreamId, records: pa.Table) -> None:
        starts = np.arange(len(records)) % RECORDS_AT_A_TIME == 0
        for column in ("model_id", "context"):
            starts[1:] |= np.diff(records[column].combine_chunks().indices.to_numpy()) != 0
        detector = self._other.detector
        for start, end in pairwise([*np.flatnonzero(starts).tolist(), len(records)]):
            some = records.slice(start, end - start)
            context = StreamContext.parse(some["context"][0].as_py())
            if context is None or context.is_merged or some["model_id"][0].as_py() not in self._models:
                continue
            batch, stream = self._batch(some), self._streams.setdefault(name, Stream(name.name, detector.name, 0))
            rules = replace(context.rules, is_merged=name.partition == MERGED)
            for change in stream.follow(batch, detector.score(batch), detector, rules, ()).incidents:
                if (change.kind, change.state) == (KIND, "open") and some["is_selected"][change.at].as_py():
                    record = "/".join(map(str, (name.topic, *batch.places[change.at].tolist())))
                    self.result.other_incidents.append({"id": record, "source": change.source, "cause": change.cause})

    def _verdicts(self, rows: pa.Table) -> tuple[NDArray[np.bool_], NDArray[np.bool_]]:
        detector = self._other.detector
        if rows["model_id"][0].as_py() not in self._models:
            return np.zeros(len(rows), bool), np.zeros(len(rows), bool)
        records = slim_records(rows, statistics_of(rows, detector.scorer.statistics), detector.input_columns)
        return np.ones(len(rows), bool), detector.score(self._batch(records))["is_ood"]

    def _batch(self, records: pa.Table) -> Batch:
        batch = batch_of(records, self._other.scorer)
        return replace(batch, false_alarm_rates=np.full(len(batch), self._other.false_alarm_rate))


class WithLog(Comparer):
    """Joins two logs of one input topic by their records. It keeps nine bytes for each of the other's rows."""

    def __init__(self, other: ArchiveLog, marks: Mapping[ImageKey, Judgement], selection: Selection) -> None:
        super().__init__(f"the log {other.name}", marks, selection)
        parts: dict[StreamId, list[tuple[NDArray[np.int64], NDArray[np.bool_]]]] = defaultdict(list)
        for entry in other.read((*BULKY_COLUMNS, "embedding")):
            if isinstance(entry, Damage):
                raise UsageError(f"The other log is damaged at {entry.where}: {entry.cause}. Restore it.")
            if isinstance(entry, Part) and entry.data_set == INCIDENTS:
                self.result.other_incidents += _openings(selection.of(entry.rows))
            elif isinstance(entry, Part) and entry.data_set == FEATURES:
                for stream, rows in grouped(
                    entry.rows.select([*StreamId._fields, "offset", "is_ood"]), StreamId._fields
                ):
                    parts[StreamId(*stream)].append((integers(rows, "offset"), integers(rows, "is_ood") > 0))
        self._verdicts_of = {}
        for name, pairs in parts.items():
            offsets, is_ood = map(np.concatenate, zip(*pairs, strict=True))
            self._verdicts_of[name] = (np.sort(offsets), is_ood[np.argsort(offsets)])

    def _verdicts(self, rows: pa.Table) -> tuple[NDArray[np.bool_], NDArray[np.bool_]]:
        is_compared, others = np.zeros(len(rows), bool), np.zeros(len(rows), bool)
        places = rows.select([*StreamId._fields, "offset"]).append_column("at", pa.array(np.arange(len(rows))))
        for stream, own in grouped(places, StreamId._fields):
            if theirs := self._verdicts_of.get(StreamId(*stream)):
                found = np.searchsorted(theirs[0], integers(own, "offset")).clip(max=len(theirs[0]) - 1)
                is_compared[integers(own, "at")] = theirs[0][found] == integers(own, "offset")
                others[integers(own, "at")] = theirs[1][found]
        return is_compared, others


def comparer_for(
    other: Any, logged: list[Bundle], marks: Mapping[ImageKey, Judgement], selection: Selection
) -> Comparer:
    if isinstance(other, str | os.PathLike) and not is_bundle(Path(other)):
        return WithLog(ArchiveLog(place(other)), marks, selection)
    return WithBundle(as_bundle(other), logged, marks, selection)


def _openings(messages: pa.Table) -> list[dict[str, Any]]:
    rows = messages.select(
        [name for name in ("id", "source", "cause", "kind", "state") if name in messages.column_names]
    )
    found = (row for row in rows.to_pylist() if (row["kind"], row["state"]) == (KIND, "open"))
    return [{name: row.get(name) for name in ("id", "source", "cause")} for row in found]

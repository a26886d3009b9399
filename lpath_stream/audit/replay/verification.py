"""Verifies a log: each verdict, each link of the chain, each incident. It needs the bundles, and nothing else."""

import os
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from lpath_stream.audit.replay.chain_check import ChainCheck
from lpath_stream.audit.replay.findings import Findings
from lpath_stream.audit.replay.incident_check import IncidentCheck, IncidentKey
from lpath_stream.audit.replay.ordering import Ordering
from lpath_stream.audit.replay.seal_check import SealCheck
from lpath_stream.audit.replay.verdict_check import check_verdicts
from lpath_stream.errors import LPathError, UsageError
from lpath_stream.log.columns import floats, grouped, integers, require_columns, statistics_of
from lpath_stream.log.messages import StreamId
from lpath_stream.log.reader.parts import Damage, Extract, Log, LogEntry, Misfiled, NoCheckpoint, Part
from lpath_stream.log.reader.selection import Selection
from lpath_stream.log.schema import FEATURES, INCIDENTS
from lpath_stream.log.signing import PublicKey
from lpath_stream.model.bundle_files import MANIFEST, is_bundle
from lpath_stream.model.monitor import AnyBundle, as_bundle
from lpath_stream.scoring.calibration import images_needed
from lpath_stream.scoring.scorer import Scorer
from lpath_stream.stream.partition import Interruption

CAMERA_COLUMNS = ("look", "bundle_score", "false_alarm_rate", "is_ood", "is_learning")

# Is told of every incident and each selected record. Feature rows come by model, with which of them alert.
Listener: TypeAlias = Callable[[Part, NDArray[np.bool_] | None], None]


def load_scorers(given: AnyBundle) -> dict[str, Scorer]:
    """By model id, from a bundle or from a folder of bundles."""
    manifests = sorted(Path(given).glob(f"[!.]*/{MANIFEST}")) if isinstance(given, str | os.PathLike) else []
    inside: list[AnyBundle] = [found.parent for found in manifests if is_bundle(found.parent)]
    bundles = map(as_bundle, inside or [given])
    return {bundle.model_id: bundle.scorer for bundle in bundles}


def verify(
    scorers: dict[str, Scorer],
    log: Log,
    false_alarm_rate: float | None = None,
    selection: Selection | None = None,
    listener: Listener = lambda part, alerts: None,
    keys: Sequence[PublicKey] = (),
) -> Findings:
    """`false_alarm_rate` only recounts alerts. What is not selected is still read, for the chain and the incidents."""
    if false_alarm_rate is not None:
        images_needed(false_alarm_rate)
    found, selection = Findings(false_alarm_rate=false_alarm_rate, has_keys=bool(keys)), selection or Selection()
    with closing(Ordering()) as ordering, closing(Ordering()) as sealed, _naming_foreign_values():
        seals = SealCheck(list(keys), selection, sealed, found)
        run = _Run(scorers, selection, listener, ordering, seals, found)
        for part in log:
            run.take(part)
        run.follow_streams()
        seals.finish()
    if not (found.rows or found.dead_letters or found.damaged):
        raise LPathError("No record was found, so nothing was verified. Check the log's path or topic, and any filter.")
    return found


@contextmanager
def _naming_foreign_values() -> Iterator[None]:
    try:
        yield
    except (pa.ArrowInvalid, pa.ArrowNotImplementedError, pa.ArrowTypeError) as error:
        raise LPathError(
            f"The log is not verified: a column holds values that no worker writes ({error}). "
            "Use the files as they were archived."
        ) from error


class _Run:
    def __init__(
        self,
        scorers: dict[str, Scorer],
        selection: Selection,
        listener: Listener,
        ordering: Ordering,
        seals: SealCheck,
        found: Findings,
    ) -> None:
        self._scorers, self._selection, self._listener = scorers, selection, listener
        self._ordering, self._seals, self._found = ordering, seals, found
        self._incidents: dict[StreamId, Counter[IncidentKey]] = defaultdict(Counter)
        self._interruptions: dict[StreamId, set[Interruption]] = defaultdict(set)
        self._feature_offsets: dict[StreamId, range] = {}
        self._pruned: dict[str, int] = {}

    def take(self, part: LogEntry) -> None:
        if isinstance(part, Extract):
            if self._found.has_keys:
                raise UsageError("--public-key needs the whole archive. Give its folder, and choose with --since.")
            self._found.is_extract = True
        elif isinstance(part, NoCheckpoint):
            self._found.lacks_checkpoint = True
        elif isinstance(part, Misfiled):
            if self._found.has_keys and part._asdict() not in self._found.damaged:
                self._found.damaged.append(part._asdict())
        elif isinstance(part, Damage):
            if self._selection.may_touch(part.day):
                self._found.damaged.append({"where": part.where, "cause": part.cause})
            elif part.reach and self._selection.is_before(part.day):
                self._pruned |= {name: max(last, self._pruned.get(name, last)) for name, last in part.reach.items()}
        elif part.data_set == FEATURES:
            for (model_id,), rows in grouped(part.rows, ["model_id"]):
                self._take_rows(model_id or "", rows)
        else:
            is_selected = self._selection.mask(part.rows)
            chosen = part.rows.filter(is_selected)
            self._seals.take(part.data_set, part.rows, is_selected)
            self._listener(part if part.data_set == INCIDENTS else Part(part.data_set, chosen), None)
            if part.data_set == INCIDENTS:
                self._found.incidents += len(chosen)
                self._take_incidents(part.rows, is_selected)
            else:
                self._found.dead_letters += len(chosen)
                self._keep(part.rows, is_selected, None)

    def follow_streams(self) -> None:
        for stream in self._ordering.streams:
            chain = ChainCheck(
                stream,
                self._feature_offsets.get(stream, range(-1, -1)),
                self._pruned.get(stream.name, -2),
                self._selection,
                self._found,
            )
            logged, interruptions = self._incidents.pop(stream, Counter()), self._interruptions[stream]
            incidents = IncidentCheck(stream, logged, interruptions, self._scorers, self._found)
            for records in self._ordering.read(stream):
                distinct, is_linked = chain.follow(records)
                if not self._found.is_extract:
                    incidents.follow(distinct, is_linked)
            incidents.finish()
        self._found.unchecked_incidents += sum(keys.total() for keys in self._incidents.values())

    def _take_incidents(self, rows: pa.Table, is_selected: NDArray[np.bool_]) -> None:
        times = integers(rows, "timestamp").tolist()
        texts = {"topic", "topic_id", "incident_id", "state", "kind", "source", "trigger"} & set(rows.column_names)
        columns = {name: rows[name].cast(pa.string()) for name in texts}
        columns |= {name: integers(rows, name) for name in ("partition", "offset")}
        for row, time, is_chosen in zip(pa.table(columns).to_pylist(), times, is_selected, strict=True):
            stream = StreamId(*map(row.get, StreamId._fields))
            trigger = row.get("trigger")
            if trigger in ("idle", "accept"):  # no record set it off, so only this message says when that was
                source = row["source"] if trigger == "accept" else None
                self._interruptions[stream].add(Interruption(row["offset"] + 1, time, trigger, source))
            if is_chosen or trigger in ("idle", "accept"):
                self._incidents[stream][IncidentKey(*map(row.get, IncidentKey._fields))] += 1

    def _take_rows(self, model_id: str, rows: pa.Table) -> None:
        found, scorer, is_selected = self._found, self._scorers.get(model_id), self._selection.mask(rows)
        statistics = statistics_of(rows, scorer.statistics) if scorer else np.empty((len(rows), 0), np.float32)
        has_cameras = bool(scorer and scorer.known_cameras)
        require_columns(rows, CAMERA_COLUMNS if has_cameras else ())
        found.unchecked_verdicts += int(is_selected.sum()) * has_cameras  # until they are followed in order
        self._keep(rows, is_selected, statistics)
        self._seals.take(FEATURES, rows, is_selected)
        if not is_selected.all():
            rows, statistics = rows.filter(is_selected), statistics[is_selected]
        if len(rows):
            found.rows += len(rows)
            found.logged_alerts += pc.sum(rows["is_ood"], min_count=0).as_py()
            (found.models if scorer else found.unknown_models)[model_id] += len(rows)
            self._listener(Part(FEATURES, rows), check_verdicts(scorer, rows, statistics, found) if scorer else None)

    def _keep(self, rows: pa.Table, is_selected: NDArray[np.bool_], statistics: NDArray[np.float32] | None) -> None:
        """What the second pass needs of each record. Without `statistics`, they are dead letters."""
        count = len(rows)
        columns: dict[str, Any] = {name: integers(rows, name) for name in ("offset", "previous_offset", "timestamp")}
        texts = {name: rows[name].cast(pa.string()) for name in ("model_id", "incident_tests")}
        columns |= {name: column.fill_null("").dictionary_encode() for name, column in texts.items()}
        columns |= {"source": rows["source"].cast(pa.string()), "is_selected": is_selected}
        columns |= {
            name: np.zeros(count) if statistics is None else floats(rows, name) for name in ("score", "p_value")
        }
        if statistics is None:
            columns["row"] = pa.nulls(count, pa.list_(pa.float32()))
        else:
            ends = np.arange(count + 1, dtype=np.int32) * statistics.shape[1]
            columns["row"] = pa.ListArray.from_arrays(ends, statistics.ravel())
            columns |= {name: rows[name] for name in CAMERA_COLUMNS if {"look", name} <= set(rows.column_names)}
        for values, part in grouped(
            pa.table(columns | {name: rows[name] for name in StreamId._fields}), StreamId._fields
        ):
            stream, offsets = StreamId(*values), integers(part, "offset")
            self._ordering.add(stream, part.drop_columns(list(StreamId._fields)))
            if statistics is not None:
                span = self._feature_offsets.get(stream, range(offsets[0], offsets[0]))
                self._feature_offsets[stream] = range(min(span.start, offsets.min()), max(span.stop, offsets.max() + 1))

"""Verifies a log: each verdict, each link of the chain, each incident. It needs the bundles, and nothing else."""

import math
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import closing, contextmanager
from dataclasses import replace
from typing import TypeAlias

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from lpath_stream.audit.replay.absences import Absences
from lpath_stream.audit.replay.chain_check import ChainCheck
from lpath_stream.audit.replay.findings import Findings
from lpath_stream.audit.replay.incident_check import IncidentCheck, IncidentKey, LoggedIncidents
from lpath_stream.audit.replay.merging import Merging
from lpath_stream.audit.replay.ordering import Ordering
from lpath_stream.audit.replay.proof import check_link
from lpath_stream.audit.replay.records import batch_of, erased_records, numbers, slim_records
from lpath_stream.audit.replay.seal_check import SealCheck
from lpath_stream.audit.replay.verdict_check import check_verdicts
from lpath_stream.errors import LPathError, UsageError
from lpath_stream.log.archive.notes import Ledger
from lpath_stream.log.columns import arrivals_of, grouped, integers, require_columns, statistics_of
from lpath_stream.log.messages import MERGED, StreamId
from lpath_stream.log.proofs import ProvenLink
from lpath_stream.log.reader.protocol import Damage, Erased, Extract, Log, LogEntry, Misfiled, NoCheckpoint, Part
from lpath_stream.log.reader.selection import Selection
from lpath_stream.log.schema import FEATURES, INCIDENTS, ORDER, DataSet
from lpath_stream.log.signing import PublicKey
from lpath_stream.model.bundle import Bundle
from lpath_stream.scoring.calibration import images_needed
from lpath_stream.stream.batch import ControlEvent
from lpath_stream.stream.detectors.protocol import Detector
from lpath_stream.stream.step import Stream

MERGED_WITHIN_MS = 60_000  # of the newest row, a row may not have reached the merging worker yet
# It is called with every incident and each selected record. Feature rows come by model, with a mask of the alerts.
Listener: TypeAlias = Callable[[Part, NDArray[np.bool_] | None], None]
Follower: TypeAlias = Callable[[StreamId, pa.Table], None]  # is called with each stream's slim records, in order


def detectors_of(bundles: Iterable[Bundle]) -> dict[str, Detector]:
    return {bundle.model_id: bundle.detector for bundle in bundles}


def verify(
    detectors: dict[str, Detector],
    log: Log,
    false_alarm_rate: float | None = None,
    selection: Selection | None = None,
    listener: Listener = lambda part, alerts: None,
    keys: Sequence[PublicKey] = (),
    follower: Follower = lambda stream, records: None,
) -> Findings:
    """Replays a log.

    `false_alarm_rate` only recounts the alerts. Records that are not selected are still read, since the chain and the
    incidents depend on them.
    """
    if false_alarm_rate is not None:
        images_needed(false_alarm_rate)
    found, selection = Findings(false_alarm_rate=false_alarm_rate, has_keys=bool(keys)), selection or Selection()
    with (
        closing(Ordering()) as ordering,
        closing(Ordering()) as sealed,
        closing(Merging()) as merging,
        _reporting_bad_values(),
    ):
        absences = Absences(keys, selection, found)
        seals = SealCheck(list(keys), selection, absences, sealed, found)
        run = _Run(detectors, selection, listener, ordering, merging, seals, absences, found)
        for part in log:
            if isinstance(part, ProvenLink):
                found.is_proof = found.is_extract = True
                check_link(part, keys, selection.mask(part.rows).tolist(), found)
            else:
                run.take(part)
        if found.is_proof:
            found.unproven_verdicts = 0 if found.signed == found.rows + found.dead_letters else found.unproven_verdicts
        else:
            seals.finish()
        run.follow_streams(follower)
    is_all_gone = (found.erased or found.expired) and selection == Selection()
    if not (found.rows or found.dead_letters or found.damaged or found.gaps or found.tampered or is_all_gone):
        gone = (
            f" {found.erased + found.expired:,} records were erased or have expired."
            if found.erased or found.expired
            else ""
        )
        raise LPathError(
            f"No record was found, so nothing was verified. Check the log's path or topic, and any filter.{gone}"
        )
    return found


@contextmanager
def _reporting_bad_values() -> Iterator[None]:
    try:
        yield
    except (pa.ArrowInvalid, pa.ArrowNotImplementedError, pa.ArrowTypeError) as error:
        raise LPathError(
            f"The log is not verified: a column holds values that no worker writes ({error}). "
            "Use the files as they were archived."
        ) from error


class _Run:
    """Checks rows as they are read, and then follows each partition in order in a second pass."""

    def __init__(
        self,
        detectors: dict[str, Detector],
        selection: Selection,
        listener: Listener,
        ordering: Ordering,
        merging: Merging,
        seals: SealCheck,
        absences: Absences,
        found: Findings,
    ) -> None:
        self._detectors, self._selection, self._listener = detectors, selection, listener
        self._ordering, self._merging, self._seals, self._found = ordering, merging, seals, found
        self._incidents: dict[StreamId, LoggedIncidents] = defaultdict(LoggedIncidents)
        self._feature_offsets: dict[StreamId, range] = {}
        self._first_seen: dict[StreamId, int] = {}  # by the worker's clock
        self._last_seen, self._has_order = 0, False
        self._ended: dict[str, Stream] = {}  # those of topics that were created again, by their `end`
        self._absences, self._first_ordered = absences, math.inf

    def take(self, part: LogEntry) -> None:
        if isinstance(part, Part):
            self._take_part(part)
        elif isinstance(part, Erased):
            self._take_tombstones(*part)
        elif isinstance(part, Ledger):
            self._absences.take(part)
        elif isinstance(part, Extract):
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
                self._absences.prune(part.reach)

    def _take_tombstones(self, data_set: DataSet, rows: pa.Table) -> None:
        is_selected = np.zeros(len(rows), bool)
        self._seals.take(data_set, rows, is_selected, are_erased=True)
        if data_set != INCIDENTS:
            self._keep(rows, erased_records(rows), is_selected, are_images=data_set == FEATURES)

    def _take_part(self, part: Part) -> None:
        if part.data_set == FEATURES:
            for (model_id,), rows in grouped(part.rows, ["model_id"]):
                self._take_rows(model_id or "", rows)
        elif part.data_set == ORDER:
            # They are not counted as records, so only one without a seal must be selected, in order to be reported.
            has_seals = "seal" in part.rows.column_names
            lacks_seal = np.asarray(part.rows["seal"].is_null()) if has_seals else np.ones(len(part.rows), bool)
            self._seals.take(ORDER, part.rows, lacks_seal)
            self._merging.take_order(part.rows)
            self._has_order = True
            self._first_ordered = min(self._first_ordered, int(arrivals_of(part.rows).min(initial=2**62)))
        else:
            is_selected = self._selection.mask(part.rows)
            chosen = part.rows.filter(is_selected)
            self._seals.take(part.data_set, part.rows, is_selected)
            self._listener(part if part.data_set == INCIDENTS else Part(part.data_set, chosen), None)
            if part.data_set == INCIDENTS:
                self._found.incidents += len(chosen)
                # An incident may lack the fields of the record that set it off.
                self._take_incidents(part.rows, replace(self._selection, where=()).mask(part.rows))
            else:
                self._found.dead_letters += len(chosen)
                self._keep(part.rows, slim_records(part.rows, None, ()), is_selected, are_images=False)

    def follow_streams(self, follower: Follower) -> None:
        """A topic that was created again goes on from the earlier one's state, so the earlier comes first."""
        for stream in sorted(self._ordering.streams, key=self._age):
            self._check_incidents(stream, self._partition_records(stream), follower)
        for stream in sorted(self._merging.streams, key=self._age):
            self._check_incidents(stream, self._merging.read(stream), follower)
        self._found.unchecked_incidents += sum(logged.keys.total() for logged in self._incidents.values())

    def _age(self, stream: StreamId) -> tuple[str, int, int]:
        return stream.topic, stream.partition, self._first_seen[stream]

    def _partition_records(self, stream: StreamId) -> Iterator[tuple[pa.Table, NDArray[np.bool_]]]:
        span, follows_erased = self._feature_offsets.get(stream, range(-1, -1)), False
        chain = ChainCheck(stream, span, self._absences, self._selection, self._found)
        for records in self._ordering.read(stream):
            distinct, is_linked = chain.follow(records)
            if self._found.is_extract:
                continue
            is_erased = numbers(distinct, "is_erased") > 0
            is_linked, follows_erased = is_linked & ~np.append(follows_erased, is_erased[:-1]), bool(is_erased[-1])
            if is_erased.any():
                distinct, is_linked = distinct.filter(~is_erased).combine_chunks(), is_linked[~is_erased]
            if not len(distinct):
                continue
            is_listed = self._merging.take_records(stream, distinct)
            is_merged = np.asarray(pc.match_substring(distinct["context"].cast(pa.string()), " merged="))
            offsets, read_at = integers(distinct, "offset"), integers(distinct, "observed_at")
            is_listed |= self._absences.may_be_lost(stream, offsets, offsets)
            if self._absences.pruned_up_to(stream._replace(partition=MERGED)) >= 0:  # its first messages have expired
                is_listed |= read_at < self._first_ordered
            unordered = read_at[is_merged & ~is_listed & distinct["is_selected"].to_numpy()]
            self._found.unordered += len(unordered)
            self._found.lacks_order |= bool(len(unordered)) and not self._may_be_on_its_way(int(unordered.min()))
            yield distinct, is_linked

    def _may_be_on_its_way(self, observed_at: int) -> bool:
        return self._has_order and self._last_seen - observed_at < MERGED_WITHIN_MS

    def _check_incidents(
        self, stream: StreamId, parts: Iterator[tuple[pa.Table, NDArray[np.bool_]]], follower: Follower
    ) -> None:
        logged = self._incidents.pop(stream, LoggedIncidents())
        signed_from = self._seals.signed_from.get(stream, math.inf)
        check = IncidentCheck(stream, logged, self._detectors, self._found, self._ended, self._absences, signed_from)
        for records, is_linked in parts:
            check.follow(records, is_linked)
            follower(stream, records)
        ended = check.finish()
        self._ended = {ended.end: ended} if ended else {}

    def _take_incidents(self, rows: pa.Table, is_selected: NDArray[np.bool_]) -> None:
        names = set(rows.column_names)
        texts = {"topic", "topic_id", "incident_id", "state", "kind", "source", "trigger", "cause"} & names
        columns = {name: rows[name].cast(pa.string()) for name in texts}
        numbers = {"partition", "offset", "timestamp", "position", "observed_at"} & names
        columns |= {name: integers(rows, name) for name in numbers}
        columns |= {name: rows[name].cast(pa.float64()) for name in {"share"} & names}
        if "seal" in names:
            columns["is_sealed"] = rows["seal"].is_valid()
        for row, is_chosen in zip(pa.table(columns).to_pylist(), is_selected, strict=True):
            if row.get("position", -1) >= 0:
                row |= {"partition": MERGED, "offset": row["position"]}
            logged = self._incidents[StreamId(*map(row.get, StreamId._fields))]
            key, trigger = IncidentKey(*map(row.get, IncidentKey._fields)), row.get("trigger")
            if is_event := trigger in ("idle", "accept", "erase", "forget"):
                clock = row["observed_at"] if row.get("observed_at", -1) >= 0 else row["timestamp"]
                logged.events.add(ControlEvent(row["offset"] + 1, clock, trigger, row["source"]))
            if is_chosen or is_event:
                logged.keys[key] += 1
            if row.get("is_sealed"):
                logged.sealed.add(key)
            if row.get("cause"):
                logged.claims[key] = (row["cause"], row.get("share"))

    def _take_rows(self, model_id: str, rows: pa.Table) -> None:
        found, detector, is_selected = self._found, self._detectors.get(model_id), self._selection.mask(rows)
        statistics = detector.scorer.statistics if detector else []
        further = (*detector.score_columns, *detector.history_columns, *detector.input_columns) if detector else ()
        require_columns(rows, further)
        records = slim_records(rows, statistics_of(rows, statistics), further)
        self._keep(rows, records, is_selected, are_images=True)
        self._seals.take(FEATURES, rows, is_selected)
        if not is_selected.all():
            rows, records = rows.filter(is_selected), records.filter(is_selected)
        if not len(rows):
            return
        found.rows += len(rows)
        found.logged_alerts += pc.sum(rows["is_ood"], min_count=0).as_py()
        (found.models if detector else found.unknown_models)[model_id] += len(rows)
        alerts = None
        if detector:
            alerts = check_verdicts(detector, rows, batch_of(records, detector.scorer), found)
            if detector.is_adaptive:
                found.unchecked_verdicts += len(rows)  # until they are followed in order
                found.unproven_verdicts += len(rows)
        self._listener(Part(FEATURES, rows), alerts)

    def _keep(self, rows: pa.Table, records: pa.Table, is_selected: NDArray[np.bool_], are_images: bool) -> None:
        """Files the slim `records` of `rows` by partition, for the second pass."""
        records = records.append_column("is_selected", pa.array(is_selected))
        for name in StreamId._fields:
            records = records.append_column(name, rows[name])
        for values, part in grouped(records, StreamId._fields):
            stream, offsets = StreamId(*values), integers(part, "offset")
            self._ordering.add(stream, part.drop_columns(list(StreamId._fields)))
            times = integers(part, "observed_at")
            seen, self._last_seen = (
                int(times.min(where=times > 0, initial=2**62)),
                max(self._last_seen, int(times.max())),
            )
            for each in (stream, stream._replace(partition=MERGED)):
                self._first_seen[each] = min(seen, self._first_seen.get(each, seen))
            if are_images:
                span = self._feature_offsets.get(stream, range(offsets[0], offsets[0]))
                self._feature_offsets[stream] = range(min(span.start, offsets.min()), max(span.stop, offsets.max() + 1))

"""One partition's records to its incidents. The same records give the same incidents, in batches of any size."""

import hashlib
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Literal, NamedTuple

from lpath_stream.scoring.reasons import Reason
from lpath_stream.scoring.scorer import Scorer
from lpath_stream.stream import causes
from lpath_stream.stream.events import Events
from lpath_stream.stream.rules import IncidentRules
from lpath_stream.stream.source_table import SHARED_FORGOTTEN_AFTER, SILENCE_CHECK_EVERY, SourceTable
from lpath_stream.stream.source_tests import KINDS, Kind, Records, SourceChange, SourceGroup, SourceTests


class Interruption(NamedTuple):
    """What happens between two records of a partition. Its incident messages record it, so that it replays."""

    before_offset: int
    observed_at: int  # the worker's clock, in ms
    trigger: Literal["idle", "accept"]  # no record waits; or an operator has accepted a camera's look
    source: str | None = None
    request: tuple[int, int] | None = None  # orders a camera's requests, so that each is taken once


class IncidentChange(NamedTuple):
    """An incident's opening, or its closing."""

    at: int  # the index of the record that set it off
    incident_id: str
    state: Literal["open", "closed"]
    kind: Kind
    source: str | None
    reasons: tuple[Reason, ...]
    interruption: Interruption | None = None  # where it was that, and no record


def incident_id_of(*parts: object) -> str:
    return hashlib.sha256("/".join(map(str, parts)).encode()).hexdigest()[:16]


@dataclass
class PartitionIncidents:
    """The tests of all the sources in one partition, and the incidents that are open."""

    stream: str  # names the partition, so that incident ids differ between partitions
    since: int  # the offset at which these tests began
    shared: SourceTests = field(default_factory=lambda: SourceTests(None))  # for records without a tracked source
    table: SourceTable = field(default_factory=SourceTable)
    open: dict[tuple[Kind, str | None], IncidentChange] = field(default_factory=dict)
    untracked: int = 0  # records for whose source there was no room, since this was last set to 0
    _events: dict[tuple[str, str | None], Events] = field(default_factory=dict)  # a cache, by model and source

    def observe(self, records: Records, scorer: Scorer, model_id: str, rules: IncidentRules) -> list[IncidentChange]:
        changes: list[tuple[str | None, SourceChange]] = []
        by_calibration: dict[str | None, dict[SourceTests, list[int]]] = defaultdict(dict)
        for tests, indices in self._split_by_source(records, rules, changes).items():
            by_calibration[tests.source if tests.source in scorer.by_source else None][tests] = indices
        for calibrated_for, sources in by_calibration.items():
            events = self._events_of(scorer, model_id, calibrated_for)
            changes += SourceGroup(records, scorer, events, rules).observe(sources, model_id)
        changes.sort(key=lambda entry: (entry[1].at, entry[1].kind == "silent", entry[1].kind, entry[0] or ""))
        return [found for source, change in changes for found in self._apply(source, change, records)]

    def _events_of(self, scorer: Scorer, model_id: str, source: str | None) -> Events:
        if (model_id, source) not in self._events:
            norm = (scorer.calibration, scorer.baseline) if source is None else scorer.by_source[source]
            self._events[model_id, source] = Events.of(*norm)
        return self._events[model_id, source]

    def _split_by_source(
        self, records: Records, rules: IncidentRules, changes: list[tuple[str | None, SourceChange]]
    ) -> dict[SourceTests, list[int]]:
        """Each source's tests with the indices of its records. Adds the silences that begin and end to `changes`."""
        table, count = self.table, len(records.offsets)
        if records.sources is None and not table.members:
            table.turn = table.last_shared_turn = table.turn + count
            return {self.shared: list(range(count))}
        indices = defaultdict(list)
        for at, (source, now) in enumerate(
            zip(records.sources or [None] * count, records.timestamps.tolist(), strict=True)
        ):
            table.turn += 1
            member, was_silent = (None, False) if source is None else table.arrive(source, now, rules.max_sources)
            if was_silent:
                changes.append((source, SourceChange(at, "silent", False)))
            if member is None:
                table.last_shared_turn = table.turn
                self.untracked += source is not None
            elif table.turn - table.last_shared_turn == SHARED_FORGOTTEN_AFTER:
                self.shared = SourceTests(None)
                changes.append((None, SourceChange(at, "silent", False, (causes.FORGOTTEN,))))
            indices[member.tests if member else self.shared].append(at)
            if table.turn % SILENCE_CHECK_EVERY == 0:
                changes += table.check_silence(at, now, rules)
        return indices

    def _apply(self, source: str | None, change: SourceChange, records: Records) -> Iterator[IncidentChange]:
        if change.opens:
            incident_id = incident_id_of(self.stream, records.offsets[change.at], change.kind, source)
            self.open[change.kind, source] = IncidentChange(
                change.at, incident_id, "open", change.kind, source, change.reasons
            )
            yield self.open[change.kind, source]
            return
        is_forgotten = change.reasons == (causes.FORGOTTEN,)
        for kind in KINDS if is_forgotten else [change.kind]:
            if opened := self.open.pop((kind, source), None):
                yield opened._replace(
                    at=change.at, state="closed", reasons=change.reasons if is_forgotten else opened.reasons
                )

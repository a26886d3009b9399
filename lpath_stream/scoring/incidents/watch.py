"""One partition's records to its incidents. The same records give the same incidents, in batches of any size."""

import hashlib
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any, Literal, NamedTuple, Self

import numpy as np

from lpath_stream.scoring.incidents import causes
from lpath_stream.scoring.incidents.roster import ROLL_CALL_EVERY, SHARED_FORGOTTEN_AFTER, Member, Roster
from lpath_stream.scoring.incidents.rules import IncidentRules
from lpath_stream.scoring.incidents.track import KINDS, Change, Kind, Records, Track
from lpath_stream.scoring.reasons import Reason
from lpath_stream.scoring.scorer import Scorer


class Incident(NamedTuple):
    """Its opening, or its closing."""

    at: int  # the index of the record that set it off
    incident_id: str
    state: Literal["open", "closed"]
    kind: Kind
    source: str | None
    reasons: tuple[Reason, ...]


@dataclass
class Watch:
    stream: str  # names the partition, so that incident ids differ between partitions
    since: int  # the offset at which these tests began
    shared: Track = field(default_factory=lambda: Track(None))  # for records without a tracked source
    roster: Roster = field(default_factory=Roster)
    open: dict[tuple[Kind, str | None], Incident] = field(default_factory=dict)

    def observe(self, records: Records, scorer: Scorer, model_id: str, rules: IncidentRules) -> list[Incident]:
        changes: list[tuple[str | None, Change]] = []
        for track, own in self._deal(records, rules, changes):
            events = scorer.events(track.source)
            track.use_model(model_id, events, track.source in scorer.by_source)
            changes += ((track.source, change) for change in track.observe(records, own, scorer, events, rules))
        changes.sort(key=lambda entry: (entry[1].at, entry[1].kind == "silent", entry[1].kind, entry[0] or ""))
        return [found for source, change in changes for found in self._apply(source, change, records)]

    def state(self) -> dict[str, Any]:
        """As JSON can hold it."""
        members = self.roster.members.values()
        return {
            "stream": self.stream,
            "since": self.since,
            "shared": self.shared.state(),
            "turns": [self.roster.turn, self.roster.last_shared_turn],
            "members": [
                [m.track.state(), m.last_turn, m.last_ms, m.records, m.usual_gap, m.is_silent] for m in members
            ],
            "open": [[i.incident_id, i.kind, i.source, [vars(r) for r in i.reasons]] for i in self.open.values()],
        }

    @classmethod
    def from_state(cls, state: dict[str, Any]) -> Self:
        members = {track["source"]: Member(Track.from_state(track), *rest) for track, *rest in state["members"]}
        incidents = {
            (kind, source): Incident(0, name, "open", kind, source, tuple(Reason(**reason) for reason in reasons))
            for name, kind, source, reasons in state["open"]
        }
        shared, roster = Track.from_state(state["shared"]), Roster(members, *state["turns"])
        return cls(state["stream"], state["since"], shared, roster, incidents)

    def _deal(
        self, records: Records, rules: IncidentRules, changes: list[tuple[str | None, Change]]
    ) -> list[tuple[Track, Any]]:
        """Each track with the indices of its records. Adds the silences that begin and end to `changes`."""
        roster, count = self.roster, len(records.offsets)
        if records.sources is None and not roster.members:
            roster.turn = roster.last_shared_turn = roster.turn + count
            return [(self.shared, np.arange(count))]
        tracks: dict[int, Track] = {}
        indices = defaultdict(list)
        for at, (source, now) in enumerate(
            zip(records.sources or [None] * count, records.timestamps.tolist(), strict=True)
        ):
            roster.turn += 1
            member = None if source is None else roster.arrive(source, now, rules.max_sources)
            if member and member.is_silent:
                member.is_silent = False
                changes.append((source, Change(at, "silent", False)))
            if member is None:
                roster.last_shared_turn = roster.turn
            elif roster.turn - roster.last_shared_turn == SHARED_FORGOTTEN_AFTER:
                self.shared = Track(None)
                changes.append((None, Change(at, "silent", False, (causes.FORGOTTEN,))))
            track = member.track if member else self.shared
            tracks[id(track)] = track
            indices[id(track)].append(at)
            if roster.turn % ROLL_CALL_EVERY == 0:
                changes += roster.call_roll(at, now, rules)
        return [(track, np.array(indices[key])) for key, track in tracks.items()]

    def _apply(self, source: str | None, change: Change, records: Records) -> Iterator[Incident]:
        if change.opens:
            name = f"{self.stream}/{records.offsets[change.at]}/{change.kind}/{source}"
            incident_id = hashlib.sha256(name.encode()).hexdigest()[:16]
            self.open[change.kind, source] = Incident(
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

"""The lifecycle of an incident: it opens once, keeps its id, and closes once."""

import hashlib
from typing import Literal, NamedTuple

from lpath_stream.scoring.reasons import Reason
from lpath_stream.stream.batch import ControlEvent

KINDS = ("drift", "frozen", "silent", "dead_letters", "moved", "obstructed", "blurred", "colour", "exposure")
STREAM_VIEW = "stream"  # the view of a reason that is about no statistic


class Transition(NamedTuple):
    """A test's word that a source's incident of one kind should open or close."""

    at: int  # the index of the record that set it off
    kind: str
    opens: bool
    reasons: tuple[Reason, ...] = ()  # a closing without any repeats those of its opening


class IncidentChange(NamedTuple):
    """The opening or the closing of an incident, as it is logged."""

    at: int  # the index of the record that set it off, unless an `event` did
    incident_id: str
    state: Literal["open", "closed"]
    kind: str
    source: str | None
    reasons: tuple[Reason, ...]
    event: ControlEvent | None = None


class OpenIncidents(dict[str, IncidentChange]):
    """Holds the openings of one source's open incidents, by kind."""

    def apply(self, transition: Transition, stream: str, offset: int, source: str | None) -> list[IncidentChange]:
        """Returns the change, or nothing for the closing of an incident that is not open."""
        at, kind, opens, reasons = transition
        if opens:
            self[kind] = IncidentChange(at, incident_id(stream, offset, kind, source), "open", kind, source, reasons)
            return [self[kind]]
        if opening := self.pop(kind, None):
            return [opening._replace(at=at, state="closed", reasons=reasons or opening.reasons)]
        return []


def close_all(at: int, reason: Reason) -> list[Transition]:
    return [Transition(at, kind, False, (reason,)) for kind in KINDS]


def incident_id(stream: str, offset: int, kind: str, source: str | None) -> str:
    """Derives the id from the place of the opening, so that replay finds the same one."""
    return hashlib.sha256(f"{stream}/{offset}/{kind}/{source}".encode()).hexdigest()[:16]

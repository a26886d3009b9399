"""The lifecycle of an incident: it opens once, keeps its id, and closes once."""

import hashlib
from typing import Literal, NamedTuple, TypeAlias

from lpath_stream.scoring.reasons import Reason
from lpath_stream.stream.batch import ControlEvent

KINDS = (
    *("drift", "frozen", "silent", "dead_letters", "unwatched", "mixed_bundles", "confidence"),
    *("moved", "obstructed", "blurred", "colour", "exposure"),
)
STREAM_VIEW = "stream"  # the view of a reason that is about no statistic

Place: TypeAlias = tuple[int, ...]  # an input record's partition and offset


class Extent(NamedTuple):
    """Estimates how far a change reaches, as of the opening of its incident."""

    share: float | None  # of the source's images, where the test can tell
    share_range: tuple[float, ...]
    since: int  # the time of the first image that is affected, in ms
    first: Place
    examples: tuple[Place, ...]
    images: int = 0  # that the source has sent since the first


class Transition(NamedTuple):
    """A test's word that a source's incident of one kind, and perhaps of one cause, should open or close."""

    at: int  # the index of the record that set it off
    kind: str
    opens: bool
    reasons: tuple[Reason, ...] = ()  # a closing without any repeats those of its opening
    cause: str | None = None  # a closing without one closes every incident of its kind
    extent: Extent | None = None


class IncidentChange(NamedTuple):
    """The opening or the closing of an incident, as it is logged."""

    at: int  # the index of the record that set it off, unless an `event` did
    incident_id: str
    state: Literal["open", "closed"]
    kind: str
    source: str | None
    reasons: tuple[Reason, ...]
    event: ControlEvent | None = None
    cause: str | None = None
    extent: Extent | None = None


class OpenIncidents(list[IncidentChange]):
    """Holds the openings of one source's open incidents."""

    def has(self, kind: str) -> bool:
        return any(opening.kind == kind for opening in self)

    def causes(self) -> list[str]:
        return [opening.cause for opening in self if opening.cause]

    def apply(self, transition: Transition, stream: str, offset: int, source: str | None) -> list[IncidentChange]:
        """Returns the changes, of which there are none for the closing of an incident that is not open."""
        at, kind, opens, reasons, cause, extent = transition
        if opens:
            name = incident_id(stream, offset, kind, source)
            self.append(IncidentChange(at, name, "open", kind, source, reasons, None, cause, extent))
            return self[-1:]
        closed = [opening for opening in self if opening.kind == kind and cause in (None, opening.cause)]
        self[:] = [opening for opening in self if opening not in closed]
        return [opening._replace(at=at, state="closed", reasons=reasons or opening.reasons) for opening in closed]


def close_all(at: int, reason: Reason) -> list[Transition]:
    return [Transition(at, kind, False, (reason,)) for kind in KINDS]


def incident_id(stream: str, offset: int, kind: str, source: str | None) -> str:
    """Derives the id from the place of the opening, so that replay finds the same one."""
    return hashlib.sha256(f"{stream}/{offset}/{kind}/{source}".encode()).hexdigest()[:16]

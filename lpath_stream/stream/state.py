"""A stream's state as the entries of a keyed changelog: a head, and a few numbered parts for each source.

Part 0 holds what the registry knows of the source, and then part 0 of the detector's state.
"""

import json
import zlib
from collections import OrderedDict
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple, Self, TypeAlias

import zstandard

from lpath_stream.common.stored import from_stored, stored_as, to_stored
from lpath_stream.errors import NewerReleaseError
from lpath_stream.scoring.reasons import Reason
from lpath_stream.stream.detectors.camera.detector import CameraDetector, CameraState
from lpath_stream.stream.detectors.drift.detector import DriftDetector
from lpath_stream.stream.detectors.drift.memory import DriftState
from lpath_stream.stream.fields.state import HEAD, PARTS, FieldState
from lpath_stream.stream.incidents import Extent, IncidentChange, OpenIncidents
from lpath_stream.stream.silence import Arrivals, StreamClock
from lpath_stream.stream.sources import DetectorState, Source, SourceRegistry
from lpath_stream.stream.step import PASSES_ON, Step, Stream

FORMAT_VERSION = 4  # `migrations` reads the earlier ones
STATE_TYPES: dict[str, Callable[[Mapping[int, bytes]], DetectorState]] = {
    DriftDetector.name: DriftState.from_parts,
    CameraDetector.name: CameraState.from_parts,
}
DAMAGE = (zlib.error, zstandard.ZstdError, OSError, ValueError, KeyError, TypeError)  # what damaged state raises


class Key(NamedTuple):
    source: str | None
    part: int


Parts: TypeAlias = dict[str | None, dict[int, bytes]]  # the latest value of each key, by source and number


@stored_as("stream detector since next_offset clock sources write last_place predecessor erased_until")
@dataclass(frozen=True)
class Head:
    """The last entry of each write. The committed offset points to it."""

    stream: str
    detector: str
    since: int
    next_offset: int
    clock: dict[str, int]
    sources: int
    write: str  # tells this write from any other
    last_place: list[int]
    predecessor: str | None
    erased_until: int

    @classmethod
    def of(cls, stream: Stream, write: str) -> Self:
        clock, sources = to_stored(stream.sources.clock), len(stream.sources.by_name)
        span = (stream.since, stream.next_offset)
        return cls(
            stream.name,
            stream.detector_name,
            *span,
            clock,
            sources,
            write,
            [*stream.last_place],
            stream.predecessor,
            stream.erased_until,
        )

    def encode(self) -> bytes:
        return zlib.compress(_to_json({"format_version": FORMAT_VERSION, "head": to_stored(self)}), 1)

    @classmethod
    def decode(cls, content: bytes) -> Self | None:
        """Returns None for anything but a head of this format."""
        try:
            stored = json.loads(zlib.decompress(content))
            if stored["format_version"] > FORMAT_VERSION:
                raise NewerReleaseError(f"the format {stored['format_version']}", "The state of this group")
            return from_stored(cls, stored["head"])
        except DAMAGE:
            return None


def changed_entries(step: Step) -> dict[Key, bytes | None]:
    """Returns what a step has changed. None deletes a key."""
    entries: dict[Key, bytes | None] = {}
    for source in step.forgotten:
        numbers = [*range(source.state.most_parts if source.state else 1), *(PARTS if source.fields else ())]
        entries |= dict.fromkeys(Key(source.name, number) for number in numbers)
    for source in step.changed.values():
        entries |= _entries(
            source, {number: part for each in source.states for number, part in each.changed_parts().items()}
        )
    return entries


def all_entries(stream: Stream) -> Iterator[tuple[Key, bytes]]:
    for source in stream.sources.by_name.values():
        yield from _entries(
            source, {number: part for each in source.states for number, part in each.all_parts().items()}
        ).items()


def restore(head: Head, parts: Parts) -> Stream:
    """Empties `parts` as it goes, since they are as large as the state. Raises one of `DAMAGE` if they are damaged."""
    if head.detector not in (*STATE_TYPES, PASSES_ON):
        raise NewerReleaseError(f"the detector {head.detector!r}", "The state of this group")
    sources: list[Source] = []
    while parts and len(sources) < head.sources:  # any that were written before these are of an earlier state
        name, of_source = parts.popitem()
        if 0 in of_source:
            sources.append(_source(name, of_source, head.detector))
    if len(sources) != head.sources:
        raise ValueError("some sources are missing")
    registry = registry_of(from_stored(StreamClock, head.clock), sources)
    rest = ((*head.last_place,), head.predecessor, head.erased_until)
    return Stream(head.stream, head.detector, head.since, head.next_offset, registry, *rest)


def registry_of(clock: StreamClock, sources: list[Source]) -> SourceRegistry:
    in_order = sorted(sources, key=lambda source: source.arrivals.turn)
    return SourceRegistry(clock, OrderedDict((source.name, source) for source in in_order))


def reopen(source: Source, stored: list[Any]) -> None:
    """Gives a source its stored incidents, each of which has its id, kind, reasons, cause and extent."""
    source.incidents = OpenIncidents()
    for name, kind, reasons, cause, extent in stored:
        restored = tuple(from_stored(Reason, reason) for reason in reasons)
        extent = extent and Extent(*_tuples(extent))
        source.incidents.append(IncidentChange(0, name, "open", kind, source.name, restored, None, cause, extent))
    source.is_silent, source.is_unwatched = source.incidents.has("silent"), source.incidents.has("unwatched")


def _tuples(value: Any) -> Any:
    return tuple(map(_tuples, value)) if isinstance(value, list) else value


def _entries(source: Source, parts: dict[int, bytes]) -> dict[Key, bytes]:
    about = {
        "is_expected": source.is_expected,
        "last_request": source.last_request,
        "arrivals": to_stored(source.arrivals),
        "dead_letter_sum": source.dead_letter_sum,
        **({"has_fields": True} if source.fields else {}),
        "incidents": [
            [each.incident_id, each.kind, [to_stored(reason) for reason in each.reasons], each.cause, each.extent]
            for each in source.incidents
        ],
    }
    first = zstandard.compress(_to_json(about) + b"\n" + parts.get(0, b""), 1)
    return {Key(source.name, number): part for number, part in (parts | {0: first}).items()}


def _source(name: str | None, parts: dict[int, bytes], detector: str) -> Source:
    text, _, parts[0] = zstandard.decompress(parts[0]).partition(b"\n")
    about = json.loads(text)
    source = Source(
        name,
        about["is_expected"],
        tuple(about["last_request"]),
        from_stored(Arrivals, about["arrivals"]),
        dead_letter_sum=about["dead_letter_sum"],
        state=STATE_TYPES[detector]({n: part for n, part in parts.items() if n < HEAD}) if parts[0] else None,
        fields=FieldState.from_parts(parts) if about.get("has_fields") else None,
    )
    reopen(source, about["incidents"])
    return source


def _to_json(value: object) -> bytes:
    return json.dumps(value, separators=(",", ":")).encode()

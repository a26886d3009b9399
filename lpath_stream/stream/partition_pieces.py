"""A partition's tests as pieces of bytes: those of a snapshot, and then those of each later change."""

import json
from collections import defaultdict
from collections.abc import Iterable, Iterator
from itertools import islice
from typing import Any

import numpy as np

from lpath_stream.common.stored import from_stored, to_stored
from lpath_stream.scoring.reasons import Reason
from lpath_stream.stream.partition import IncidentChange, PartitionIncidents
from lpath_stream.stream.source_memory import fresh_memory
from lpath_stream.stream.source_table import TrackedSource
from lpath_stream.stream.source_tests import SourceTests

WORD = 8  # bytes. Memories are stored byte plane by byte plane, since most planes are all but empty.


def pieces_of(tests: PartitionIncidents, is_snapshot: bool, most_bytes: int) -> Iterator[bytes]:
    """Of all the sources, or of those that have changed since the last call."""
    table, incidents = tests.table, defaultdict(list)
    members, forgotten = (table.members, []) if is_snapshot else (table.changed, table.forgotten)
    table.changed, table.forgotten = {}, []
    for (kind, source), opened in tests.open.items():
        if source is None or source in members:
            incidents[source].append([opened.incident_id, kind, [*map(to_stored, opened.reasons)]])
    entries: list[tuple[list[Any], bytes]] = [([source], b"") for source in forgotten]
    entries.append(_entry(tests.shared, incidents[None], [table.turn, table.last_shared_turn]))
    for source, member in members.items():
        member.is_stored = True
        arrivals = [member.last_turn, member.last_ms, member.records, member.usual_gap, member.is_silent]
        entries.append(_entry(member.tests, incidents.get(source, []), arrivals))
    a_piece, rest = max(1, most_bytes // max(WORD, *(len(memory) for _, memory in entries))), iter(entries)
    while chunk := list(islice(rest, a_piece)):
        yield from _packed(chunk, most_bytes)


def from_pieces(stream: str, since: int, pieces: Iterable[bytes]) -> PartitionIncidents:
    tests, incidents = PartitionIncidents(stream, since), dict[str | None, list[Any]]()
    table = tests.table
    for piece in pieces:
        listing, _, planes = piece.partition(b"\n")
        memories, start = np.frombuffer(planes, np.uint8).reshape(WORD, -1).T.tobytes(), 0
        for source, *entry in json.loads(listing):
            if not entry:
                del table.members[source], incidents[source]
                continue
            model_id, size, incidents[source], numbers = entry
            restored, start = SourceTests(source, model_id, memories[start : start + size]), start + size
            if source is None:
                tests.shared, (table.turn, table.last_shared_turn) = restored, numbers
            else:
                table.members[source] = TrackedSource(restored, *numbers)
    for source, opened in incidents.items():
        for name, kind, reasons in opened:
            _reopen(tests, name, kind, source, reasons)
    return tests


def from_format_1(state: dict[str, Any]) -> PartitionIncidents:
    tests = PartitionIncidents(state["stream"], state["since"], _source_from_format_1(state["shared"]))
    tests.table.turn, tests.table.last_shared_turn = state["turns"]
    for source, *arrivals in state["members"]:
        tests.table.members[source["source"]] = TrackedSource(_source_from_format_1(source), *arrivals)
    for incident in state["open"]:
        _reopen(tests, *incident)
    return tests


def _entry(tests: SourceTests, incidents: list[Any], numbers: list[Any]) -> tuple[list[Any], bytes]:
    return [tests.source, tests.model_id, len(tests.memory), incidents, numbers], tests.memory


def _packed(entries: list[tuple[list[Any], bytes]], most_bytes: int) -> Iterator[bytes]:
    listing, memories = zip(*entries, strict=True)
    planes = np.frombuffer(b"".join(memories), np.uint8).reshape(-1, WORD).T.tobytes()
    piece = json.dumps(listing, separators=(",", ":")).encode() + b"\n" + planes
    if len(piece) > most_bytes and (half := len(entries) // 2):
        yield from _packed(entries[:half], most_bytes)
        yield from _packed(entries[half:], most_bytes)
    else:
        yield piece


def _reopen(tests: PartitionIncidents, name: str, kind: str, source: str | None, reasons: list[Any]) -> None:
    restored = tuple(from_stored(Reason, reason) for reason in reasons)
    tests.open[kind, source] = IncidentChange(0, name, "open", kind, source, restored)


def _source_from_format_1(state: dict[str, Any]) -> SourceTests:
    if not (drift := state["drift"]):  # it has had no record
        return SourceTests(state["source"])
    memory = fresh_memory(len(drift["pace"][0]), bool(drift["look"]))
    memory["dead_letter_sum"], memory["dead_letters_open"] = state["dead_letters"]
    memory["is_frozen"], memory["streak"] = state["is_frozen"], state["streak"]
    memory["sums"], memory["drift_open"] = drift["cusum"]
    memory["moves"], memory["chances"], memory["seen"], memory["weight"] = drift["pace"]
    if drift["look"]:
        memory["baseline_hits"], memory["baseline_count"], memory["is_learnt"], memory["is_inherited"] = drift["look"]
    if last := state["last_signals"]:
        memory["last_signals"], memory["has_last_signals"] = np.frombuffer(bytes.fromhex(last), "<f8"), True
    return SourceTests(state["source"], state["model_id"], memory.tobytes())

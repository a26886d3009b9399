"""Converts the state that earlier releases stored, as it is loaded. Nothing else knows these formats.

Format 1 is one JSON message with all the drift tests. Format 2 is a head and the pieces of each camera. Format 3 is a
journal of the drift tests: a snapshot, and then the sources that changed.
"""

import json
import struct
import zlib
from collections.abc import Callable, Iterable
from statistics import median_low
from typing import Any, NamedTuple, Protocol

import numpy as np
import pyarrow as pa

from lpath_stream.common.fault_names import OTHER
from lpath_stream.common.stored import from_stored
from lpath_stream.stream.detectors.camera.camera import Camera
from lpath_stream.stream.detectors.camera.detector import CameraDetector, CameraState
from lpath_stream.stream.detectors.drift.detector import DriftDetector
from lpath_stream.stream.detectors.drift.memory import DriftState, fresh_memory, layout, signals_in
from lpath_stream.stream.silence import Arrivals, StreamClock
from lpath_stream.stream.sources import Source
from lpath_stream.stream.state import DAMAGE, Key, Parts, registry_of, reopen
from lpath_stream.stream.step import Stream

JOURNAL_MAGIC, JOURNAL_HEADER = b"LPS", struct.Struct("<3sB8sIqqII")
ABOUT_PIECE = -1  # of a camera in format 2
BUNDLE_SCORES = range(1482, 1738)  # in the bytes of its header
COUNTS_END, NEW_COUNTS = 82, 17  # likewise
WORD = 8  # bytes; a journal stores its memories byte plane by byte plane


class Changelog(Protocol):
    """Reads what was written for a partition, up to and with its committed head."""

    def values(self) -> Iterable[bytes]: ...

    def parts(self) -> Parts: ...


class Migrated(NamedTuple):
    stream: Stream
    obsolete: list[Key]  # the next write must delete these keys, and write part 0 of every source


class JournalHeader(NamedTuple):
    run: bytes  # the same from one snapshot to the next
    number: int
    next_offset: int
    since: int
    stream_crc: int
    piece_bytes: int


def is_head_of(stream: str, content: bytes) -> bool:
    """Whether this is a head that an earlier release wrote for this very stream."""
    if header := _journal_header(content):
        return header.stream_crc == zlib.crc32(stream.encode())
    try:
        stored = json.loads(zlib.decompress(content))
        return bool((stored.get("fleet") or stored["watch"])["stream"] == stream)
    except (*DAMAGE, AttributeError):
        return False


def migrate(stream: str, next_offset: int, head: bytes, changelog: Changelog) -> Migrated:
    """Raises one of `DAMAGE` unless it is the whole state of this stream at this offset."""
    if not is_head_of(stream, head):
        raise ValueError("it is not the state of this stream")
    header = _journal_header(head)
    stored = header._asdict() if header else json.loads(zlib.decompress(head))
    if stored["next_offset"] != next_offset:
        raise ValueError("it is the state at another offset")
    if header:
        return Migrated(_from_journal(stream, header, changelog.values()), [])
    if "fleet" in stored:
        return _from_format_2(stored["fleet"], next_offset, changelog.parts())
    return Migrated(_from_format_1(stored["watch"], next_offset), [])


def _from_format_1(stored: dict[str, Any], next_offset: int) -> Stream:
    turn, last_shared_turn = stored["turns"]
    sources = [_format_1_source(stored["shared"], last_shared_turn, -1)]
    sources += [_format_1_source(tests, last_turn, stamp) for tests, last_turn, stamp, *_ in stored["members"]]
    for source in sources:
        _reopen_drift(
            source, [[name, kind, reasons] for name, kind, of, reasons in stored["open"] if of == source.name]
        )
    return _drift_stream(stored["stream"], stored["since"], next_offset, turn, sources)


def _format_1_source(stored: dict[str, Any], last_turn: int, stamp: int) -> Source:
    source = _drift_source(stored["source"], last_turn, stamp)
    if not (drift := stored["drift"]):  # it has had no record
        return source
    memory = fresh_memory(len(drift["pace"][0]), bool(drift["look"]))
    memory["is_frozen"], memory["streak"] = stored["is_frozen"], stored["streak"]
    memory["sums"], memory["drift_open"] = drift["cusum"]
    memory["moves"], memory["chances"], memory["seen"], memory["weight"] = drift["pace"]
    if drift["look"]:
        memory["baseline_hits"], memory["baseline_count"], memory["is_learnt"], memory["is_inherited"] = drift["look"]
    if last := stored["last_signals"]:
        memory["last_signals"], memory["has_last_signals"] = np.frombuffer(bytes.fromhex(last), "<f8"), True
    (source.dead_letter_sum,), _ = stored["dead_letters"]
    source.state = DriftState(stored["model_id"], memory.tobytes())
    return source


def _from_format_2(head: dict[str, Any], next_offset: int, parts: Parts) -> Migrated:
    sources, obsolete = [], list[Key]()
    while parts:
        name, pieces = parts.popitem()
        about = json.loads(pieces[ABOUT_PIECE]) if ABOUT_PIECE in pieces else None
        if about and about["run"] == head["run"]:
            sources.append(_camera_source(name, about, pieces))
        # An earlier run may have left pieces behind, and its piece 0 would now be taken for a source.
        obsolete += [Key(name, number) for number in (ABOUT_PIECE, 0) if number in pieces]
    if len(sources) != head["cameras"]:
        raise ValueError("some cameras are missing")
    registry = registry_of(from_stored(StreamClock, head["clock"]), sources)
    return Migrated(Stream(head["stream"], CameraDetector.name, head["since"], next_offset, registry), obsolete)


def _camera_source(name: str | None, about: dict[str, Any], pieces: dict[int, bytes]) -> Source:
    kept = {field: value for field, value in about["arrivals"].items() if field not in ("usual_gap", "usual_turns")}
    arrivals = from_stored(Arrivals, kept | {"median_gap": median_low(kept["gaps"] or [0])})
    source = Source(name, True, tuple(about["last_request"]), arrivals)
    (source.dead_letter_sum,), _ = about["dead_letters"]
    source.state = CameraState(_format_2_camera(pieces) if about["has_camera"] else None, about["is_learning"])
    reopen(source, [[*incident, None, None] for incident in about["open"]])
    return source


def _format_2_camera(pieces: dict[int, bytes]) -> Camera:
    """Its header held the bundle's latest scores, and lacked what came later, which starts as zeros."""
    body = pieces[0][:-4]
    if zlib.crc32(body).to_bytes(4, "little") != pieces[0][-4:]:
        raise ValueError("a camera's header is damaged")
    body = body[:COUNTS_END] + bytes(NEW_COUNTS) + body[COUNTS_END : BUNDLE_SCORES.start] + body[BUNDLE_SCORES.stop :]
    body = body.ljust(len(Camera().all_pieces()[0]) - 4, b"\0")
    return Camera.from_pieces(pieces | {0: body + zlib.crc32(body).to_bytes(4, "little")})


def _journal_header(message: bytes) -> JournalHeader | None:
    if not message.startswith(JOURNAL_MAGIC) or len(message) < JOURNAL_HEADER.size:
        return None
    return JournalHeader(*JOURNAL_HEADER.unpack_from(message)[2:])


def _from_journal(stream: str, last: JournalHeader, messages: Iterable[bytes]) -> Stream:
    pieces: dict[int, bytes] = {}
    decompress: Callable[..., bytes] = pa.Codec("zstd").decompress
    for message in messages:
        if (header := _journal_header(message)) and header.run == last.run:
            pieces[header.number] = decompress(message[JOURNAL_HEADER.size :], header.piece_bytes, asbytes=True)
    sources, turn = dict[str | None, Source](), 0
    for number in range(last.number + 1):
        listing, _, planes = pieces[number].partition(b"\n")
        memories, start = np.frombuffer(planes, np.uint8).reshape(WORD, -1).T.tobytes(), 0
        for name, *entry in json.loads(listing):
            if not entry:
                del sources[name]
                continue
            model_id, size, incidents, numbers = entry
            if name is None:
                turn, numbers = numbers[0], [numbers[1], -1]
            sources[name] = source = _drift_source(name, numbers[0], numbers[1])
            _reopen_drift(source, incidents)
            if size:
                source.dead_letter_sum, memory = _from_journal_memory(memories[start : start + size])
                source.state = DriftState(model_id, memory)
            start += size
    return _drift_stream(stream, last.since, last.next_offset, turn, list(sources.values()))


def _from_journal_memory(content: bytes) -> tuple[int, bytes]:
    """The memory began with a flag of the dead letters' test, and had that test's sum after its flags."""
    flags, dead_letter_sum, rest = content[1:7], content[8:16], content[16:]
    memory = flags + bytes(2) + rest
    if len(memory) != layout(signals_in(memory)).itemsize:
        raise ValueError("a memory has the wrong length")
    return int.from_bytes(dead_letter_sum, "little"), memory


def _reopen_drift(source: Source, incidents: list[Any]) -> None:
    """These formats had only the general drift tests, whose cause is `other`."""
    reopen(
        source, [[name, kind, reasons, OTHER if kind == "drift" else None, None] for name, kind, reasons in incidents]
    )


def _drift_source(name: str | None, last_turn: int, stamp: int) -> Source:
    """These formats kept no gaps in time, so the source's pace is learned anew."""
    return Source(name, name is not None, (0, 0), Arrivals(records=int(name is not None), turn=last_turn, stamp=stamp))


def _drift_stream(name: str, since: int, next_offset: int, turn: int, sources: list[Source]) -> Stream:
    used = [source for source in sources if source.state]
    return Stream(name, DriftDetector.name, since, next_offset, registry_of(StreamClock(turn=turn), used))

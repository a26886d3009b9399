"""What an archive says about itself: its gaps, and signed notes. docs/reference/signing.md gives the format."""

import json
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any, Literal, NamedTuple, Self, TypeAlias

from lpath_stream.common.machine import now_ms
from lpath_stream.log.signing import PublicKey, SigningKey

Kind: TypeAlias = Literal["reach", "expiry", "acknowledgement", "erasure"]
Reach: TypeAlias = dict[str, int]  # each stream's highest offset
ERASED = "_erased"  # the folder of what stands in for erased records


class Gap(NamedTuple):
    """Messages that Kafka deleted before they were archived."""

    partition: str  # of the log's own topic, as topic/id/number
    first: int
    last: int
    noticed_at: int  # in ms
    after: Reach  # up to here the archive was whole

    @property
    def name(self) -> str:
        return f"{self.partition}/{self.first}"

    @classmethod
    def parse(cls, stored: Any) -> Self:
        first, last, noticed_at = (int(stored[name]) for name in ("first", "last", "noticed_at"))
        return cls(str(stored["partition"]), first, last, noticed_at, reach_of(stored["after"]))

    def __str__(self) -> str:
        topic, _, number = self.partition.split("/")
        return (
            f"Kafka deleted the offsets {self.first:,} to {self.last:,} of {topic}/{number} before they were archived"
        )


class Note(NamedTuple):
    kind: Kind
    at: int  # in ms
    content: dict[str, Any]
    key_id: str | None = None
    signature: str | None = None

    @classmethod
    def made(cls, kind: Kind, key: SigningKey | None, **content: Any) -> Self:
        note = cls(kind, now_ms(), json.loads(json.dumps(content)), key.id.hex() if key else None)
        return note._replace(signature=key.sign(note._to_sign()).hex()) if key else note

    @classmethod
    def parse(cls, stored: Any) -> Self:
        """Raises as `json` and `int` do, unless it has all that its kind needs."""
        note = cls(stored["kind"], int(stored["at"]), dict(stored["content"]), stored["key_id"], stored["signature"])
        for name, parse in CONTENTS[note.kind].items():
            if parse(note.content[name]) != note.content[name]:
                raise ValueError(f"a note's {name} is of another type")
        bytes.fromhex(note.signature or "")
        return note

    def is_signed_by(self, keys: Iterable[PublicKey]) -> bool:
        signature = bytes.fromhex(self.signature or "")
        return any(key.is_valid_at(self.at) and key.has_signed(self._to_sign(), signature) for key in keys)

    def _to_sign(self) -> bytes:
        return b"lpath-stream note 1\n" + json.dumps(self[:4], sort_keys=True).encode()


@dataclass
class Ledger:
    gaps: list[Gap] = field(default_factory=list)
    notes: list[Note] = field(default_factory=list)

    def of_kind(self, kind: Kind) -> list[Note]:
        return [note for note in self.notes if note.kind == kind]

    def only(self, kind: Literal["reach", "expiry"]) -> Note | None:
        return next(reversed(self.of_kind(kind)), None)

    def replace(self, note: Note) -> None:
        self.notes = [*(other for other in self.notes if other.kind != note.kind), note]

    def open_gaps(self, acknowledgements: Iterable[Note] | None = None) -> list[Gap]:
        notes = self.of_kind("acknowledgement") if acknowledgements is None else acknowledgements
        acknowledged = {name for note in notes for name in note.content["gaps"]}
        return [gap for gap in self.gaps if gap.name not in acknowledged]

    def has_expired(self, day: str | None) -> bool:
        note = self.only("expiry")
        return bool(note and day and is_expired(day, note.content["before"]))


def is_expired(day: str, before: str) -> bool:
    """Records without a timestamp lie in the first day, and their age is unknown."""
    return "1970-01-01" < day < before


def reach_of(stored: Any) -> Reach:
    return {str(name): int(offset) for name, offset in dict(stored).items()}


def furthest(reaches: Iterable[Mapping[str, int]]) -> Reach:
    found: Reach = {}
    for reach in reaches:
        found |= {stream: max(offset, found.get(stream, offset)) for stream, offset in reach.items()}
    return found


CONTENTS: dict[str, dict[str, Any]] = {
    "reach": {
        "since": int,
        "rows": reach_of,
        "reach": lambda stored: {folder: reach_of(one) for folder, one in dict(stored).items()},
        "gaps": lambda stored: [Gap.parse(one)._asdict() for one in stored],
    },
    "expiry": {"before": str, "reach": reach_of, "records": int},
    "acknowledgement": {
        "gaps": lambda stored: [*map(str, stored)],
        "reason": str,
        "after": reach_of,
        "until": reach_of,
    },
    "erasure": {"records": int, "files": lambda stored: {path: str(one) for path, one in dict(stored).items()}},
}

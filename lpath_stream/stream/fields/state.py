"""What a source remembers of its records' fields."""

import json
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Self

from lpath_stream.common.stored import from_stored, to_stored
from lpath_stream.stream.fields.confidence import KIND, ConfidenceTest, Progress
from lpath_stream.stream.fields.history import CHUNKS, History

# The numbers of its stored parts, which lie beyond any detector's.
HEAD, REFERENCE, FIRST_CHUNK = 1000, 1001, 1002
PARTS = range(HEAD, FIRST_CHUNK + CHUNKS)


@dataclass(slots=True)
class FieldState:
    history: History = field(default_factory=History)
    confidence: ConfidenceTest = field(default_factory=ConfidenceTest)

    @classmethod
    def from_parts(cls, parts: Mapping[int, bytes]) -> Self:
        count, progress = json.loads(parts[HEAD])
        history = History.from_chunks({number - FIRST_CHUNK: part for number, part in parts.items()}, count)
        test = ConfidenceTest(from_stored(Progress, progress))
        test.reference += parts[REFERENCE] if test.progress.taught else b""
        return cls(history, test)

    def all_parts(self) -> dict[int, bytes]:
        return self._parts(set(self.history.chunks), with_reference=True)

    def changed_parts(self) -> dict[int, bytes]:
        parts = self._parts(self.history.changed, self.confidence.has_new_reference)
        self.history.changed, self.confidence.has_new_reference = set(), False
        return parts

    def accept(self) -> list[str]:
        """Learns the usual confidence anew, and returns the kinds of incident that this closes."""
        self.confidence = ConfidenceTest()
        return [KIND]

    def _parts(self, chunks: set[int], with_reference: bool) -> dict[int, bytes]:
        parts = {HEAD: json.dumps([self.history.count, to_stored(self.confidence.progress)]).encode()}
        if with_reference and self.confidence.reference:
            parts[REFERENCE] = bytes(self.confidence.reference)
        return parts | {FIRST_CHUNK + number: self.history.chunks[number] for number in sorted(chunks)}

"""Keeps the fields of a source's latest images, so that an incident can say what came with it."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple, Self

import numpy as np
import zstandard
from numpy.typing import NDArray

from lpath_stream.common.field_names import REQUEST_ID, Fields, FieldValue

CHUNK, CHUNKS = 64, 17  # a batch writes only the chunks that it has touched
MOST_CHARACTERS = 64


class Recent(NamedTuple):
    """Holds the latest images, oldest first."""

    signs: NDArray[np.int64]  # as `signs.packed` gives them
    fields: dict[str, list[FieldValue]]


@dataclass(slots=True)
class History:
    count: int = 0  # of all the images that were ever added
    chunks: dict[int, bytes] = field(default_factory=dict)  # a ring, in which the newest may be partly filled
    changed: set[int] = field(default_factory=set)

    @classmethod
    def from_chunks(cls, chunks: Mapping[int, bytes], count: int) -> Self:
        return cls(count, {number: chunks[number] for number in range(min(CHUNKS, -(-count // CHUNK)))})

    def add(self, signs: Sequence[int], fields: Sequence[Fields]) -> None:
        start = 0
        while start < len(fields):
            number, filled = self.count // CHUNK % CHUNKS, self.count % CHUNK
            part = slice(start, start + CHUNK - filled)
            earlier = [_decode(self.chunks[number])] if filled else []
            chunk = _joined([*earlier, (list(signs[part]), _columns(fields[part]))])
            self.chunks[number] = zstandard.compress(json.dumps(chunk).encode(), 1)
            self.changed.add(number)
            self.count += len(fields[part])
            start = part.stop

    def recent(self) -> Recent:
        end = -(-self.count // CHUNK)
        signs, fields = _joined([_decode(self.chunks[number % CHUNKS]) for number in range(max(0, end - CHUNKS), end)])
        return Recent(np.array(signs, np.int64), fields)


def _columns(records: Sequence[Fields]) -> dict[str, list[FieldValue]]:
    columns = {name: [record.get(name) for record in records] for name in set().union(*records) - {REQUEST_ID}}
    return {
        name: [value[:MOST_CHARACTERS] if type(value) is str else value for value in values]
        for name, values in columns.items()
    }


def _decode(chunk: bytes) -> Any:
    return json.loads(zstandard.decompress(chunk))


def _joined(chunks: list[Any]) -> tuple[list[int], dict[str, list[FieldValue]]]:
    """A field that a chunk lacks, as after a restart with other settings, is null there."""
    names = sorted({name for _, columns in chunks for name in columns})
    return [sign for signs, _ in chunks for sign in signs], {
        name: [value for signs, columns in chunks for value in columns.get(name) or [None] * len(signs)]
        for name in names
    }

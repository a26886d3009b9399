"""What the drift tests remember of a source. It is kept in NumPy records, so that sources are tested side by side."""

import json
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cache
from typing import Any, ClassVar, Self, TypeAlias

import numpy as np
from numpy.typing import NDArray

from lpath_stream.scoring.baseline import SIDE_SHARES
from lpath_stream.stream.cusum import FULL_WEIGHT, Evidence
from lpath_stream.stream.detectors.drift.clusters import CHUNKS, OddImages
from lpath_stream.stream.detectors.drift.events import P_VALUE_TESTS
from lpath_stream.stream.detectors.drift.runs import RUN

Memories: TypeAlias = NDArray[Any]  # of `layout`, a record for each source

OUTLAST_THE_MODEL = ["is_frozen", "streak", "drift_open"]
FINGERPRINTS = 32
OWN_BASELINE = ["baseline_hits", "baseline_count", "is_learnt"]


@dataclass(slots=True)
class DriftState:
    model_id: str
    memory: bytes  # in the `layout` for that model's signals
    named: bytes = b""  # in its `named_layout`, from the first image on
    odd_images: OddImages | None = None  # each of their chunks is a part of its own
    evidence: Evidence | None = None  # a cache, for `SourceBaselines`
    is_learning: ClassVar[None] = None

    @classmethod
    def from_parts(cls, parts: Mapping[int, bytes]) -> Self:
        header, _, records = parts[0].partition(b"\n")
        model_id, size, odd_count = json.loads(header)
        chunks = {number - 1: part for number, part in parts.items()}
        odd_images = OddImages.from_chunks(chunks, odd_count) if odd_count else None
        return cls(model_id, records[:size], records[size:], odd_images)

    @property
    def most_parts(self) -> int:
        return 1 + CHUNKS if self.odd_images else 1

    def all_parts(self) -> dict[int, bytes]:
        return self._parts(since=0)

    def changed_parts(self) -> dict[int, bytes]:
        if not self.odd_images:
            return self._parts(since=0)
        since, self.odd_images.stored_count = self.odd_images.stored_count, self.odd_images.count
        return self._parts(since)

    def accept(self) -> list[str]:
        """What is normal comes from the bundle, so there is nothing to accept."""
        return []

    def _parts(self, since: int) -> dict[int, bytes]:
        odd = self.odd_images
        header = json.dumps([self.model_id, len(self.memory), odd.count if odd else 0]).encode()
        chunks = odd.chunks(since) if odd else {}
        return {0: header + b"\n" + self.memory + self.named} | {1 + number: part for number, part in chunks.items()}


@cache
def named_layout(tests: int, causes: int) -> np.dtype[Any]:
    """Returns the type of what is kept for so many named tests, and for the runs of all tests."""
    runs = len(P_VALUE_TESTS) + 1 + tests
    fields: list[tuple[Any, ...]] = [
        ("sums", "<i8", (tests,)),
        ("is_absorbed", "?", (causes,)),  # the cause is present, as part of an incident that has another
        ("since_opening", "<i8"),  # images
        ("onset", "<i8"),  # of the latest incident, in ms
        ("heights", "<i8", (runs,)),  # of each run's sum, at the latest image
        ("runs", RUN, (runs,)),
        ("fingerprints", "<f8", (FINGERPRINTS,)),  # of the latest images that had a strong sign
    ]
    return np.dtype(fields)


@cache
def layout(signals: int) -> np.dtype[Any]:
    """Returns the type of what is kept for the general tests, which is also its stored format."""
    events = 2 * len(SIDE_SHARES) * signals
    fields: list[tuple[Any, ...]] = [
        ("is_frozen", "?"),
        ("drift_open", "?"),
        ("has_last_signals", "?"),
        ("has_baseline", "?"),  # one source among many is rarely like their mixture, so it learns its own
        ("is_learnt", "?"),
        ("is_inherited", "?"),  # from another model, until the open incident closes
        ("padding", "?", (2,)),
        ("streak", "<i8"),  # of repeated images; or, while frozen, of new ones
        ("seen", "<i8"),
        ("weight", "<i8"),  # how much of an independent observation each image is: see `sample_weight`
        ("chances", "<i8"),
        ("baseline_count", "<i8"),
        ("moves", "<i8", (signals,)),  # how often each signal took a whole step, with older blocks halved
        ("baseline_hits", "<i8", (events,)),  # weighted, as their count is
        ("sums", "<i8", (len(P_VALUE_TESTS) + events,)),
        ("last_signals", "<f8", (signals,)),
    ]
    return np.dtype(fields)


def signals_in(memory: bytes) -> int:
    bytes_a_signal = layout(2).itemsize - layout(1).itemsize
    return 1 + (len(memory) - layout(1).itemsize) // bytes_a_signal


def fresh_memory(signals: int, learns_baseline: bool) -> Memories:
    memory = np.zeros(1, layout(signals))
    memory["has_baseline"], memory["weight"] = learns_baseline, FULL_WEIGHT // 4
    return memory


def for_new_model(earlier: bytes, signals: int, learns_baseline: bool) -> bytes:
    """Starts a memory from that of another model, if any. An open incident must prove its recovery anew."""
    memory = fresh_memory(signals, learns_baseline)
    if earlier:
        old = np.frombuffer(earlier, layout(signals_in(earlier)))
        memory[OUTLAST_THE_MODEL] = old[OUTLAST_THE_MODEL]
        if learns_baseline and old["drift_open"][0] and old["has_baseline"][0] and old.dtype == memory.dtype:
            memory[OWN_BASELINE] = old[OWN_BASELINE]  # or the fault would be learned as the baseline
            memory["is_inherited"] = True
    return memory.tobytes()

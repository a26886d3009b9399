"""The tests that follow each source's records."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import chain, pairwise
from typing import Any, NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray

from lpath_stream.errors import ImageError
from lpath_stream.scoring.baseline import signals
from lpath_stream.scoring.reasons import Reason
from lpath_stream.scoring.rows import Floats
from lpath_stream.scoring.scorer import Scorer
from lpath_stream.stream import causes
from lpath_stream.stream.cusum import FULL_WEIGHT, Cusum, Evidence, evidence_of, threshold_for
from lpath_stream.stream.drift import DriftTests, Images
from lpath_stream.stream.events import Events
from lpath_stream.stream.rules import IncidentRules
from lpath_stream.stream.source_memory import Memories, for_new_model, layout

Kind: TypeAlias = str
KINDS = ("drift", "frozen", "silent", "dead_letters", "moved", "obstructed", "blurred", "colour", "exposure")

# A share of 2% is taken as usual, and the test is quickest for 20%.
DEAD_LETTER_EVIDENCE = evidence_of(np.array([0.02]), np.array([0.2])) * FULL_WEIGHT
# Below one pixel's least step in a channel's mean, and above float32's rounding.
SAME_LEVELS = 2e-7
THAWED_AFTER = 3


class Records(NamedTuple):
    """Of one partition, in order. A dead letter has arbitrary values in the last three."""

    offsets: NDArray[np.int64]
    timestamps: NDArray[np.int64]  # in ms; negative for none
    sources: list[str | None] | None  # None where no record has one
    is_scored: NDArray[np.bool_]
    rows: NDArray[np.float32]
    scores: Floats
    p_values: Floats
    errors: Sequence[ImageError | None] = ()  # replay has none


class SourceChange(NamedTuple):
    at: int  # the record's index
    kind: Kind
    opens: bool
    reasons: tuple[Reason, ...] = ()


Indices: TypeAlias = NDArray[np.intp]
Changes: TypeAlias = Iterator[tuple[int, SourceChange]]  # with the source's place in its group


def dead_letter_changes(cusum: Cusum, records: Records, indices: Any, rules: IncidentRules) -> Iterator[SourceChange]:
    is_scored = records.is_scored[indices]
    if cusum.is_open or cusum.sums[0] or not is_scored.all():
        threshold = threshold_for(rules.images_between_false_incidents, 100)  # a hundredth of the allowance
        for index in cusum.changes(DEAD_LETTER_EVIDENCE.T[:, (~is_scored).astype(np.intp)], threshold):
            at = int(indices[index])
            reasons = causes.dead_letters(records.errors[at] if records.errors else None)
            yield SourceChange(at, "dead_letters", cusum.is_open, reasons)


@dataclass(slots=True, eq=False)
class SourceTests:
    """What the tests for drift, frozen frames and dead letters remember of one source."""

    source: str | None
    model_id: str | None = None
    memory: bytes = b""  # in the `layout` for that model's signals
    evidence: Evidence | None = None  # a cache, for `DriftTests`


class SourceGroup:
    """Sources that share a calibration. They are tested at once, since NumPy costs far more by the call."""

    def __init__(self, records: Records, scorer: Scorer, events: Events, rules: IncidentRules) -> None:
        self._records, self._scorer, self._events, self._rules = records, scorer, events, rules

    def observe(self, sources: dict[SourceTests, list[int]], model_id: str) -> list[tuple[str | None, SourceChange]]:
        """Takes each source with the indices of its records."""
        width, members = len(self._events.baseline.steps), list(sources)
        for tests in members:
            if tests.model_id != model_id:
                learns_baseline = tests.source is not None and tests.source not in self._scorer.by_source
                tests.memory = for_new_model(tests.memory, width, learns_baseline)
                tests.model_id, tests.evidence = model_id, None
        content = bytearray().join(tests.memory for tests in members)
        memories = np.frombuffer(content, layout(width))
        indices = np.fromiter(chain.from_iterable(sources.values()), np.intp)
        owners = np.repeat(np.arange(len(members)), [*map(len, sources.values())])
        threshold = threshold_for(self._rules.images_between_false_incidents, self._events.tests)
        drift = DriftTests(self._events, memories, [tests.evidence for tests in members], threshold)
        changes = [*self._dead_letters(memories, indices, owners)]
        if (is_scored := self._records.is_scored[indices]).any():
            changes += self._images(memories, drift, indices[is_scored], owners[is_scored], threshold)
        stored, size = bytes(content), memories.itemsize
        for owner, (tests, evidence) in enumerate(zip(members, drift.evidence, strict=True)):
            tests.memory, tests.evidence = stored[owner * size : (owner + 1) * size], evidence
        return [(members[owner].source, change) for owner, change in changes]

    def _dead_letters(self, memories: Memories, indices: Indices, owners: Indices) -> Changes:
        is_active = memories["dead_letters_open"] | (memories["dead_letter_sum"] > 0)
        is_active[owners[~self._records.is_scored[indices]]] = True
        for owner, span in _spans(owners, is_active):
            memory = memories[owner]
            cusum = Cusum(np.array([memory["dead_letter_sum"]]), bool(memory["dead_letters_open"]))
            yield from ((owner, c) for c in dead_letter_changes(cusum, self._records, indices[span], self._rules))
            memory["dead_letter_sum"], memory["dead_letters_open"] = cusum.sums[0], cusum.is_open

    def _images(
        self, memories: Memories, drift: DriftTests, indices: Indices, owners: Indices, threshold: int
    ) -> Changes:
        records, scorer, scores = self._records, self._scorer, self._records.scores[indices]
        values = signals(records.rows[indices], scorer.statistics)
        steps, is_repeat = self._steps(memories, values, owners)
        yield from self._freezes(memories, indices, owners, is_repeat)
        if scorer.fine_images:  # an image that is like them is no sign of drift
            usual = signals(scorer.baseline.centre[None].astype(np.float32), scorer.statistics)
            values = np.where(np.isclose(scores, scorer.fine_images.score, 1e-12, 0), usual, values)
        images = Images(values, steps, scores, records.p_values[indices])
        if self._rules.frozen_after and is_repeat.any():  # a repeat is no new evidence, and has an incident of its own
            images = Images(*(part.compress(~is_repeat, axis=-1) for part in images))
            indices, owners = indices[~is_repeat], owners[~is_repeat]
        for owner, image in drift.changes(images, np.bincount(owners, minlength=len(memories))):
            at, opens = int(indices[image]), bool(memories["drift_open"][owner])
            reasons = causes.drifted(scorer, records.rows[at], memories["sums"][owner], threshold) if opens else ()
            yield owner, SourceChange(at, "drift", opens, reasons)

    def _steps(self, memories: Memories, values: Floats, owners: Indices) -> tuple[Floats, NDArray[np.bool_]]:
        """Each image's distance from its source's one before, and whether it repeats that."""
        firsts = np.flatnonzero(np.diff(owners, prepend=-1))
        present, before = owners[firsts], np.roll(values, 1, axis=1)
        has_last = memories["has_last_signals"][present]
        before[:, firsts] = np.where(has_last, memories["last_signals"][present].T, np.inf)
        with np.errstate(invalid="ignore"):
            steps = np.abs(values - before)
        is_repeat = steps[self._scorer.level_columns].max(axis=0) < SAME_LEVELS
        is_repeat[firsts] |= memories["is_frozen"][present] & ~has_last
        memories["last_signals"][present] = values[:, np.append(firsts[1:], len(owners)) - 1].T
        memories["has_last_signals"][present] = True
        return steps, is_repeat

    def _freezes(self, memories: Memories, indices: Indices, owners: Indices, is_repeat: NDArray[np.bool_]) -> Changes:
        after = self._rules.frozen_after
        is_repeat, is_active = is_repeat & (after > 0), memories["is_frozen"] | (memories["streak"] > 0)
        is_active[owners[is_repeat]] = True
        for owner, span in _spans(owners, is_active):
            memory, turns = memories[owner], span.start + 1 + np.flatnonzero(np.diff(is_repeat[span]))
            for start, end in pairwise([span.start, *turns.tolist(), span.stop]):
                is_frozen = bool(memory["is_frozen"])
                lacking = max(1, (THAWED_AFTER if is_frozen else after - 1) - int(memory["streak"]))
                if is_repeat[start] == is_frozen:
                    memory["streak"] = 0
                elif end - start < lacking:
                    memory["streak"] += end - start
                else:
                    memory["is_frozen"], memory["streak"], at = not is_frozen, 0, int(indices[start + lacking - 1])
                    yield owner, SourceChange(at, "frozen", not is_frozen, (causes.frozen(after),))


def _spans(owners: Indices, is_wanted: NDArray[np.bool_]) -> Iterator[tuple[int, slice]]:
    """Where the records of these sources lie, for those that have any."""
    for owner in np.flatnonzero(is_wanted).tolist():
        start, stop = np.searchsorted(owners, [owner, owner + 1]).tolist()
        if start < stop:
            yield owner, slice(start, stop)

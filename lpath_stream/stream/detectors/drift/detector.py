"""The drift detector: each row is judged alone, and sequential tests follow each source."""

from collections import defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from itertools import chain, pairwise
from typing import ClassVar, Self, TypeAlias, cast

import numpy as np
from numpy.typing import NDArray

from lpath_stream.scoring.baseline import signals
from lpath_stream.scoring.rows import Floats
from lpath_stream.scoring.scorer import Scorer
from lpath_stream.stream.batch import Batch, Columns, object_column
from lpath_stream.stream.cusum import Evidence, threshold_for
from lpath_stream.stream.detectors.drift import reasons
from lpath_stream.stream.detectors.drift.cusums import DriftTests, Images
from lpath_stream.stream.detectors.drift.events import Events
from lpath_stream.stream.detectors.drift.memory import Memories, for_new_model, layout
from lpath_stream.stream.incidents import Transition
from lpath_stream.stream.rules import IncidentRules
from lpath_stream.stream.sources import Source, SourceLimits, Transitions

SAME_LEVELS = 2e-7  # below one pixel's least step in a channel's mean, and above float32's rounding
THAWED_AFTER = 3  # new images in a row

Indices: TypeAlias = NDArray[np.intp]
GroupTransitions: TypeAlias = Iterator[tuple[int, Transition]]  # each with its source's place in the group


@dataclass(slots=True)
class DriftState:
    model_id: str
    memory: bytes  # in the `layout` for that model's signals
    evidence: Evidence | None = None  # a cache, for `DriftTests`
    is_learning: ClassVar[None] = None
    most_parts: ClassVar[int] = 1

    @classmethod
    def from_parts(cls, parts: Mapping[int, bytes]) -> Self:
        model_id, _, memory = parts[0].partition(b"\n")
        return cls(model_id.decode(), memory)

    def all_parts(self) -> dict[int, bytes]:
        return {0: self.model_id.encode() + b"\n" + self.memory}

    def changed_parts(self) -> dict[int, bytes]:
        return self.all_parts()

    def accept(self) -> list[str]:
        """What is normal comes from the bundle, so there is nothing to accept."""
        return []


class DriftDetector:
    name = "drift"
    is_adaptive = False
    score_columns: tuple[str, ...] = ("score", "p_value", "is_ood")
    history_columns: tuple[str, ...] = ()
    input_columns: tuple[str, ...] = ("false_alarm_rate",)

    def __init__(self, scorer: Scorer, model_id: str) -> None:
        self.scorer, self._model_id = scorer, model_id
        self._events: dict[str | None, Events] = {}  # by the source that they are calibrated for

    def limits(self, rules: IncidentRules) -> SourceLimits:
        return SourceLimits(rules.max_sources, "sources", expects_unnamed=False)

    def score(self, batch: Batch) -> Columns:
        scores, p_values, is_ood = self.scorer.judge(batch.rows, batch.false_alarm_rates, batch.sources)
        return {"score": scores, "p_value": p_values, "is_ood": is_ood & batch.is_scored}

    def observe(
        self, batch: Batch, scores: Columns, records: dict[Source, list[int]], rules: IncidentRules
    ) -> tuple[Columns, Transitions]:
        by_calibration: dict[str | None, list[Source]] = defaultdict(list)
        for source in records:
            by_calibration[source.name if source.name in self.scorer.by_source else None].append(source)
        transitions: Transitions = []
        for calibrated_for, sources in by_calibration.items():
            events = self._events_for(calibrated_for)
            states = [self._state_of(source, events) for source in sources]
            group = _Group(batch, scores, self.scorer, events, rules)
            found = group.observe(states, [records[source] for source in sources])
            transitions += [(sources[place], transition) for place, transition in found]
        return {}, sorted(transitions, key=lambda entry: entry[1].kind)

    def explain(self, batch: Batch, verdicts: Columns) -> Columns:
        diagnoses = self.scorer.diagnose(batch.rows, verdicts["is_ood"])
        return {
            "cause": object_column([diagnosis.cause for diagnosis in diagnoses]),
            "reasons": object_column([diagnosis.reasons for diagnosis in diagnoses]),
        }

    def _events_for(self, source: str | None) -> Events:
        if source not in self._events:
            common = (self.scorer.calibration, self.scorer.baseline)
            self._events[source] = Events.of(*(common if source is None else self.scorer.by_source[source]))
        return self._events[source]

    def _state_of(self, source: Source, events: Events) -> DriftState:
        state = cast(DriftState | None, source.state)
        if state is None or state.model_id != self._model_id:
            learns_baseline = source.name is not None and source.name not in self.scorer.by_source
            memory = for_new_model(state.memory if state else b"", len(events.baseline.steps), learns_baseline)
            source.state = state = DriftState(self._model_id, memory)
        return state


class _Group:
    """Tests the sources that share a calibration side by side, since NumPy costs most by the call."""

    def __init__(self, batch: Batch, scores: Columns, scorer: Scorer, events: Events, rules: IncidentRules) -> None:
        self._batch, self._scores, self._scorer, self._events = batch, scores, scorer, events
        self._frozen_after = rules.frozen_after
        self._threshold = threshold_for(rules.images_between_false_incidents, events.tests)

    def observe(self, states: list[DriftState], records: list[list[int]]) -> list[tuple[int, Transition]]:
        """Takes each source's state and the indices of its records."""
        content = bytearray().join(state.memory for state in states)
        memories = np.frombuffer(content, layout(len(self._events.baseline.steps)))
        indices = np.fromiter(chain.from_iterable(records), np.intp)
        owners = np.repeat(np.arange(len(states)), [len(own) for own in records])
        if not (is_scored := self._batch.is_scored[indices]).any():
            return []
        tests = DriftTests(self._events, memories, [state.evidence for state in states], self._threshold)
        transitions = list(self._test(memories, tests, indices[is_scored], owners[is_scored]))
        stored, size = bytes(content), memories.itemsize
        for owner, (state, evidence) in enumerate(zip(states, tests.evidence, strict=True)):
            state.memory, state.evidence = stored[owner * size : (owner + 1) * size], evidence
        return transitions

    def _test(self, memories: Memories, tests: DriftTests, indices: Indices, owners: Indices) -> GroupTransitions:
        rows, scorer, scores = self._batch.rows, self._scorer, self._scores["score"][indices]
        values = signals(rows[indices], scorer.statistics)
        steps, is_repeat = self._steps(memories, values, owners)
        yield from self._freezes(memories, indices, owners, is_repeat)
        if scorer.fine_images:  # an image that is like them is no sign of drift
            usual = signals(scorer.baseline.centre[None].astype(np.float32), scorer.statistics)
            values = np.where(np.isclose(scores, scorer.fine_images.score, 1e-12, 0), usual, values)
        images = Images(values, steps, scores, self._scores["p_value"][indices])
        if self._frozen_after and is_repeat.any():  # a repeat is no new evidence, and has an incident of its own
            images = Images(*(part.compress(~is_repeat, axis=-1) for part in images))
            indices, owners = indices[~is_repeat], owners[~is_repeat]
        for owner, image in tests.changes(images, np.bincount(owners, minlength=len(memories))):
            at, opens = int(indices[image]), bool(memories["drift_open"][owner])
            why = reasons.drifted(scorer, rows[at], memories["sums"][owner], self._threshold) if opens else ()
            yield owner, Transition(at, "drift", opens, why)

    def _steps(self, memories: Memories, values: Floats, owners: Indices) -> tuple[Floats, NDArray[np.bool_]]:
        """Returns each image's distance from its source's previous one, and whether it repeats that one."""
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

    def _freezes(
        self, memories: Memories, indices: Indices, owners: Indices, is_repeat: NDArray[np.bool_]
    ) -> GroupTransitions:
        after = self._frozen_after
        is_repeat = is_repeat & (after > 0)
        is_active = memories["is_frozen"] | (memories["streak"] > 0)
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
                    memory["is_frozen"], memory["streak"] = not is_frozen, 0
                    why = () if is_frozen else (reasons.frozen(after),)
                    yield owner, Transition(int(indices[start + lacking - 1]), "frozen", not is_frozen, why)


def _spans(owners: Indices, is_wanted: NDArray[np.bool_]) -> Iterator[tuple[int, slice]]:
    """Yields where the records of each wanted source lie, if it has any."""
    for owner in np.flatnonzero(is_wanted).tolist():
        start, stop = np.searchsorted(owners, [owner, owner + 1]).tolist()
        if start < stop:
            yield owner, slice(start, stop)

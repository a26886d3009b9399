"""The drift detector: each row is judged alone, and sequential tests follow each source."""

from collections import defaultdict
from collections.abc import Iterator
from functools import cached_property
from itertools import chain
from typing import TypeAlias, cast

import numpy as np
from numpy.typing import NDArray

from lpath_stream.common.fault_names import OTHER
from lpath_stream.scoring.baseline import signals
from lpath_stream.scoring.rows import Floats
from lpath_stream.scoring.scorer import Scorer
from lpath_stream.stream.batch import Batch, Columns, object_column
from lpath_stream.stream.cusum import threshold_for
from lpath_stream.stream.detectors.drift import clusters, reasons, repeats
from lpath_stream.stream.detectors.drift.baselines import SourceBaselines
from lpath_stream.stream.detectors.drift.cusums import DriftTests, Images
from lpath_stream.stream.detectors.drift.memory import DriftState, for_new_model, layout, named_layout
from lpath_stream.stream.detectors.drift.signs import STRONG_GRADE, Signs
from lpath_stream.stream.detectors.drift.suite import Suite
from lpath_stream.stream.fields.signs import SIGNS, packed
from lpath_stream.stream.incidents import Transition
from lpath_stream.stream.rules import IncidentRules
from lpath_stream.stream.sources import Source, SourceLimits, Transitions

Indices: TypeAlias = NDArray[np.intp]


class DriftDetector:
    name = "drift"
    is_adaptive = False
    score_columns: tuple[str, ...] = ("score", "p_value", "is_ood")
    history_columns: tuple[str, ...] = ()

    def __init__(self, scorer: Scorer, model_id: str) -> None:
        self.scorer, self._model_id = scorer, model_id
        self._suites: dict[str | None, Suite] = {}  # by the source that they are calibrated for
        self.input_columns = ("false_alarm_rate", *(["embedding"] if scorer.embedding_length else []))

    def limits(self, rules: IncidentRules) -> SourceLimits:
        return SourceLimits(rules.max_sources, "sources", expects_unnamed=False)

    def score(self, batch: Batch) -> Columns:
        scores, p_values, is_ood = self.scorer.judge(
            batch.rows, batch.false_alarm_rates, batch.sources, batch.embeddings
        )
        return {"score": scores, "p_value": p_values, "is_ood": is_ood & batch.is_scored}

    def observe(
        self, batch: Batch, scores: Columns, records: dict[Source, list[int]], rules: IncidentRules
    ) -> tuple[Columns, Transitions]:
        by_calibration: dict[str | None, dict[Source, list[int]]] = defaultdict(dict)
        for source, indices in records.items():
            by_calibration[source.name if source.name in self.scorer.by_source else None][source] = indices
        transitions: Transitions = []
        signs = np.zeros(len(batch), np.int64)
        for calibrated_for, own in by_calibration.items():
            if calibrated_for not in self._suites:
                self._suites[calibrated_for] = Suite(self.scorer, self._signs, calibrated_for)
            suite = self._suites[calibrated_for]
            states = [self._state_of(source, suite) for source in own]
            group = _SourceGroup(suite, list(own), states, rules)
            transitions += group.observe(batch, scores, list(own.values()), signs)
        return {SIGNS: signs}, sorted(transitions, key=lambda entry: entry[1].kind)

    def explain(self, batch: Batch, verdicts: Columns) -> Columns:
        diagnoses = self.scorer.diagnose(batch.rows, verdicts["is_ood"], batch.embeddings)
        return {
            "cause": object_column([diagnosis.cause for diagnosis in diagnoses]),
            "reasons": object_column([diagnosis.reasons for diagnosis in diagnoses]),
        }

    @cached_property
    def _signs(self) -> Signs:
        """They take a pass over all the calibration rows, and are the same for every source."""
        return Signs.of(self.scorer)

    def _state_of(self, source: Source, suite: Suite) -> DriftState:
        state = cast(DriftState | None, source.state)
        if state is None or state.model_id != self._model_id:
            learns_baseline = source.name is not None and source.name not in self.scorer.by_source
            memory = for_new_model(state.memory if state else b"", suite.signals, learns_baseline)
            source.state = state = DriftState(self._model_id, memory)
        state.named = state.named or bytes(named_layout(suite.tests - suite.events.tests, len(suite.causes)).itemsize)
        return state


class _SourceGroup:
    """Tests the sources that share a calibration side by side, since NumPy costs most by the call."""

    def __init__(self, suite: Suite, sources: list[Source], states: list[DriftState], rules: IncidentRules) -> None:
        self._suite, self._sources, self._states, self._rules = suite, sources, states, rules
        self._memories = np.frombuffer(bytearray().join(state.memory for state in states), layout(suite.signals))
        named = bytearray().join(state.named for state in states)
        self._named = np.frombuffer(named, named_layout(suite.tests - suite.events.tests, len(suite.causes)))

    def observe(self, batch: Batch, scores: Columns, records: list[list[int]], signs: NDArray[np.int64]) -> Transitions:
        """Takes the indices of each source's records, and fills in their `signs` if they have fields."""
        indices = np.fromiter(chain.from_iterable(records), np.intp)
        owners = np.repeat(np.arange(len(records)), [len(own) for own in records])
        if not (is_sample := batch.is_sample[indices]).any():
            return []
        indices, owners = indices[is_sample], owners[is_sample]
        scorer, after = self._suite.scorer, self._rules.frozen_after
        values = signals(batch.rows[indices], scorer.statistics)
        steps, is_repeat = repeats.steps_of(self._memories, values, owners, scorer.level_columns)
        is_repeat &= after > 0
        transitions = [
            (self._sources[owner], Transition(int(indices[image]), "frozen", opens, reasons.frozen(after, opens)))
            for owner, image, opens in repeats.freezes(self._memories, owners, is_repeat, after)
        ]
        if is_repeat.any():  # a repeat is no new evidence, and has an incident of its own
            is_new = ~is_repeat
            indices, owners, values, steps = indices[is_new], owners[is_new], values[:, is_new], steps[:, is_new]
        if len(indices):
            images = self._images(batch, scores, indices, owners, values, steps)
            transitions += self._drift(batch, indices, owners, images)
            if any(batch.fields):
                signs[indices] = packed(
                    self._suite.grades_by_cause(images.p_values, images.signs, images.cluster_outcomes)
                )
        for state, memory, named in zip(self._states, self._memories, self._named, strict=True):
            state.memory, state.named = memory.tobytes(), named.tobytes()
        return transitions

    def _images(
        self, batch: Batch, columns: Columns, indices: Indices, owners: Indices, values: Floats, steps: Floats
    ) -> Images:
        suite, scorer = self._suite, self._suite.scorer
        scores, p_values = columns["score"][indices], columns["p_value"][indices]
        is_fine = np.zeros(len(indices), bool)
        if scorer.fine_images:  # an image that is like them is no sign of drift
            is_fine = np.isclose(scores, scorer.fine_images.score, 1e-12, 0)
            usual = signals(scorer.baseline.centre[None].astype(np.float32), scorer.statistics)
            values = np.where(is_fine, usual, values)
        signs, surprises = suite.grade(batch.rows[indices], scores, p_values, is_fine)
        # The first sign is left out, since blank frames are all alike.
        is_familiar = np.asarray((signs[1:] >= STRONG_GRADE).any(axis=0))
        levels = values[scorer.level_columns][:, is_familiar]
        is_familiar[is_familiar.copy()] = repeats.have_come_before(self._named, levels, owners[is_familiar])
        outcomes = np.full(len(indices), clusters.FAR)
        if reference := suite.reference:
            embeddings = batch.embeddings[indices]
            for owner, span in repeats.spans(owners, np.ones(len(self._states), bool)):
                state = self._states[owner]
                state.odd_images = state.odd_images or clusters.OddImages.empty(embeddings.shape[1])
                outcomes[span] = state.odd_images.follow(embeddings[span], surprises[span], reference)
        times = np.where(batch.timestamps >= 0, batch.timestamps, batch.observed_at)[indices]
        return Images(values, steps, scores, p_values, signs, is_familiar, outcomes, times, batch.places[indices].T)

    def _drift(
        self, batch: Batch, indices: Indices, owners: Indices, images: Images
    ) -> Iterator[tuple[Source, Transition]]:
        suite, sources = self._suite, self._sources
        threshold = threshold_for(self._rules.images_between_false_incidents, suite.tests)
        baselines = SourceBaselines(suite.events, self._memories, [state.evidence for state in self._states])
        is_open = self._named["is_absorbed"].copy()
        # The general tests watch over an incident whose cause only an earlier model could name.
        inherited: dict[int, list[str]] = defaultdict(list)
        for owner, source in enumerate(sources):
            for cause in source.incidents.causes():
                is_open[owner, suite.causes.index(cause if cause in suite.causes else OTHER)] = True
                if cause not in suite.causes:
                    inherited[owner].append(cause)
        tests = DriftTests(suite, baselines, self._named, is_open, threshold, self._rules.is_merged)
        for owner, image, cause, extent, lacking in tests.changes(images, np.bincount(owners, minlength=len(sources))):
            at = int(indices[image])
            if extent:
                self._named["onset"][owner] = batch.not_in_future(extent.since, at)
                why = reasons.drifted(suite.scorer, cause, extent, batch.rows[at], lacking, threshold)
                yield sources[owner], Transition(at, "drift", True, why, cause, extent)
                continue
            for closed in [cause, *(inherited.pop(owner, []) if cause == OTHER else [])]:
                yield sources[owner], Transition(at, "drift", False, cause=closed)
        for state, evidence in zip(self._states, baselines.evidence, strict=True):
            state.evidence = evidence

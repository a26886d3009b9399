"""Follows the fields of each source. It opens `confidence` incidents, and adds to the reasons of `drift`."""

from typing import cast

import numpy as np
from numpy.typing import NDArray

from lpath_stream.common.field_names import CONFIDENCE, PREDICTION
from lpath_stream.scoring.reasons import Reason
from lpath_stream.stream.batch import Batch
from lpath_stream.stream.cusum import threshold_for
from lpath_stream.stream.fields import reasons
from lpath_stream.stream.fields.confidence import KIND, TESTS, Reading
from lpath_stream.stream.fields.state import FieldState
from lpath_stream.stream.incidents import Transition
from lpath_stream.stream.rules import IncidentRules
from lpath_stream.stream.sources import Source, Transitions

FALSE_INCIDENTS_ONE_IN = 10  # it takes a tenth of those that are allowed


def watch_fields(
    batch: Batch,
    records: dict[Source, list[int]],
    signs: NDArray[np.int64] | None,
    detected: Transitions,
    rules: IncidentRules,
) -> Transitions:
    """Returns the detector's transitions, with more reasons for each opening of `drift`, and those of `confidence`."""
    if not any(batch.fields):
        return detected
    is_scored, all_signs = batch.is_scored.tolist(), [0] * len(batch) if signs is None else signs.tolist()
    by_source: dict[Source, list[Transition]] = {source: [] for source in records}
    for source, transition in detected:
        by_source[source].append(transition)
    found: Transitions = []
    for source, transitions in by_source.items():
        if images := [at for at in records[source] if is_scored[at] and batch.fields[at]]:
            source.fields = source.fields or FieldState()
            transitions = _follow(source, batch, images, all_signs, transitions, rules)
        found += [(source, transition) for transition in transitions]
    return found


def _follow(
    source: Source, batch: Batch, images: list[int], signs: list[int], detected: list[Transition], rules: IncidentRules
) -> list[Transition]:
    """Stops at each opening of `drift`, so that what it says doesn't depend on the rest of the batch."""
    state, found, is_open = cast(FieldState, source.fields), list[Transition](), source.incidents.has(KIND)
    threshold = threshold_for(FALSE_INCIDENTS_ONE_IN * rules.images_between_false_incidents, len(TESTS))
    first, untested, unrecorded = state.history.count, 0, 0

    def record_up_to(last: int) -> None:
        nonlocal unrecorded
        taken = images[unrecorded : np.searchsorted(images, last, "right")]
        state.history.add([signs[at] for at in taken], [batch.fields[at] for at in taken])
        unrecorded += len(taken)

    def test_up_to(last: int) -> None:
        nonlocal untested, is_open
        taken = images[untested : np.searchsorted(images, last, "right")]
        untested += len(taken)
        known = [at for at in taken if batch.fields[at].get(CONFIDENCE) is not None]
        for index, extent in state.confidence.follow(
            _readings(batch, known, first + np.searchsorted(images, known)), is_open, threshold, rules.is_merged
        ):
            is_open, why = extent is not None, tuple[Reason, ...]()
            if extent and (usual := state.confidence.usual):
                state.confidence.progress.since = batch.not_in_future(extent.since, known[index])
                record_up_to(known[index])
                why = reasons.of_fall(state.history.recent(), extent, usual.mean, usual.limits[1])
            found.append(Transition(known[index], KIND, is_open, why, None, extent))
        record_up_to(last)

    for transition in sorted(detected, key=lambda transition: transition.at):
        if transition.cause and transition.extent:
            test_up_to(transition.at)
            usual = state.confidence.usual
            mean = usual.mean if usual else None
            more = reasons.of_drift(state.history.recent(), transition.cause, transition.extent, mean)
            transition = transition._replace(reasons=transition.reasons + more)
        found.append(transition)
    test_up_to(len(batch))
    return sorted(found, key=lambda transition: transition.kind == KIND)


def _readings(batch: Batch, indices: list[int], numbers: NDArray[np.intp]) -> list[Reading]:
    times = np.where(batch.timestamps >= 0, batch.timestamps, batch.observed_at)[indices].tolist()
    return [
        Reading(cast(float, batch.fields[at][CONFIDENCE]), batch.fields[at].get(PREDICTION), time, place, number)
        for at, time, place, number in zip(
            indices, times, batch.places[indices].tolist(), numbers.tolist(), strict=True
        )
    ]

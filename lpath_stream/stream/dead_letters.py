"""Opens an incident when many of a source's records are dead letters. It is one CUSUM for each source."""

import numpy as np

from lpath_stream.errors import TOMBSTONE, ImageError
from lpath_stream.scoring.reasons import Reason
from lpath_stream.stream.batch import Batch
from lpath_stream.stream.cusum import FULL_WEIGHT, RECOVERY_SHARE, evidence_of, threshold_for
from lpath_stream.stream.incidents import STREAM_VIEW, Transition
from lpath_stream.stream.rules import IncidentRules
from lpath_stream.stream.sources import Source, Transitions

KIND = "dead_letters"
# A share of 2% is taken as usual, and the test is quickest for 20%.
OF_AN_IMAGE, OF_A_DEAD_LETTER = (FULL_WEIGHT * evidence_of(np.array(0.02), np.array(0.2))).tolist()
FALSE_INCIDENTS_ONE_IN = 100  # it takes a hundredth of those that are allowed
MAX_CURE_CHARACTERS = 500
MANY = Reason(STREAM_VIEW, KIND, "high", "many records are no readable image")


def is_fault(error_message: str) -> bool:
    """A tombstone is how a producer deletes a key, so it is accounted for and pages nobody."""
    return error_message != TOMBSTONE


def check_dead_letters(batch: Batch, records: dict[Source, list[int]], rules: IncidentRules) -> Transitions:
    threshold = threshold_for(rules.images_between_false_incidents, FALSE_INCIDENTS_ONE_IN)
    has_dead_letters, is_faulty = batch.is_faulty.any(), batch.is_faulty.tolist()
    transitions: Transitions = []
    for source, indices in records.items():
        total, is_open = source.dead_letter_sum, source.incidents.has(KIND)
        if not (has_dead_letters or total or is_open):
            continue
        for at in indices:
            evidence = OF_A_DEAD_LETTER if is_faulty[at] else OF_AN_IMAGE
            total = max(0, total - evidence if is_open else total + evidence)
            if total >= (RECOVERY_SHARE * threshold if is_open else threshold):
                total, is_open = 0, not is_open
                transitions.append(
                    (source, Transition(at, KIND, is_open, _reasons(batch.errors[at]) if is_open else ()))
                )
        source.dead_letter_sum = total
    return transitions


def _reasons(error: ImageError | None) -> tuple[Reason, ...]:
    """Adds why the last record is a dead letter, since that names the cure."""
    if error is None:
        return (MANY,)
    return (MANY, Reason(STREAM_VIEW, error.code, "high", f"for example, {error.message[:MAX_CURE_CHARACTERS]}"))

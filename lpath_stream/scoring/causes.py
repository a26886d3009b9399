"""What is wrong with a flagged image: a fault that has a name, new content, or something else."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from lpath_stream.fault_names import CLASSIFIERS, FAULT_WORDS, MISFIT, NEW_CONTENT, OTHER, PLAIN_WORDS, odds_column
from lpath_stream.scoring.reasons import MAX_REASONS, NOTABLE_SURPRISE, Reason

# The views that judge what a picture shows, with the words for each.
CONTENT_WORDS = {
    "objects": "new content: things that the normal images don't show",
    "style": "new content: another kind of scene, light or camera",
    "semantic": "new content: things that the normal images don't show",
    "patches": "new content: a part that the normal images don't show",
    "content": "new content: things that the normal images don't show",
}
# All of these are natural logarithms.
SUSPECT_SURPRISE = 3.0  # of a classifier's view: a p-value of 5%
LEAST_ODDS, LEAST_LEAD = 0.0, 0.5  # of a fault against none, and against the next fault
OBJECTS_LEAD = 0.5  # a new object also looks a little like several faults
SUSPECT_OBJECTS = 1.5  # a p-value of 22%


class Diagnosis(NamedTuple):
    cause: str | None = None
    reasons: tuple[Reason, ...] = ()


def diagnosis_of(values: Mapping[str, float], surprises: Mapping[str, float], reasons: Sequence[Reason]) -> Diagnosis:
    """From one row's statistics, its views' surprises, and the reasons of the views that find it odd.

    A known cause explains what the other views see, so their reasons are left out.
    """
    if named := _named_fault(values, surprises):
        return named
    content = [reason for reason in reasons if reason.view in CONTENT_WORDS]
    # A bundle that has learnt no faults can't rule one out, if any other view finds the image odd.
    if content and (_is_new_content(values, surprises) if MISFIT in values else len(content) == len(reasons)):
        first = content[0]
        return Diagnosis(NEW_CONTENT, (Reason(first.view, first.statistic, "high", CONTENT_WORDS[first.view]),))
    return Diagnosis(OTHER, tuple(reasons[:MAX_REASONS]))


def likeliest_faults(values: Mapping[str, float]) -> list[tuple[float, str, Reason]]:
    """Each fault's log odds, name and reason, by the classifier that is surest of it. The likeliest comes first."""
    found = [
        (values[column], fault, Reason(view, column, "high", PLAIN_WORDS.get(fault, f"{words} than normal")))
        for fault, words in FAULT_WORDS.items()
        for view, classifier in CLASSIFIERS.items()
        if (column := odds_column(classifier, fault)) in values
    ]
    found.sort(key=lambda entry: entry[0])
    return sorted({entry[1]: entry for entry in found}.values(), key=lambda entry: -entry[0])


def _named_fault(values: Mapping[str, float], surprises: Mapping[str, float]) -> Diagnosis | None:
    if MISFIT not in values or values[MISFIT] > 0:
        return None
    (odds, fault, reason), (next_odds, *_), *_ = likeliest_faults(values)
    is_clear = odds > LEAST_ODDS and odds - next_odds > LEAST_LEAD
    stands_out = surprises[reason.view] > max(SUSPECT_SURPRISE, surprises.get("objects", 0) - OBJECTS_LEAD)
    return Diagnosis(fault, (reason,)) if is_clear and stands_out else None


def _is_new_content(values: Mapping[str, float], surprises: Mapping[str, float]) -> bool:
    """Another camera's pictures look damaged too. But they are like no corrupted copy, and their objects are odd."""
    least = SUSPECT_OBJECTS if values[MISFIT] > 0 else NOTABLE_SURPRISE
    return surprises["damage"] < NOTABLE_SURPRISE or surprises.get("objects", 0) > least

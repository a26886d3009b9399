"""Diagnoses a flagged image as a named fault, new content, or something else."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from lpath_stream.common.fault_names import (
    CLASSIFIERS,
    FAULT_WORDS,
    MISFIT,
    NEW_CONTENT,
    OTHER,
    PLAIN_WORDS,
    odds_column,
)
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
LEAST_ODDS, LEAST_MARGIN = 0.0, 0.5  # of a fault against none, and against the next fault
# New content looks a little like several faults. So a classifier's view must be about as surprised as the views of
# content, or very surprised.
CONTENT_MARGIN, LEAST_SURPRISE, SURE_SURPRISE = 0.5, 2.5, 6.0
SURE_OF_DAMAGE = 7.5


class Diagnosis(NamedTuple):
    cause: str | None = None
    reasons: tuple[Reason, ...] = ()


def diagnosis_of(values: Mapping[str, float], surprises: Mapping[str, float], reasons: Sequence[Reason]) -> Diagnosis:
    """Diagnoses one row from its statistics, its views' surprises, and the reasons of the views that find it unusual.

    A known cause explains what the other views see, so their reasons are left out.
    """
    if named := _named_fault(values, surprises):
        return named
    content = [reason for reason in reasons if reason.view in CONTENT_WORDS]
    has_classifiers = MISFIT in values
    # A bundle without fault classifiers can't rule a fault out, if any other view finds the image unusual.
    only_content = len(content) == len(reasons)
    if content and (_is_new_content(values, surprises) if has_classifiers else only_content):
        first = content[0]
        return Diagnosis(NEW_CONTENT, (Reason(first.view, first.statistic, "high", CONTENT_WORDS[first.view]),))
    return Diagnosis(OTHER, tuple(reasons[:MAX_REASONS]))


def likeliest_faults(values: Mapping[str, float]) -> list[tuple[float, str, Reason]]:
    """Returns each fault's log odds, name and reason, from the classifier that is surest of it, likeliest first."""
    found = [
        (values[column], fault, Reason(view, column, "high", PLAIN_WORDS.get(fault, f"{words} than normal")))
        for fault, words in FAULT_WORDS.items()
        for view, classifier in CLASSIFIERS.items()
        if (column := odds_column(classifier, fault)) in values
    ]
    found.sort(key=lambda entry: entry[0])
    surest = {fault: (odds, fault, reason) for odds, fault, reason in found}  # the last of each fault stays
    return sorted(surest.values(), key=lambda entry: -entry[0])


def _named_fault(values: Mapping[str, float], surprises: Mapping[str, float]) -> Diagnosis | None:
    if MISFIT not in values or values[MISFIT] > 0:
        return None
    (odds, fault, reason), (next_odds, *_), *_ = likeliest_faults(values)
    is_clear = odds > LEAST_ODDS and odds - next_odds > LEAST_MARGIN
    content = max(surprises.get(view, 0) for view in CONTENT_WORDS)
    stands_out = surprises[reason.view] > min(max(content - CONTENT_MARGIN, LEAST_SURPRISE), SURE_SURPRISE)
    return Diagnosis(fault, (reason,)) if is_clear and stands_out else None


def _is_new_content(values: Mapping[str, float], surprises: Mapping[str, float]) -> bool:
    """Returns whether new content explains the row better than damage does.

    Another camera's pictures seem a little damaged, but their style is more unusual still. Very different pictures seem
    very damaged, but their objects are unusual, and they resemble no synthetic corruption.
    """
    is_damaged = surprises["damage"] > min(max(surprises["style"], NOTABLE_SURPRISE), SURE_OF_DAMAGE)
    return not is_damaged or (surprises.get("objects", 0) > NOTABLE_SURPRISE and values[MISFIT] > 0)

"""Diagnoses images as showing a named fault, new content, or something else."""

from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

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
from lpath_stream.scoring.rows import Floats
from lpath_stream.scoring.view import MARKED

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


class Symptoms:
    """Weighs what some rows show. It takes a column for each statistic, and one for each view's surprise."""

    def __init__(self, values: Mapping[str, NDArray[np.floating]], surprises: Mapping[str, Floats]) -> None:
        self._values, self.surprises = values, surprises
        self._count = len(next(iter(surprises.values())))
        self._missing = np.full(self._count, -np.inf)
        self.faults = [
            fault for fault in FAULT_WORDS if any(odds_column(name, fault) in values for name in CLASSIFIERS.values())
        ]

    @property
    def by_view(self) -> Floats:
        """Each view's surprise at each row, as (rows, views)."""
        return np.column_stack(list(self.surprises.values()))

    @cached_property
    def odds(self) -> Floats:
        """The log odds of each of `faults`, by the classifier that is surest of it, as (faults, rows)."""
        return np.asarray(self._odds_by_classifier.max(axis=1))

    @cached_property
    def is_likeliest(self) -> NDArray[np.bool_]:
        """Marks each row's likeliest fault, as (faults, rows), if the row resembles the classifiers' examples of it."""
        if not self.faults:
            return np.empty((0, self._count), bool)
        return np.asarray((np.arange(len(self.faults))[:, None] == self._likeliest[0]) & (self._values[MISFIT] <= 0))

    @property
    def resembles_no_fault(self) -> NDArray[np.bool_]:
        """Tells for each row whether the classifiers can rule out every fault that they know."""
        return np.asarray(self._values.get(MISFIT, self._missing) > 0)

    @cached_property
    def content_surprise(self) -> Floats:
        return np.asarray(np.max([self.surprises.get(view, np.zeros(self._count)) for view in CONTENT_WORDS], axis=0))

    @cached_property
    def has_named_fault(self) -> NDArray[np.bool_]:
        """Tells for each row whether it is, by itself, sure to have its likeliest fault."""
        if not self.faults:
            return np.zeros(self._count, bool)
        next_odds, odds = np.partition(self.odds, -2, axis=0)[-2:]
        is_clear = (odds > LEAST_ODDS) & (odds - next_odds > LEAST_MARGIN) & self.is_likeliest.any(axis=0)
        surprise = np.choose(self._likeliest[1], [self.surprises.get(view, self._missing) for view in CLASSIFIERS])
        stands_out = surprise > np.clip(self.content_surprise - CONTENT_MARGIN, LEAST_SURPRISE, SURE_SURPRISE)
        return np.asarray(is_clear & stands_out)

    @cached_property
    def may_be_new_content(self) -> NDArray[np.bool_]:
        """Tells for each row whether new content would explain it better than damage does.

        Another camera's pictures seem a little damaged, but their style is more unusual still. Very different pictures
        seem very damaged, but their objects are unusual, and they resemble no synthetic corruption.
        """
        surprises = self.surprises
        if not self.faults:  # without classifiers, a fault can't be ruled out if any other view finds the row unusual
            others = [surprise for view, surprise in surprises.items() if view not in (*CONTENT_WORDS, MARKED)]
            return np.asarray(np.max([self._missing, *others], axis=0) <= NOTABLE_SURPRISE)
        is_damaged = surprises["damage"] > np.clip(surprises["style"], NOTABLE_SURPRISE, SURE_OF_DAMAGE)
        is_alien = (surprises.get("objects", self._missing) > NOTABLE_SURPRISE) & self.resembles_no_fault
        return np.asarray((~is_damaged | is_alien) & ~self.has_named_fault)

    def diagnosis(self, row: int, reasons: Sequence[Reason]) -> Diagnosis:
        """Diagnoses one row, given the reasons of the views that find it unusual.

        A known cause explains what the other views see, so their reasons are left out.
        """
        if self.has_named_fault[row]:
            fault, view = self.faults[self._likeliest[0][row]], list(CLASSIFIERS)[self._likeliest[1][row]]
            words = PLAIN_WORDS.get(fault, f"{FAULT_WORDS[fault]} than normal")
            return Diagnosis(fault, (Reason(view, odds_column(CLASSIFIERS[view], fault), "high", words),))
        content = [reason for reason in reasons if reason.view in CONTENT_WORDS]
        if content and self.may_be_new_content[row]:
            first = content[0]
            return Diagnosis(NEW_CONTENT, (Reason(first.view, first.statistic, "high", CONTENT_WORDS[first.view]),))
        return Diagnosis(OTHER, tuple(reasons[:MAX_REASONS]))

    @cached_property
    def _odds_by_classifier(self) -> Floats:
        columns = [
            self._values.get(odds_column(classifier, fault), self._missing)
            for fault in self.faults
            for classifier in CLASSIFIERS.values()
        ]
        return np.array(columns, np.float64).reshape(len(self.faults), len(CLASSIFIERS), self._count)

    @cached_property
    def _likeliest(self) -> tuple[NDArray[np.intp], NDArray[np.intp]]:
        """The index of each row's likeliest fault, and of the classifier that is surest of it."""
        best = self._odds_by_classifier.reshape(len(self.faults) * len(CLASSIFIERS), self._count).argmax(axis=0)
        return best // len(CLASSIFIERS), best % len(CLASSIFIERS)

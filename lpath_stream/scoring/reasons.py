"""Explains in words why a row was flagged."""

import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cache
from typing import TypeAlias

import numpy as np

from lpath_stream.common.stored import stored_as
from lpath_stream.scoring.rows import Floats, multiply
from lpath_stream.scoring.view import MARKED, View

# For each statistic, the words for a "high" and for a "low" value.
Wording: TypeAlias = Mapping[str, Mapping[str, str]]

MAX_REASONS = 3
MAX_REASONS_A_VIEW = 2
# A statistic this many standard deviations out is unusual by itself.
UNUSUAL = 2.0
# A view other than the strongest is named when its own p-value is below 1%.
NOTABLE_SURPRISE = -np.log(0.01)


@stored_as("view statistic direction text")
@dataclass(frozen=True)
class Reason:
    view: str
    statistic: str
    direction: str  # high, low or not_finite
    text: str


LIKE_MARKED = Reason(MARKED, "embedding", "high", "things like those in the images marked real")


def reasons_for(
    views: Sequence[View], rows: Sequence[Floats], surprises: Floats, wording: Wording
) -> list[list[Reason]]:
    """Returns each row's reasons, strongest first, with the vague ones last. `rows` holds each view's own columns."""
    explained = []
    by_view = cache(lambda index: _explain_view(views[index], rows[index], wording))
    for row, named in enumerate(notable_views(views, surprises)):
        named.sort(key=lambda index: views[index].spec.is_vague)
        explained.append(distinct(reason for index in named for reason in by_view(index)[row]))
    return explained


def distinct(reasons: Iterable[Reason]) -> list[Reason]:
    """Drops the reasons that repeat an earlier one.

    Two views may share a statistic, and two statistics their first words, as in "blurrier, with less detail".
    """
    kept, seen = [], set[str]()
    for reason in reasons:
        keys = {reason.statistic, re.split(",| than ", reason.text)[0]}
        if seen.isdisjoint(keys):
            kept.append(reason)
            seen |= keys
    return kept


def notable_views(views: Sequence[View], surprises: Floats) -> list[list[int]]:
    """Returns, for each row of `surprises`, the strongest view and then the others that find it unusual."""
    orders = np.argsort(-surprises - np.log([view.spec.weight for view in views]), kind="stable")
    return [
        [strongest, *(index for index in others if surprise[index] > NOTABLE_SURPRISE)]
        for (strongest, *others), surprise in zip(orders.tolist(), surprises.tolist(), strict=True)
    ]


def not_finite(view: str, statistic: str) -> Reason:
    return Reason(view, statistic, "not_finite", f"{statistic} is not a finite number")


def blank(view: str, statistic: str) -> Reason:
    return Reason(view, statistic, "low", "a blank frame")


def _explain_view(view: View, rows: Floats, wording: Wording) -> list[list[Reason]]:
    def reason(column: int, value: float, ending: str) -> Reason:
        statistic, direction = view.spec.statistics[column], "high" if value > 0 else "low"
        return Reason(view.spec.name, statistic, direction, f"{wording[statistic][direction]} {ending}")

    normal = view.scaling.apply(rows)
    if view.spec.name == MARKED:
        of_statistics, of_embedding = np.split(view.whitening.apply(normal), [len(view.spec.statistics)], axis=1)
        is_by_content = (of_embedding.sum(axis=1) > of_statistics.sum(axis=1)) & view.spec.uses_embedding
        strongest = zip(normal, of_statistics.argmax(axis=1).tolist(), is_by_content.tolist(), strict=True)
        return [
            [LIKE_MARKED if by_content else reason(column, alone[column], "than normal, like the images marked real")]
            for alone, column, by_content in strongest
        ]
    if view.spec.detector == "one-sided":
        return [[reason(int(alone.argmax()), 1, "than normal")] for alone in normal]
    # Whichever whitening the view has, ZCA is the one that keeps each output tied to its statistic.
    decorrelated = multiply(normal - view.whitening.mean, view.whitening.as_zca())
    explained = []
    for alone, whitened in zip(normal, decorrelated, strict=True):
        farthest = np.argsort(-np.abs(alone), kind="stable")[:MAX_REASONS_A_VIEW]
        reasons = [reason(c, alone[c], "than normal") for c in farthest if abs(alone[c]) >= UNUSUAL]
        if not reasons:  # only the combination is unusual
            column = int(np.abs(whitened).argmax())
            reasons = [reason(column, whitened[column], "than the rest of the image suggests")]
        explained.append(reasons)
    return explained

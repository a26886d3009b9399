"""Tests whether the model's confidence has fallen below what is usual for a source.

A source learns that from its first images. An image's grade is the number of low quantiles that it falls short of, and
CUSUMs watch how often each grade comes. They allow for the class that was predicted, so another mix of the classes is
no fall.
"""

import math
import zlib
from bisect import bisect_right
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from lpath_stream.common.field_names import FieldValue, as_text
from lpath_stream.common.stored import stored_as
from lpath_stream.scoring.baseline import FEW_EVENTS, upper_bound
from lpath_stream.stream.cusum import FULL_WEIGHT, RECOVERY_SHARE, evidence_by_grade
from lpath_stream.stream.incidents import Extent

KIND = "confidence"
QUANTILES = (0.5, 0.2, 0.05)
MARGIN = 0.05  # of the median: a smaller fall is of no concern, however sure it is
# Each test waits for a stream in which these shares of the images have reached each grade.
TESTS = np.array(
    [
        [0.05, 0.15, 0.7],  # all have fallen far
        [0.35, 0.2, 0.05],  # all have, a little
        [0, 0.05, 0.2],  # some have fallen far
    ]
)
FIRST_REFERENCE, LAST_REFERENCE = 50, 800  # images; it doubles in between
LEAST_IN_CLASS, LEAST_CLASS_SHARE = 5, 0.02  # rarer classes count as one
CLASS_DOUBT = 1000  # times the usual doubt, which makes a bound of 90%
CHANCE_CORRELATION = 2.5  # standard errors
LEAST_WEIGHT, EXAMPLES = 0.01, 4
ENTRY = np.dtype([("confidence", "<f8"), ("prediction", "<u4")])


class Reading(NamedTuple):
    confidence: float
    prediction: FieldValue
    time: int  # in ms
    place: list[int]
    number: int  # among all its source's images, of which some may have no confidence


class Usual(NamedTuple):
    """What the reference images have taught."""

    mean: float
    limits: list[float]  # ascending
    evidence: dict[int | None, list[list[int]]]  # by class, with None for the rare ones: (grades, tests)

    @classmethod
    def of(cls, reference: NDArray[np.void]) -> Self:
        values, classes = reference["confidence"], reference["prediction"]
        limits = np.quantile(values, QUANTILES, method="lower") - MARGIN * abs(np.quantile(values, 0.5, method="lower"))
        is_below, weight = values < limits[:, None], _weight_of(values)

        def bound(members: NDArray[np.bool_], doubt: float) -> NDArray[np.float64]:
            return upper_bound(weight * is_below[:, members].sum(axis=1), weight * int(members.sum()), doubt)

        names, counts = np.unique(classes, return_counts=True)
        common = names[counts >= max(LEAST_IN_CLASS, LEAST_CLASS_SHARE * len(values))]
        usual: dict[int | None, NDArray[np.float64]] = {int(c): bound(classes == c, CLASS_DOUBT) for c in common}
        # A class that was seldom seen may be as hard as any other.
        is_rare = ~np.isin(classes, common)
        rare = [bound(is_rare, CLASS_DOUBT)] if is_rare.sum() >= LEAST_IN_CLASS else []
        usual[None] = np.max([*usual.values(), *rare], axis=0)
        overall, scale = bound(np.ones(len(values), bool), FEW_EVENTS), round(FULL_WEIGHT * weight)
        evidence = {
            name: (scale * evidence_by_grade(TESTS, np.maximum(own, overall)).T).tolist() for name, own in usual.items()
        }
        return cls(float((values / len(values)).sum()), limits[::-1].tolist(), evidence)

    def grade(self, confidence: float) -> int:
        return len(self.limits) - bisect_right(self.limits, confidence)


@stored_as("taught learnt sums run since first number examples")
@dataclass(slots=True)
class Progress:
    taught: int = 0  # images that were offered to the reference
    learnt: int = 0  # how many of them the tests go by
    sums: list[int] = field(default_factory=lambda: [0] * len(TESTS))
    run: int = 0  # images since all the sums were zero
    since: int = 0  # the time, the place and the number of the first of them
    first: list[int] = field(default_factory=list)
    number: int = 0
    examples: list[list[int]] = field(default_factory=list)


@dataclass(slots=True)
class ConfidenceTest:
    progress: Progress = field(default_factory=Progress)
    reference: bytearray = field(default_factory=bytearray)  # of ENTRY
    has_new_reference: bool = False  # since it was last stored
    _usual: Usual | None = None

    @property
    def usual(self) -> Usual | None:
        if self._usual is None and self.progress.learnt:
            self._usual = Usual.of(np.frombuffer(bytes(self.reference), ENTRY, self.progress.learnt))
        return self._usual

    def follow(
        self, readings: list[Reading], is_open: bool, threshold: int, may_be_late: bool
    ) -> Iterator[tuple[int, Extent | None]]:
        """Yields the index of each reading that opens the incident, with its extent, or that closes it, with None.

        Where readings `may_be_late`, those from before the onset say nothing of recovery.
        """
        progress = self.progress
        for at, reading in enumerate(readings):
            if is_open and may_be_late and reading.time < progress.since:
                continue
            prediction = zlib.crc32(str(as_text(reading.prediction)).encode())
            if usual := self.usual:
                grade = usual.grade(reading.confidence)
                evidence, sign = (usual.evidence.get(prediction) or usual.evidence[None])[grade], -1 if is_open else 1
                progress.sums = [max(0, total + sign * own) for total, own in zip(progress.sums, evidence, strict=True)]
                if not is_open:
                    self._advance_run(reading, grade)
            if not is_open:
                self._learn(reading.confidence, prediction)
            if min(progress.sums) >= RECOVERY_SHARE * threshold if is_open else max(progress.sums) >= threshold:
                is_open = not is_open
                yield at, self._open(reading) if is_open else None
                progress.sums, progress.run, progress.examples = [0] * len(TESTS), 0, []

    def _advance_run(self, reading: Reading, grade: int) -> None:
        progress = self.progress
        if not any(progress.sums):
            progress.run, progress.examples = 0, []
            return
        if not progress.run:
            progress.since, progress.first, progress.number = reading.time, reading.place, reading.number
        progress.run += 1
        if grade > 1:
            progress.examples = [*progress.examples[1 - EXAMPLES :], reading.place]

    def _learn(self, confidence: float, prediction: int) -> None:
        """Only the images from before the present run are learned from, since that may be the start of a fall."""
        progress = self.progress
        if progress.learnt == LAST_REFERENCE:
            return
        if progress.taught < LAST_REFERENCE:
            self.reference += np.array((confidence, prediction), ENTRY).tobytes()
            self.has_new_reference = True
        progress.taught += 1
        if progress.taught - progress.run >= (wanted := max(FIRST_REFERENCE, 2 * progress.learnt)):
            progress.learnt, self._usual = wanted, None

    def _open(self, reading: Reading) -> Extent:
        progress = self.progress
        if progress.learnt < LAST_REFERENCE:
            progress.taught -= progress.run
            del self.reference[progress.taught * ENTRY.itemsize :]
            self.has_new_reference = True
        examples = tuple(map(tuple, progress.examples))
        return Extent(None, (), progress.since, tuple(progress.first), examples, reading.number + 1 - progress.number)


def _weight_of(values: NDArray[np.float64]) -> float:
    """Returns how much of an independent observation an image is. Frames of one scene have much the same confidence."""
    ordered = np.sort(values)
    ranks = np.searchsorted(ordered, values) + np.searchsorted(ordered, values, "right") - len(values)
    correlation = float(ranks[1:] @ ranks[:-1] / max(ranks @ ranks, 1))
    if correlation < CHANCE_CORRELATION / math.sqrt(len(values)):
        return 1.0
    return max((1 - correlation) / (1 + correlation), LEAST_WEIGHT)

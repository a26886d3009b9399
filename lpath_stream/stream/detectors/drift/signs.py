"""Grades each image's signs of each named cause. A sign may be far too weak for an alert, and still add up."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import NDArray

from lpath_stream.common.fault_names import BLANK, NEW_CONTENT, OTHER
from lpath_stream.scoring.baseline import FEW_EVENTS, upper_bound
from lpath_stream.scoring.causes import CONTENT_WORDS, Symptoms
from lpath_stream.scoring.embeddings import worst_frequencies
from lpath_stream.scoring.rows import ROUNDING, Floats
from lpath_stream.scoring.scorer import Scorer
from lpath_stream.stream.cusum import Evidence, Grades, evidence_by_grade

# A sign's grade is the number of these quantiles of the calibration images that it exceeds.
QUANTILES = (0.8, 0.95, 0.99, 0.998)
# Each test of a sign waits for a stream in which these shares of the images have reached each grade.
SIGN_TESTS = np.array(
    [
        [0.1, 0.15, 0.25, 0.35],  # all show it
        [0, 0, 0, 0.08],  # a tenth does, beyond doubt
        [0, 0, 0.09, 0],  # a tenth does
        [0.3, 0.2, 0.1, 0],  # many do, a little
    ]
)
STRONG_GRADE = 3
LEAST_USUAL = 0.005  # the calibration rows come from other folds' classifiers, whose odds are a little off
FAULT_MARGIN = 1.5  # nats more for the top grade, which a few images of one class would otherwise reach
UNCOVERED = 0.4  # the most of a kind of image marked fine that `refit` fails to recognise
FAMILIAR_SURPRISE = 3.0  # content that is odder than this resembles faults by chance


@dataclass(frozen=True)
class Signs:
    """The signs are a blank frame, the odds of each fault, and the surprise of each view of content."""

    causes: list[str]  # of each sign
    views: list[str | None]  # of each sign of new content
    limits: Floats  # (signs, grades above 0)
    frequencies: Floats  # the same shape: how often the calibration images reach each grade
    usual: Floats  # an upper bound of that, for any mix of the normal classes

    @classmethod
    def of(cls, scorer: Scorer) -> Self:
        kept = scorer.calibration_rows
        if kept is None:
            zeros = np.zeros((1, len(QUANTILES)))
            return cls([BLANK], [None], zeros, zeros, zeros + LEAST_USUAL)
        symptoms = scorer.symptoms(kept.rows, kept.view_scores)
        causes, strengths, is_eligible = _strengths(symptoms, scorer.is_blank(kept.rows))
        limits = np.quantile(strengths, QUANTILES, axis=1, method="lower").T + ROUNDING
        limits[[cause != NEW_CONTENT for cause in causes], -1] += FAULT_MARGIN
        limits[0] = 0.5  # a blank frame has the top grade, whatever was fitted
        reached = _reached(limits, strengths, is_eligible)
        worst = worst_frequencies(reached.reshape(limits.size, -1), kept.embeddings).reshape(limits.shape)
        usual = np.maximum(upper_bound(reached.sum(axis=2), len(kept.rows), FEW_EVENTS), worst).clip(LEAST_USUAL)
        if (fine := scorer.fine_images) and fine.reach[0] > 0:  # what they show is normal, also where it is not excused
            rows = (fine.fine + fine.centre).astype(np.float32)
            _, strengths, is_eligible = _strengths(scorer.symptoms(rows), scorer.is_blank(rows))
            usual = np.maximum(usual, UNCOVERED * _reached(limits, strengths, is_eligible).mean(axis=2))
        content: list[str | None] = [view for view in symptoms.surprises if view in CONTENT_WORDS]
        views = [None] * (len(causes) - len(content)) + content
        return cls(causes, views, limits, reached.mean(axis=2), usual)

    @property
    def by_grade(self) -> Evidence:
        """Returns the evidence of each grade, as (tests, grades), sign by sign."""
        return np.vstack([evidence_by_grade(SIGN_TESTS, usual) for usual in self.usual])

    def grades(self, symptoms: Symptoms | None, is_blank: NDArray[np.bool_]) -> Grades:
        """Returns (signs, rows). `symptoms` may be None if a blank frame is the only sign."""
        if symptoms is None:
            return np.asarray(np.where(is_blank[None], len(QUANTILES), 0))
        _, strengths, is_eligible = _strengths(symptoms, is_blank)
        return np.asarray(_reached(self.limits, strengths, is_eligible).sum(axis=1))


def _reached(limits: Floats, strengths: Floats, is_eligible: NDArray[np.bool_]) -> NDArray[np.bool_]:
    """Tells whether each row reaches each grade of each sign, as (signs, grades above 0, rows)."""
    return (strengths[:, None] > limits[..., None]) & is_eligible[:, None]


def _strengths(symptoms: Symptoms, is_blank: NDArray[np.bool_]) -> tuple[list[str], Floats, NDArray[np.bool_]]:
    """Returns each sign's cause, its strength in each row, and whether it counts there."""
    is_credible = symptoms.has_named_fault | (symptoms.content_surprise < FAMILIAR_SURPRISE)
    signs = [(BLANK, is_blank.astype(np.float64), is_blank)]
    signs += [
        (fault, odds, is_likeliest & is_credible & ~is_blank)
        for fault, odds, is_likeliest in zip(symptoms.faults, symptoms.odds, symptoms.is_likeliest, strict=True)
        if fault != OTHER
    ]
    # Another camera's pictures may seem damaged, but in no way that the classifiers know.
    may_be_content = (symptoms.may_be_new_content | symptoms.resembles_no_fault) & ~is_blank
    signs += [
        (NEW_CONTENT, surprise, may_be_content)
        for view, surprise in symptoms.surprises.items()
        if view in CONTENT_WORDS
    ]
    causes, strengths, is_eligible = zip(*signs, strict=True)
    return list(causes), np.array(strengths), np.array(is_eligible)

"""All the drift tests of one calibration, and the cause that each of them speaks for."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from lpath_stream.common.fault_names import NEW_CONTENT, OTHER
from lpath_stream.scoring.rows import Floats
from lpath_stream.scoring.scorer import MAX_SCORE, Scorer
from lpath_stream.stream.cusum import Grades
from lpath_stream.stream.detectors.drift import clusters
from lpath_stream.stream.detectors.drift.events import P_VALUE_TESTS, Events
from lpath_stream.stream.detectors.drift.signs import SIGN_TESTS, Signs

NAMED_FIRST = 1  # of the causes; before them comes `other`, for the general tests
HIT_GRADES = 2  # that an image gains by belonging to a new cluster


class Graded(NamedTuple):
    signs: Grades  # (signs, images)
    cluster_surprises: Floats  # 0 for an image that must not count as new content


class Suite:
    """The general tests come first. The named ones follow: those of each sign, and last the clusters', if any."""

    def __init__(self, scorer: Scorer, signs: Signs, source: str | None) -> None:
        """`source` is one that is calibrated apart, or None."""
        self.scorer, self._is_apart = scorer, source is not None
        self.events, self.signs = Events.of(scorer, source), signs
        self.reference = None if self._is_apart else clusters.Reference.of(scorer)
        self.causes = list(dict.fromkeys([OTHER, *self.signs.causes]))
        self.by_grade = self.signs.by_grade
        self.by_outcome = clusters.evidence_by_outcome(len(self.reference.embeddings) if self.reference else 1)
        self.sign_of_test = np.repeat(np.arange(len(self.signs.causes)), len(SIGN_TESTS))
        named = [self.signs.causes[sign] for sign in self.sign_of_test] + ([NEW_CONTENT] if self.reference else [])
        self.cause_of_sign = np.array([self.causes.index(cause) for cause in self.signs.causes])
        self.cause_of_test = np.array([0] * self.events.tests + [self.causes.index(cause) for cause in named])
        self.first_tests = np.searchsorted(self.cause_of_test, range(len(self.causes)))
        self.signal_tests = slice(len(P_VALUE_TESTS), self.events.tests)
        self.named_tests = slice(self.events.tests, None)
        self.cluster_sign = self.signs.views.index(clusters.VIEW) if self.reference else 0

    @property
    def tests(self) -> int:
        return len(self.cause_of_test)

    @property
    def signals(self) -> int:
        return len(self.events.norm.baseline.steps)

    def grades_by_cause(self, p_values: Floats, signs: Grades, cluster_outcomes: NDArray[np.intp]) -> dict[str, Grades]:
        """Returns how strongly each image shows each cause."""
        grades = {OTHER: self.events.grades(p_values)}
        for cause, of_sign in zip(self.signs.causes, signs, strict=True):
            grades[cause] = np.maximum(grades.get(cause, 0), of_sign)
        if self.reference:
            grades[NEW_CONTENT] = grades[NEW_CONTENT] + HIT_GRADES * (cluster_outcomes >= clusters.HIT)
        return grades

    def grade(self, rows: NDArray[np.float32], scores: Floats, p_values: Floats, is_fine: NDArray[np.bool_]) -> Graded:
        """Grades the signs of each row. Rows that are like the images marked fine show none."""
        scorer, is_broken = self.scorer, scores == MAX_SCORE
        is_blank = is_broken & scorer.is_blank(rows) if is_broken.any() else is_broken
        symptoms = None
        if scorer.fine_images:  # one that scores as normal anyway was not excused, and may still have a sign
            is_fine = is_fine.copy()
            is_fine[~is_broken] |= scorer.fine_images.covers(rows[~is_broken].astype(np.float64), False)
        if len(self.signs.causes) > 1:
            symptoms = scorer.symptoms(np.where(is_broken[:, None], scorer.baseline.centre.astype(np.float32), rows))
        grades = np.where(is_fine | (is_broken & ~is_blank), 0, self.signs.grades(symptoms, is_blank))
        if self._is_apart:  # its own p-values keep each grade as rare as the test assumes
            grades = np.minimum(grades, (p_values <= self.signs.usual[..., None]).sum(axis=1))
        if not (self.reference and symptoms):
            return Graded(grades, np.zeros(len(rows)))
        is_eligible = symptoms.may_be_new_content & ~is_fine & ~is_broken
        return Graded(grades, np.where(is_eligible, symptoms.surprises[clusters.VIEW], 0))

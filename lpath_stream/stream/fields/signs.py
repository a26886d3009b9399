"""Packs how strongly an image shows each cause of drift into one integer."""

from collections.abc import Mapping

import numpy as np
from numpy.typing import NDArray

from lpath_stream.common.fault_names import STREAM_WORDS
from lpath_stream.stream.cusum import Grades

SIGNS = "signs"  # a column that `Detector.observe` may return. It is not logged
BITS = 3
SHIFTS = {cause: BITS * place for place, cause in enumerate(STREAM_WORDS)}


def packed(grades: Mapping[str, Grades]) -> NDArray[np.int64]:
    return np.asarray(sum(grade.astype(np.int64) << SHIFTS[cause] for cause, grade in grades.items()))


def grades_of(signs: NDArray[np.int64], cause: str) -> NDArray[np.int64]:
    return np.asarray((signs >> SHIFTS[cause]) % 2**BITS)

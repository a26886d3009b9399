"""Arithmetic whose result for a row doesn't depend on the other rows.

BLAS and NumPy's reductions choose their order of summation by the array's shape, which moves the last
bits of a row's result with the size of its batch. These add one column at a time.
"""

from typing import TypeAlias

import numpy as np
from numpy.typing import NDArray

Floats: TypeAlias = NDArray[np.float64]


def sum_columns(rows: Floats) -> Floats:
    total = np.zeros(len(rows))
    for column in rows.T:
        total += column
    return total


def multiply(rows: Floats, matrix: Floats) -> Floats:
    product = np.zeros((len(rows), matrix.shape[1]))
    for column, weights in zip(rows.T, matrix, strict=True):
        product += column[:, None] * weights
    return product


def overshoot(rows: Floats, low: Floats, high: Floats) -> Floats:
    """How far each row lies past the reference rows. Added to a score that stops growing there, it breaks ties."""
    return sum_columns(np.abs(rows - rows.clip(low, high)))

"""Provides arithmetic whose result for a row doesn't depend on the other rows.

BLAS and NumPy's reductions choose their order of summation by the array's shape, which moves the last bits of a row's
result with the size of its batch. These functions add one column at a time.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import TypeAlias

import numpy as np
from numpy.typing import NDArray

Floats: TypeAlias = NDArray[np.float64]

ROUNDING = 1e-4  # float32 statistics differ by less than this between devices

_any_order = ContextVar("any_order", default=False)


@contextmanager
def in_any_order() -> Iterator[None]:
    """Lets `multiply` use BLAS. Replay tolerates a difference in the last bits, and is several times faster so."""
    token = _any_order.set(True)
    try:
        yield
    finally:
        _any_order.reset(token)


def sum_columns(rows: Floats) -> Floats:
    total = np.zeros(len(rows))
    for column in rows.T:
        total += column
    return total


def multiply(rows: Floats, matrix: Floats) -> Floats:
    """Returns `rows @ matrix`. The product is column-major, which gives NumPy long inner loops over it."""
    if _any_order.get():
        return (matrix.T @ rows.T).T
    product = np.zeros((matrix.shape[1], len(rows)))
    for column, weights in zip(np.ascontiguousarray(rows.T), matrix, strict=True):
        product += weights[:, None] * column
    return product.T


def overshoot(rows: Floats, low: Floats, high: Floats) -> Floats:
    """Returns how far each row lies outside the reference rows' range.

    It breaks ties in a score that saturates there.
    """
    return sum_columns(np.abs(rows - rows.clip(low, high)))

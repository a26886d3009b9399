"""Arithmetic whose result for a row doesn't depend on the other rows.

BLAS and NumPy's reductions choose their order of summation by the array's shape, which moves the last
bits of a row's result with the size of its batch. These add one column at a time.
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
    """For replay, which allows for the last bits and is several times as quick with BLAS."""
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
    """The product lies column by column in memory, where NumPy's loops over it are long."""
    if _any_order.get():
        return (matrix.T @ rows.T).T
    product = np.zeros((matrix.shape[1], len(rows)))
    for column, weights in zip(np.ascontiguousarray(rows.T), matrix, strict=True):
        product += weights[:, None] * column
    return product.T


def overshoot(rows: Floats, low: Floats, high: Floats) -> Floats:
    """How far each row lies past the reference rows. Added to a score that stops growing there, it breaks ties."""
    return sum_columns(np.abs(rows - rows.clip(low, high)))

"""The embedding that is logged with each row, and what it tells about the kinds of normal image."""

from typing import TypeAlias

import numpy as np
from numpy.typing import NDArray

from lpath_stream.scoring.rows import Floats

Embeddings: TypeAlias = NDArray[np.int8]  # (images, length); the length is 0 where a bundle has none

SCALE = 127  # the length of an embedding
# A neighbourhood stands for one class among ten.
NEIGHBOURHOOD_SHARE, LEAST_NEIGHBOURS, MOST_NEIGHBOURHOODS = 0.1, 30, 256


def quantised(unit_vectors: NDArray[np.float32]) -> Embeddings:
    return np.rint(SCALE * np.nan_to_num(unit_vectors)).astype(np.int8)


def similarities(some: NDArray[np.generic], others: NDArray[np.generic]) -> NDArray[np.float32]:
    """Returns the dot products of vectors of whole numbers. They are exact in float32, in any order of summation."""
    return some.astype(np.float32, copy=False) @ others.astype(np.float32, copy=False).T


def matched(some: Embeddings, others: Embeddings) -> NDArray[np.intp]:
    """Returns the index of a similar one of `others` for each of `some`, such that all are used about equally often."""
    from scipy.optimize import linear_sum_assignment  # slow to import, and only `fit` needs it

    found, rounds = np.empty(len(some), np.intp), -(-len(some) // len(others))
    for first in range(rounds):
        found[first::rounds] = linear_sum_assignment(similarities(some[first::rounds], others), maximize=True)[1]
    return found


def neighbourhood_size(images: int) -> int:
    return min(images, max(LEAST_NEIGHBOURS, round(NEIGHBOURHOOD_SHARE * images)))


def worst_frequencies(events: NDArray[np.bool_], embeddings: Embeddings | None) -> Floats:
    """Returns how frequent each event is in the neighbourhood of similar images where it is most frequent.

    A stream of any mix of the normal kinds of image has it about that often at most. `events` is (events, images).
    """
    if embeddings is None:
        return np.zeros(len(events))
    count, size = len(embeddings), neighbourhood_size(len(embeddings))
    closeness = similarities(embeddings[:: -(-count // MOST_NEIGHBOURHOODS)], embeddings)
    is_member = closeness >= np.partition(closeness, -size, axis=1)[:, [-size]]
    return np.asarray((similarities(events, is_member) / is_member.sum(axis=1)).max(axis=1))

"""Finds groups of similar images that are far more common in a stream than among some reference images.

A group starts where an image's neighbours are all the stream's. Fisher's discriminant then tells it from the reference,
and it is cut off where the reference's images begin to mix in. It needs no image to be odd by itself.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.special import bdtrc

from lpath_stream.scoring.embeddings import Embeddings
from lpath_stream.scoring.rows import Floats

NEIGHBOURS, SMOOTHED_OVER, SMOOTHING = 10, 7, 0.6
SHRINKAGE, ROUNDS = 1.5, 3
GROWTH = 5  # a group reaches as far as its images are so many times as frequent as in the reference
SOFTNESS = 2  # images: cuts that are about as good as the best are averaged
# The direction and the cut were chosen on these same images, so the test must be far stricter than it seems.
CHANCE = 1e-7
LEAST_IMAGES, LEAST_REFERENCE, MOST_GROUPS, MOST_FAILURES = 5, 40, 8, 3
ROWS_AT_ONCE = 512


class Grown(NamedTuple):
    members: NDArray[np.intp]  # the most typical first
    reference_share: float


class Growth(NamedTuple):
    groups: list[Grown]
    novelty: Floats  # of each image: the share of the images around it that are the stream's


def grown_groups(stream: Embeddings, reference: Embeddings) -> Growth:
    """Takes distinct images."""
    count = len(stream)
    if count < LEAST_IMAGES or len(reference) < LEAST_REFERENCE:
        return Growth([], np.zeros(count))
    points = np.vstack([stream, reference]) - reference.mean(axis=0, dtype=np.float32)
    points /= np.linalg.norm(points, axis=1, keepdims=True) + 1e-9
    neighbours, is_stream = _nearest(points), np.arange(len(points)) < count
    novelty = is_stream[neighbours].mean(axis=1)[neighbours].mean(axis=1)
    covariance, centre = np.atleast_2d(np.cov(points[count:], rowvar=False)), points[count:].mean(axis=0)
    precision = np.linalg.inv(covariance + (SHRINKAGE * covariance.diagonal().mean() + 1e-9) * np.eye(len(covariance)))
    # Where the stream is much the larger, many places have no reference image nearby. The furthest from any goes first.
    promise = novelty - 0.1 * _highest(points, points[count:])[neighbours].mean(axis=1)

    groups, failures = list[Grown](), 0
    is_free, may_seed = np.ones(len(points), bool), is_stream.copy()
    while len(groups) < MOST_GROUPS and failures < MOST_FAILURES and may_seed.any():
        region = seeds = neighbours[np.where(may_seed, promise, -np.inf).argmax()]
        for _ in range(ROUNDS):
            if len(members := region[is_stream[region]]):
                scores = points @ (precision @ (points[members].mean(axis=0) - centre)).astype(np.float32)
                scores = (1 - SMOOTHING) * scores + SMOOTHING * scores[neighbours[:, 1 : SMOOTHED_OVER + 1]].mean(
                    axis=1
                )
                region = _cut(
                    np.flatnonzero(is_free)[np.argsort(-scores[is_free], kind="stable")], count, len(reference)
                )
        members = region[is_stream[region]]
        may_seed[seeds] = may_seed[region] = False
        if len(members) >= LEAST_IMAGES and _chance(len(members), len(region), count, len(points)) < CHANCE:
            groups.append(Grown(members, (len(region) - len(members)) / len(reference)))
            is_free[region] = False
        else:
            failures += 1
    return Growth(sorted(groups, key=lambda group: -len(group.members)), novelty[:count])


def _cut(ordered: NDArray[np.intp], count: int, references: int) -> NDArray[np.intp]:
    taken, sizes = np.cumsum(ordered < count), np.arange(1, len(ordered) + 1)
    gains = taken - GROWTH * (sizes - taken) * count / references
    weights = np.exp((gains - gains.max(initial=-np.inf)) / SOFTNESS)
    return ordered[: round(float(weights @ sizes / weights.sum())) if len(ordered) else 0]


def _chance(members: int, size: int, count: int, points: int) -> float:
    """Bounds the chance that a region of this size holds so many of the stream's images, if nothing has changed."""
    return float(bdtrc(members - 1, size, count / points))


def _nearest(points: NDArray[np.float32]) -> NDArray[np.intp]:
    """Returns each point's nearest, beginning with itself."""
    found = []
    for start in range(0, len(points), ROWS_AT_ONCE):
        distances = -points[start : start + ROWS_AT_ONCE] @ points.T
        near = np.argpartition(distances, NEIGHBOURS, axis=1)[:, :NEIGHBOURS]
        found.append(np.take_along_axis(near, np.take_along_axis(distances, near, 1).argsort(axis=1), 1))
    return np.vstack(found)


def _highest(points: NDArray[np.float32], others: NDArray[np.float32]) -> NDArray[np.float32]:
    starts = range(0, len(points), ROWS_AT_ONCE)
    return np.concatenate([(points[start : start + ROWS_AT_ONCE] @ others.T).max(axis=1) for start in starts])

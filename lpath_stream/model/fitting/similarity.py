"""Measures distances between images, in grey levels. It ignores brightness, which flickers between frames."""

from collections.abc import Iterator
from typing import TypeAlias

import numpy as np
from numpy.typing import NDArray

Thumbnails: TypeAlias = NDArray[np.uint8]  # (images, THUMBNAIL_SIDE²)
Indices: TypeAlias = NDArray[np.int64]
Distances: TypeAlias = NDArray[np.float32]

THUMBNAIL_SIDE = 16
ROUNDING = np.float32(0.5)  # nothing is closer than this
MOTION_SIDE, MOST_MOTION = 32, 3  # a frame may have moved by so many pixels of so many
# An image's nearest few are its copies if the next one is this many times as far.
JUMP, MOST_COPIES = 2.0, 32
TREES, LEAF_SIZE = 4, 1024
CHUNK = 8192


def thumbnails_of(pictures: NDArray[np.uint8]) -> Thumbnails:
    return _grey(pictures, THUMBNAIL_SIDE).round().astype(np.uint8).reshape(len(pictures), -1)


def distances(thumbnails: Thumbnails, first: Indices, second: Indices) -> Distances:
    pairs = zip(_chunks(first), _chunks(second), strict=True)
    spreads = [np.subtract(thumbnails[one], thumbnails[other], dtype=np.float32).std(axis=1) for one, other in pairs]
    apart: Distances = np.concatenate(spreads) + ROUNDING
    return apart


def steps(pictures: NDArray[np.uint8]) -> Distances:
    """Returns the distance from each picture to the next, once the camera's motion is undone."""
    grey = _grey(pictures, MOTION_SIDE)
    smooth = (grey[:, 1:, 1:] + grey[:, :-1, 1:] + grey[:, 1:, :-1] + grey[:, :-1, :-1]) / 4
    windows = [slice(start, start + smooth.shape[1] - 2 * MOST_MOTION, 2) for start in range(2 * MOST_MOTION + 1)]
    before = smooth[:-1, windows[MOST_MOTION], windows[MOST_MOTION]]
    moved = [(before - smooth[1:, down, across]).std(axis=(1, 2)) for down in windows for across in windows]
    nearest: Distances = np.min(moved, axis=0) + ROUNDING
    return nearest


def near_copies(thumbnails: Thumbnails, same_within: float, rng: np.random.Generator) -> Indices:
    """Returns the pairs of near copies, as (2, N).

    Chance neighbours come at all distances, whereas a few copies stand apart from the rest. Images closer than
    `same_within` are copies however many they are.
    """
    count = len(thumbnails)
    most = min(MOST_COPIES, count // 10)
    crowded_at = np.full(count, np.inf, np.float32)  # the distance within which an image has too many neighbours
    pairs, gaps, same = [], [], []
    for _ in range(TREES if count > LEAF_SIZE else 1):
        for leaf in _leaves(thumbnails, np.arange(count), rng):
            apart = _all_distances(_vectors(thumbnails, leaf))
            nearest = np.sort(np.partition(apart, most, axis=1)[:, : most + 1], axis=1)
            crowded_at[leaf] = np.minimum(crowded_at[leaf], nearest[:, -1])
            jumps = nearest[:, 1:] >= JUMP * nearest[:, :-1]
            limits = np.where(jumps, nearest[:, :-1], 0).max(axis=1, initial=0)
            first, second = np.nonzero(apart <= limits[:, None])
            pairs.append(leaf[np.stack([first, second])])
            gaps.append(apart[first, second])
            close = apart < same_within  # each is paired with the first of its kind alone, or pairs would explode
            same.append(np.stack([leaf, leaf[close.argmax(axis=1)]])[:, close.any(axis=1)])
    # One leaf may hold just a few of a camera's many shots, and they stand apart there.
    found = np.concatenate(pairs, axis=1)
    copies: Indices = np.concatenate([found[:, JUMP * np.concatenate(gaps) <= crowded_at[found[0]]], *same], axis=1)
    return copies


def _all_distances(vectors: NDArray[np.float32]) -> Distances:
    lengths = np.square(vectors).sum(axis=1)
    apart: Distances = (
        np.sqrt((lengths[:, None] + lengths - 2 * vectors @ vectors.T).clip(0)) / THUMBNAIL_SIDE + ROUNDING
    )
    np.fill_diagonal(apart, np.inf)
    return apart


def _leaves(thumbnails: Thumbnails, members: Indices, rng: np.random.Generator) -> Iterator[Indices]:
    """Halves the set along random directions, since comparing all pairs would take hours for a million."""
    if len(members) <= LEAF_SIZE:
        yield members
        return
    one, other = _vectors(thumbnails, rng.choice(members, 2, replace=False))
    places = np.concatenate([_vectors(thumbnails, chunk) @ (one - other) for chunk in _chunks(members)])
    for half in np.array_split(members[np.argsort(places, kind="stable")], 2):
        yield from _leaves(thumbnails, half, rng)


def _grey(pictures: NDArray[np.uint8], side: int) -> NDArray[np.float32]:
    cells = pictures.reshape(len(pictures), side, pictures.shape[1] // side, side, -1)
    grey: NDArray[np.float32] = np.einsum("nyaxb->nyx", cells, dtype=np.float32) / cells[0, 0, :, 0].size
    return grey


def _vectors(thumbnails: Thumbnails, members: Indices) -> NDArray[np.float32]:
    vectors = thumbnails[members].astype(np.float32)
    vectors -= vectors.mean(axis=1, keepdims=True)
    return vectors


def _chunks(members: Indices) -> list[Indices]:
    return [members[start : start + CHUNK] for start in range(0, len(members), CHUNK)]

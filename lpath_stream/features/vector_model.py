"""The statistics of the profile `vectors`, in NumPy alone: a linear VAE of the normalised vector, and its neighbours.

A linear VAE's optimum is probabilistic PCA, so it needs no training. Its prior has a mean for each class.
"""

import math
import warnings
from collections.abc import Collection
from dataclasses import dataclass
from functools import cached_property
from typing import Self, TypeAlias

import numpy as np
from numpy.typing import NDArray

from lpath_stream.common.stored import stored_as
from lpath_stream.errors import UsageError
from lpath_stream.inputs.preprocessing import Pixels
from lpath_stream.inputs.vectors import PACKED

Vectors: TypeAlias = NDArray[np.float32]  # (vectors, dimensions)

MOST_LATENTS, DECODER_VARIANCE = 128, 0.3  # the second in units of the mean variance within a class
NEIGHBOURS, MOST_IN_BANK = 20, 2048
CLUSTERS, CLUSTER_AXES, LEAST_IN_CLUSTER = 12, 24, 20  # they stand in for classes where there are no labels
EMBEDDING_LENGTH = 128
LEAST_SQUARE = 1e-5  # of a distance between unit vectors: below it there is only rounding
ROWS_AT_ONCE = 256

_UNFAMILIAR = ("less familiar things in the picture", "more familiar things in the picture")
WORDS = {
    "log_class_distance": _UNFAMILIAR,
    "class_ratio": ("less like any one known class", "more like one known class"),
    "log_neighbour_gap": _UNFAMILIAR,
    "log_residual": ("more that the fitted vectors can't explain", "less that the fitted vectors can't explain"),
    "log_latent_norm": ("further from its class's centre", "nearer to its class's centre"),
    "mean_entry": ("a vector with a higher mean", "a vector with a lower mean"),
    "spread_entries": ("a vector with more extreme entries", "a vector with less extreme entries"),
}
SCORED = list(WORDS)[:3]


@stored_as("mean classes axes variances bank projection")
@dataclass(frozen=True)
class VectorModel:
    """It is also the `Engine` of its bundle."""

    mean: Vectors  # (dimensions,)
    classes: Vectors  # each class's mean, less `mean`
    axes: Vectors  # (dimensions, latents): the principal axes within the classes
    variances: Vectors  # (latents + 1,): along each axis, and last the decoder's
    bank: Vectors  # fitted vectors, among which the neighbours are found
    projection: Vectors  # (dimensions, at most EMBEDDING_LENGTH): gives the embedding that is logged

    @classmethod
    def fit(cls, vectors: Vectors, labels: NDArray[np.intp] | None) -> Self:
        """Takes unit vectors in a random order."""
        mean = vectors.mean(axis=0)
        deviations = vectors - mean
        _, members = np.unique(_clusters(deviations) if labels is None else labels, return_inverse=True)
        classes = np.zeros((members.max() + 1, len(mean)), np.float32)
        np.add.at(classes, members, deviations)
        classes /= np.bincount(members)[:, None]
        within = deviations - classes[members]
        axes, variances = _principal_axes(within, MOST_LATENTS)
        noise = DECODER_VARIANCE * within.var(axis=0).mean() + LEAST_SQUARE / len(mean)
        # The axes that are left out have some variance too.
        noise += max(within.var(axis=0).sum() - variances.sum(), 0) / len(mean)
        variances = np.append(variances, noise).astype(np.float32)
        return cls(mean, classes, axes, variances, vectors[:MOST_IN_BANK].copy(), _random_projection(len(mean)))

    def statistics(self, vectors: Vectors) -> NDArray[np.float32]:
        """Returns the columns of `WORDS` for unit vectors."""
        deviations, noise = vectors - self.mean, self.variances[-1]
        latents, lengths = deviations @ self.axes, _squares(deviations)
        # By Woodbury's identity, a squared Mahalanobis distance is a length less what the latents explain.
        overall = lengths - _squares(latents * self._shrinkage)
        to_classes = overall[:, None] - 2 * (deviations @ self._class_directions.T) + self._class_lengths
        nearest = to_classes.argmin(axis=1)
        distance = to_classes[np.arange(len(vectors)), nearest].clip(0) + LEAST_SQUARE
        own = latents - self._class_latents[nearest]
        prior = _squares(own * np.sqrt(self.variances[:-1] * noise) / (self.variances[:-1] + noise)) + LEAST_SQUARE
        columns = [
            np.log(distance / noise / vectors.shape[1]) / 2,
            distance / (overall.clip(0) + distance),
            np.log(self._neighbour_gap(vectors)) / 2,
            np.log((distance - prior).clip(0) + 100 * LEAST_SQUARE) / 2,
            np.log(prior / noise) / 2,
            vectors.sum(axis=1) / math.sqrt(vectors.shape[1]),
            np.ptp(vectors, axis=1),
        ]
        return np.column_stack(columns).astype(np.float32)

    def embeddings(self, vectors: Vectors) -> Vectors:
        projected = (vectors - self.mean) @ self.projection
        return np.asarray(projected / np.sqrt(_squares(projected) + LEAST_SQUARE)[:, None])

    @property
    def device(self) -> str:
        return "cpu"

    @property
    def mapped_groups(self) -> Collection[str]:
        return ()

    def rows(self, pixels: Pixels) -> NDArray[np.float32]:
        vectors = normalised(np.ascontiguousarray(pixels, np.uint8).reshape(-1, 4 * len(self.mean)).view(PACKED))
        chunks = (vectors[start : start + ROWS_AT_ONCE] for start in range(0, max(len(vectors), 1), ROWS_AT_ONCE))
        return np.concatenate([np.hstack([self.statistics(chunk), self.embeddings(chunk)]) for chunk in chunks])

    def heat_maps(self, pixels: Pixels, group: str) -> list[NDArray[np.float32]]:
        raise UsageError("A vector has no heat map.")

    def reconstruct(self, pixels: Pixels) -> Pixels:
        raise UsageError("A vector has no picture to reconstruct.")

    def _neighbour_gap(self, vectors: Vectors) -> Vectors:
        """Returns the squared distance to the direction of the neighbours' weighted mean.

        A weight fades to nothing at the last neighbour, so that a tie for that place can't make the value jump.
        """
        cosines = vectors @ self.bank.T
        count = min(NEIGHBOURS + 1, len(self.bank))
        nearest = np.argpartition(cosines, -count, axis=1)[:, -count:]
        cosines = np.take_along_axis(cosines, nearest, axis=1)
        weights = cosines - cosines.min(axis=1, keepdims=True) + LEAST_SQUARE
        weights /= weights.sum(axis=1, keepdims=True)
        among = self._bank_cosines.take((len(self.bank) * nearest)[:, :, None] + nearest[:, None, :])
        length = np.sqrt(((among @ weights[:, :, None])[:, :, 0] * weights).sum(axis=1).clip(LEAST_SQUARE))
        return np.asarray((2 - 2 * (weights * cosines).sum(axis=1) / length).clip(0) + 100 * LEAST_SQUARE)

    @cached_property
    def _bank_cosines(self) -> Vectors:
        return self.bank @ self.bank.T

    @cached_property
    def _shrinkage(self) -> Vectors:
        return np.asarray(np.sqrt(self.variances[:-1] / (self.variances[:-1] + self.variances[-1])))

    @cached_property
    def _class_latents(self) -> Vectors:
        return self.classes @ self.axes

    @cached_property
    def _class_directions(self) -> Vectors:
        return np.asarray(self.classes - (self._class_latents * self._shrinkage**2) @ self.axes.T)

    @cached_property
    def _class_lengths(self) -> Vectors:
        return np.asarray((self._class_directions * self.classes).sum(axis=1))


def normalised(vectors: Vectors) -> Vectors:
    """Scales finite vectors to length 1. The first step keeps the squares from overflowing or vanishing."""
    vectors = vectors / np.abs(vectors).max(axis=1, keepdims=True)
    return np.asarray(vectors / np.sqrt(_squares(vectors))[:, None])


def _squares(vectors: Vectors) -> Vectors:
    return np.asarray(np.einsum("nd,nd->n", vectors, vectors))


def _principal_axes(deviations: Vectors, most: int) -> tuple[Vectors, Vectors]:
    from sklearn.utils.extmath import randomized_svd  # only `fit` needs it

    _, values, axes = randomized_svd(deviations, min(most, *deviations.shape), n_iter=2, random_state=0)
    return np.ascontiguousarray(axes.T), values**2 / len(deviations)


def _clusters(deviations: Vectors) -> NDArray[np.intp]:
    from sklearn.cluster import KMeans

    coarse = deviations @ _principal_axes(deviations, CLUSTER_AXES)[0]
    coarse /= np.sqrt(_squares(coarse) + LEAST_SQUARE)[:, None]
    count = int(np.clip(len(deviations) // LEAST_IN_CLUSTER, 2, CLUSTERS))
    with warnings.catch_warnings(action="ignore"):  # of fewer distinct vectors than clusters
        return np.asarray(KMeans(count, n_init=4, random_state=0).fit_predict(coarse))


def _random_projection(dimensions: int) -> Vectors:
    """It is not fitted, so a new class keeps its own directions, and a fitted vector looks like any other."""
    draws = np.random.default_rng(0).normal(size=(dimensions, min(dimensions, EMBEDDING_LENGTH)))
    return np.ascontiguousarray(np.linalg.qr(draws)[0], np.float32)

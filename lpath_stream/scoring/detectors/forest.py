"""Scores with PyOD's isolation forest, whose trees are flattened into arrays."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import NDArray

from lpath_stream.common.stored import stored_as
from lpath_stream.scoring.rows import Floats, overshoot, sum_columns

MAX_DEPTH = 8  # each tree is grown on 256 rows


@stored_as("roots children columns thresholds depths low high")
@dataclass(frozen=True)
class IsolationForest:
    roots: NDArray[np.int64]
    children: NDArray[np.int64]  # (nodes, 2); a leaf is its own child
    columns: NDArray[np.int64]
    thresholds: Floats
    depths: Floats  # at each leaf, over the mean depth of a random row
    low: Floats
    high: Floats

    @classmethod
    def fit(cls, rows: Floats) -> Self:
        from pyod.models.iforest import IForest

        trees = [tree.tree_ for tree in IForest(random_state=0).fit(rows).estimators_]
        roots = np.cumsum([0, *(tree.node_count for tree in trees[:-1])])
        children, depths = [], []
        for root, tree in zip(roots, trees, strict=True):
            pairs = np.stack([tree.children_left, tree.children_right], axis=1)
            children.append(root + np.where(pairs < 0, np.arange(len(pairs))[:, None], pairs))
            unbuilt = _mean_depth(tree.n_node_samples)
            depths.append((tree.compute_node_depths() - 1 + unbuilt) / unbuilt[0])
        return cls(
            roots,
            np.concatenate(children),
            np.concatenate([tree.feature for tree in trees]).clip(0),
            np.concatenate([tree.threshold for tree in trees]),
            np.concatenate(depths),
            rows.min(axis=0),
            rows.max(axis=0),
        )

    def score(self, rows: Floats) -> Floats:
        values = rows.clip(self.low, self.high).astype(np.float32)  # as scikit-learn's trees compare them
        nodes = np.tile(self.roots, (len(rows), 1))
        for _ in range(MAX_DEPTH):
            goes_right = np.take_along_axis(values, self.columns[nodes], axis=1) > self.thresholds[nodes]
            nodes = self.children[nodes, goes_right.astype(np.int64)]
        isolation = np.exp2(-sum_columns(self.depths[nodes]) / len(self.roots)) - 0.5
        return isolation + overshoot(rows, self.low, self.high)


def _mean_depth(counts: NDArray[np.int64]) -> Floats:
    """Returns the mean depth of a random tree over so many rows."""
    harmonic = np.log(np.maximum(counts - 1, 1)) + np.euler_gamma
    return np.where(counts <= 2, counts - 1.0, 2 * harmonic - 2 * (counts - 1) / counts)

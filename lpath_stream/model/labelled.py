"""Holds the labelled rows that a bundle has learned from, so that the next `refit` can add to them."""

import hashlib
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from lpath_stream.common.stored import stored_as
from lpath_stream.scoring.embeddings import Embeddings

KEY_BYTES = 16
MOST_ROWS_PER_LABEL = 10_000


@stored_as("parent lineage fine real")
@dataclass(frozen=True)
class Refit:
    """Records the bundle and the labels that `refit` made this bundle from."""

    parent: str  # its model id
    lineage: list[str]  # the parent, its parent, and so on
    # Of each label: how many `images` have it, and how many of those were flagged `before` and, held out, `after`.
    fine: dict[str, Any]
    real: dict[str, Any]


@stored_as("keys rows is_real", optional="embeddings")
@dataclass(frozen=True)
class LabelledRows:
    keys: NDArray[np.uint8]  # (rows, KEY_BYTES): which image each is, so that a later label replaces an earlier one
    rows: NDArray[np.float32]
    is_real: NDArray[np.bool_]
    embeddings: Embeddings | None = None  # if the bundle logs any

    @classmethod
    def of(
        cls,
        keys: Sequence[bytes],
        rows: NDArray[np.float32],
        is_real: Sequence[bool],
        embeddings: Embeddings | None = None,
    ) -> Self:
        packed = np.frombuffer(b"".join(keys), np.uint8).reshape(-1, KEY_BYTES)
        return cls(
            packed,
            rows,
            np.array(is_real, bool),
            embeddings if embeddings is not None and embeddings.shape[1] else None,
        )

    def __getitem__(self, chosen: NDArray[Any]) -> Self:
        return type(self)(*(column[chosen] for column in vars(self).values() if column is not None))

    def without(self, keys: Collection[bytes]) -> Self:
        return self[np.array([key.tobytes() not in keys for key in self.keys], bool)]

    def then(self, later: Self) -> Self:
        """Merges in later labels.

        Each image keeps its last label, and a label with too many rows keeps a random sample.
        """
        parts = zip(vars(self).values(), vars(later).values(), strict=True)
        joined = type(self)(*(np.concatenate(pair) for pair in parts if pair[0] is not None and pair[1] is not None))
        last = np.array(list({key.tobytes(): index for index, key in enumerate(joined.keys)}.values()), np.intp)
        drawn = np.random.default_rng(0).permutation(last)
        kept = [drawn[joined.is_real[drawn] == is_real][:MOST_ROWS_PER_LABEL] for is_real in (False, True)]
        return joined[np.sort(np.concatenate(kept))]


def key_for_logged(image_sha256: str) -> bytes:
    """Keys a logged image by its hash, so that an image that was sent twice counts once."""
    return key_for(image_sha256.encode(errors="replace"))


def key_for(content: bytes) -> bytes:
    return hashlib.sha256(content).digest()[:KEY_BYTES]

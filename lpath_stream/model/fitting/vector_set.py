"""Reads the normal vectors for `fit`, with their labels, and groups them into scenes."""

import hashlib
import os
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from lpath_stream.common.loggers import get_logger
from lpath_stream.errors import ImageError, UsageError
from lpath_stream.features.vector_model import Vectors, normalised
from lpath_stream.inputs.arrays import as_array
from lpath_stream.inputs.sources.vectors import Labelled, read_vectors
from lpath_stream.inputs.vectors import MOST_DIMENSIONS, PACKED, VectorInput, vector_of
from lpath_stream.model.fitting import similarity
from lpath_stream.model.fitting.rates import LEAST_IMAGES
from lpath_stream.model.fitting.scenes import scenes_of
from lpath_stream.model.fitting.similarity import Indices
from lpath_stream.settings.options import read_text

log = get_logger(__name__)

LEAST_A_CLASS = 3  # vectors, on average; with fewer, the labels are more likely ids
NAMED_FAULTS = 10
LEVELS_APART = 40  # the spread of the thumbnails that stand in for the vectors, in grey levels


@dataclass(frozen=True)
class VectorSet:
    ids: list[str]
    vectors: Vectors  # of length 1
    labels: Indices | None
    scene_of: Indices
    left_out: dict[str, int]


def read_vector_set(source: Any, labels: Any, most: int, independent: bool) -> VectorSet:
    """Keeps a random sample of at least `most` distinct vectors, in their order."""
    is_column = isinstance(labels, str | os.PathLike) and not Path(labels).is_file()
    found = read_vectors(source, os.fspath(labels) if is_column else None)
    if labels is not None and not is_column:
        found = _with_labels(found, _labels_of(labels))
    left_out = Counter(duplicates=0, unreadable=0)
    kept, share = dict[int, Labelled](), 1.0
    for entry in _readable(found, left_out):
        key = int.from_bytes(hashlib.sha256(entry.item.content).digest()[:8])  # type: ignore[arg-type]
        if key in kept:
            left_out["duplicates"] += 1
        elif key < share * 2**64:
            kept[key] = entry
        if len(kept) > 2 * most:
            share *= 0.6
            kept = {key: entry for key, entry in kept.items() if key < share * 2**64}
    if not kept:
        raise UsageError("No vector could be read. Check the source, and any warning above.")
    vectors = normalised(np.array([entry.item.content for entry in kept.values()]).view(PACKED))
    classes = _classes_of([entry.label for entry in kept.values()])
    log.info("Read the vectors", distinct=len(kept), dimensions=vectors.shape[1], **left_out)
    scene_of = np.arange(len(kept)) if independent or len(kept) < LEAST_IMAGES else _scenes(vectors)
    return VectorSet([entry.item.id for entry in kept.values()], vectors, classes, scene_of, dict(left_out))


def _labels_of(given: Any) -> Sequence[Any]:
    if not isinstance(given, str | os.PathLike):
        return list(given.to_pylist() if hasattr(given, "to_pylist") else as_array(given).tolist())
    try:
        path = Path(given)
        return list(np.load(path).tolist()) if path.suffix.lower() == ".npy" else read_text(path).strip().splitlines()
    except (OSError, ValueError, EOFError) as error:
        raise UsageError(
            f"The labels in {str(given)!r} can't be read ({error}). Give a .npy of numbers or texts, or a line each."
        ) from error


def _with_labels(found: Iterator[Labelled], labels: Sequence[Any]) -> Iterator[Labelled]:
    count = 0
    for count, entry in enumerate(found, 1):
        if count <= len(labels):
            yield entry._replace(label=labels[count - 1])
    if count != len(labels):
        raise UsageError(f"There are {count:,} vectors and {len(labels):,} labels. Give one for each, and no heading.")


def _readable(found: Iterator[Labelled], left_out: Counter[str]) -> Iterator[Labelled]:
    """Yields each vector as its bytes. Vectors of two lengths are of two models, so that is refused."""
    reader: VectorInput | None = None
    for entry in found:
        try:
            vector = vector_of(entry.item.image())
            if reader is None and not 2 <= len(vector) <= MOST_DIMENSIONS:
                raise UsageError(
                    f"A vector must have 2 to {MOST_DIMENSIONS:,} numbers, and these have {len(vector):,}."
                )
            if (reader := reader or VectorInput(len(vector))).dimensions != len(vector):
                raise UsageError(
                    f"The vector {entry.item.id!r} has {len(vector):,} numbers, and those before it have "
                    f"{reader.dimensions:,}. Give the vectors of one model."
                )
            yield entry._replace(item=type(entry.item)(entry.item.id, reader.pixels(vector)))
        except ImageError as error:
            left_out["unreadable"] += 1
            if left_out["unreadable"] <= NAMED_FAULTS:
                log.warning(f"Left out {entry.item.id!r}: {error}", error=error.code)


def _classes_of(labels: list[Any]) -> Indices | None:
    """A vector without a label, among others that have one, joins a class of the unlabelled."""
    names, classes = np.unique([str(label) for label in labels], return_inverse=True)
    if len(names) * LEAST_A_CLASS > len(labels) > 1:
        log.warning("The labels are left out, since there are almost as many as vectors", labels=len(names))
        return None
    return classes if len(names) > 1 else None


def _scenes(vectors: Vectors) -> Indices:
    """Finds near copies and video frames as for images, on a random projection that keeps the vectors' distances."""
    axes = np.random.default_rng(0).normal(size=(vectors.shape[1], similarity.THUMBNAIL_SIDE**2)).astype(np.float32)
    projected = (vectors - vectors.mean(axis=0)) @ axes
    thumbnails = (128 + projected * LEVELS_APART / max(projected.std(), 1e-9)).clip(0, 255).round().astype(np.uint8)
    order = np.arange(len(vectors))
    return scenes_of(thumbnails, similarity.distances(thumbnails, order[:-1], order[1:]), order)

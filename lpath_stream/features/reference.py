"""Fits the statistics that are distances from the normal images, or are learnt from corrupted copies of them."""

from collections.abc import Callable, Iterable, Mapping
from typing import NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray

from lpath_stream.common.stored import under
from lpath_stream.features.config import FeatureConfig
from lpath_stream.features.contrast import Examples, Learnt
from lpath_stream.features.corruptions.copies import Copier
from lpath_stream.features.engines.torch_engine import TorchEngine
from lpath_stream.features.group import distances_of, group_named
from lpath_stream.features.norms import Columns
from lpath_stream.features.vae.building import Indices
from lpath_stream.features.weights import Weights, weights_of
from lpath_stream.inputs.preprocessing import Pixels


class FittedReference(NamedTuple):
    weights: Weights
    rows: NDArray[np.float32]


def measure_reference(engine: TorchEngine, batches: Iterable[Pixels], count: int, only: str | None = None) -> Columns:
    """Returns the statistics of `count` images, or those of one group. For a distance, it returns the input vectors."""
    columns: Columns = {}
    filled = 0
    for batch in batches:
        for measured in engine.measure(batch, only):
            for name, values in measured.items():
                is_large = values.ndim > 2  # a vector for each place: there may be a gigabyte of them
                if name not in columns:
                    columns[name] = torch.empty(
                        (count, *values.shape[1:]), dtype=torch.half if is_large else torch.float
                    )
                columns[name][filled : filled + len(values)] = values.clamp(-6e4, 6e4) if is_large else values
            filled += len(values)
    return columns


def measure_examples(
    engine: TorchEngine, copier: Copier, read: Callable[[Indices], Iterable[Pixels]], measured: Columns
) -> dict[str, Examples]:
    """Returns each classifier's training set: the `measured` images and corrupted copies of them.

    `read` gives the images' pixels.
    """
    count = len(next(iter(measured.values())))
    found = {}
    for name in engine.config.groups:
        group = group_named(name)
        if not (corruptions := group.corruptions(engine.config)):
            continue
        sources = [np.resize(copier.rng.permutation(count), kind.copies_of(count)) for kind in corruptions]
        corrupt = copier.with_tiles if group.needs == "tiles" else copier.with_picture
        batches = (
            corrupt(batch, kind.apply) for kind, at in zip(corruptions, sources, strict=True) for batch in read(at)
        )
        copies = measure_reference(engine, batches, sum(map(len, sources)), only=name)
        labels = torch.tensor(np.repeat(np.arange(len(sources) + 1), [count, *map(len, sources)]))
        origins = torch.tensor(np.concatenate([np.arange(count), *sources]))
        priors = torch.tensor([kind.prior for kind in corruptions], dtype=torch.float32)
        for key in group.distances:
            found[key] = Examples(torch.cat([measured[key], copies.pop(key)]), labels, origins, priors)
    return found


def fit_reference(
    config: FeatureConfig,
    measured: Columns,
    folds: NDArray[np.int64],
    kept: NDArray[np.bool_] | None = None,
    examples: Mapping[str, Examples] | None = None,
) -> FittedReference:
    """Fits the distances on the `kept` images, or on all. The rows that it returns hold out-of-fold values."""
    chosen = slice(None) if kept is None else torch.tensor(kept)
    weights: Weights = {}
    columns = []
    distances = distances_of(config)
    for name, values in measured.items():
        if (distance := distances.get(name)) is None:
            columns.append(values[chosen])
            continue
        if isinstance(distance, Learnt):
            assert examples is not None
            columns.append(distance.cross_learn(examples[name], torch.tensor(folds))[chosen])
        else:
            columns.append(distance.cross_fit(values[chosen], torch.tensor(folds)[chosen]))
        weights |= under(name, weights_of(distance))
    return FittedReference(weights, torch.column_stack(columns).numpy())

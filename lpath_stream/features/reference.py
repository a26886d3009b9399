"""Fits the statistics that are distances from the normal images."""

from collections.abc import Callable, Iterable, Mapping
from typing import NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray

from lpath_stream.features.config import FeatureConfig
from lpath_stream.features.contrast import Contrast, Spoilt
from lpath_stream.features.engines.torch_engine import TorchEngine
from lpath_stream.features.group import distances_of
from lpath_stream.features.norms import Columns
from lpath_stream.features.spoiling.copies import Copier
from lpath_stream.features.vae.building import Indices
from lpath_stream.features.weights import Weights, weights_of
from lpath_stream.images.recipe import Pixels
from lpath_stream.stored import under

LEAST_COPIES_OF_ONE, MOST_COPIES_OF_ONE, ENOUGH_COPIES, MOST_COPIES = 3, 20, 3000, 40_000


class FittedReference(NamedTuple):
    weights: Weights
    rows: NDArray[np.float32]


def measure_reference(engine: TorchEngine, batches: Iterable[Pixels], count: int) -> Columns:
    """Each statistic of `count` images; in the place of a distance, the vectors that it is taken of."""
    columns: Columns = {}
    filled = 0
    for batch in batches:
        for measured in engine.measure(batch):
            for name, values in measured.items():
                halved = values.ndim > 2  # a vector for each place: there may be a gigabyte of them
                if name not in columns:
                    columns[name] = torch.empty((count, *values.shape[1:]), dtype=torch.half if halved else torch.float)
                columns[name][filled : filled + len(values)] = values.clamp(-6e4, 6e4) if halved else values
            filled += len(values)
    return columns


def measure_spoilt(
    engine: TorchEngine, copier: Copier, read: Callable[[Indices], Iterable[Pixels]], count: int
) -> dict[str, Spoilt]:
    """For each `Contrast`, the vectors of spoilt copies of the `count` images that `read` gives."""
    copies = min(max(LEAST_COPIES_OF_ONE * count, min(MOST_COPIES_OF_ONE * count, ENOUGH_COPIES)), MOST_COPIES)
    sources, found = np.arange(copies) % count, {}
    for name, distance in distances_of(engine.config).items():
        if isinstance(distance, Contrast):
            batches = (distance.spoil(copier, batch) for batch in read(sources))
            vectors = [columns[name] for batch in batches for columns in engine.measure(batch, only=name)]
            found[name] = Spoilt(torch.cat(vectors), torch.tensor(sources))
    return found


def fit_reference(
    config: FeatureConfig,
    measured: Columns,
    folds: NDArray[np.int64],
    kept: NDArray[np.bool_] | None = None,
    spoilt: Mapping[str, Spoilt] | None = None,
) -> FittedReference:
    """On the images that are `kept`, or on all. An image's distances in `rows` are from the other folds."""
    chosen = slice(None) if kept is None else torch.tensor(kept)
    weights: Weights = {}
    columns, distances = [], distances_of(config)
    for name, values in measured.items():
        if (distance := distances.get(name)) is None:
            columns.append(values[chosen])
            continue
        if isinstance(distance, Contrast):
            assert spoilt is not None
            columns.append(distance.cross_learn(values, torch.tensor(folds), spoilt[name])[chosen])
        else:
            columns.append(distance.cross_fit(values[chosen], torch.tensor(folds)[chosen]))
        weights |= under(name, weights_of(distance))
    return FittedReference(weights, torch.stack(columns, dim=1).numpy())

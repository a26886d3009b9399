"""Trains the flaw network, and finds what it would say of each reference image if it had not been trained on that."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import torch

from lpath_stream.common.loggers import get_logger
from lpath_stream.features.devices import choose_device
from lpath_stream.features.flaws.training import train_flaw_network
from lpath_stream.features.groups.defects import flaw_columns
from lpath_stream.features.norms import Columns
from lpath_stream.features.pretrained.tiling import FLAW_KINDS, pictures_of
from lpath_stream.features.weights import Weights, weights_of
from lpath_stream.inputs.preprocessing import Pixels
from lpath_stream.model.fitting.pixel_store import PixelStore
from lpath_stream.model.fitting.settings import FitSettings
from lpath_stream.model.fitting.similarity import Indices
from lpath_stream.model.fitting.splits import Splits

log = get_logger(__name__)


class LearntFlaws(NamedTuple):
    weights: Weights
    unseen: Columns  # in place of what the extractor measures for the reference images


def learn_flaws(store: PixelStore, splits: Splits, settings: FitSettings, device_name: str) -> LearntFlaws:
    """Trains a network on each half of the scenes, and lets it judge the other half. The bundle keeps one of them."""
    log.info("Learning painted flaws")
    device = choose_device(device_name)
    odds = torch.zeros(len(splits.reference), store.preprocessing.patches, len(FLAW_KINDS))
    for half in (1, 0):
        is_trained = splits.folds % 2 == half
        grey = [
            picture.mean(axis=2).round().astype(np.uint8) for picture in _pictures(store, splits.reference[is_trained])
        ]
        network = train_flaw_network(grey, settings.epochs, settings.seed, device)
        others = np.flatnonzero(~is_trained)
        for index, picture in zip(others, _pictures(store, splits.reference[others]), strict=True):
            found = network.odds(torch.tensor(picture, device=device)).flatten(0, 1)
            odds[index, : len(found)] = found.cpu()
    return LearntFlaws(weights_of(network), flaw_columns(odds))


def _pictures(store: PixelStore, indices: Indices) -> Iterator[Pixels]:
    for batch in store.batches(indices, "reading"):
        yield from pictures_of(store.preprocessing.parts(batch))

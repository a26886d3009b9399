"""Trains the flaw networks, and has each reference image judged by the one that was not trained on it."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import torch
from torch import nn

from lpath_stream.common.loggers import get_logger
from lpath_stream.features.devices import choose_device
from lpath_stream.features.flaws.network import NETWORKS, patch_odds
from lpath_stream.features.flaws.training import train_flaw_network
from lpath_stream.features.groups.defects import FLAW_ODDS
from lpath_stream.features.norms import Columns
from lpath_stream.features.pretrained.tiling import pictures_of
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
    """Trains a network on each half of the scenes, and lets it judge the other half.

    A new image gets the mean of both, which varies less than either. So the threshold errs on the quiet side.
    """
    log.info("Learning painted flaws")
    device, networks = choose_device(device_name), nn.ModuleList()
    odds = torch.zeros(len(splits.reference), store.preprocessing.patches)
    for share in range(NETWORKS):
        is_judged = splits.folds % NETWORKS == share
        others = list(_pictures(store, splits.reference[~is_judged]))
        networks.append(network := train_flaw_network(others, settings.epochs, settings.seed + share, device))
        for index, picture in zip(
            np.flatnonzero(is_judged), _pictures(store, splits.reference[is_judged]), strict=True
        ):
            found = patch_odds([network], torch.tensor(picture, device=device)).flatten()
            odds[index, : len(found)] = found.cpu()
    return LearntFlaws(weights_of(networks), {FLAW_ODDS: odds})


def _pictures(store: PixelStore, indices: Indices) -> Iterator[Pixels]:
    for batch in store.batches(indices, "reading"):
        yield from pictures_of(store.preprocessing.parts(batch))

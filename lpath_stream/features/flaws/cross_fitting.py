"""Trains the flaw networks, and has each reference image judged by the one that was not trained on it."""

from collections.abc import Callable, Iterable, Iterator
from typing import NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from torch import nn

from lpath_stream.common.loggers import get_logger
from lpath_stream.features.devices import choose_device
from lpath_stream.features.flaws.network import NETWORKS, patch_odds
from lpath_stream.features.flaws.training import train_flaw_network
from lpath_stream.features.groups.defects import FLAW_ODDS
from lpath_stream.features.norms import Columns
from lpath_stream.features.pretrained.tiling import pictures_of
from lpath_stream.features.vae.building import Indices
from lpath_stream.features.weights import Weights, weights_of
from lpath_stream.inputs.preprocessing import Pixels, Preprocessing

log = get_logger(__name__)


class LearntFlaws(NamedTuple):
    weights: Weights
    unseen: Columns  # in place of what the extractor measures for the reference images


def learn_flaws(
    preprocessing: Preprocessing,
    read: Callable[[Indices], Iterable[Pixels]],
    folds: NDArray[np.int64],
    epochs: int | None,
    seed: int,
    device_name: str,
) -> LearntFlaws:
    """Trains a network on each half of the scenes, and lets it judge the other half.

    A new image gets the mean of both, which varies less than either. So the threshold errs on the quiet side.
    `read` gives the pixels of the images at these places in `folds`.
    """

    def pictures(indices: Indices) -> Iterator[Pixels]:
        for batch in read(indices):
            yield from pictures_of(preprocessing.parts(batch))

    log.info("Learning painted flaws")
    device, networks = choose_device(device_name), nn.ModuleList()
    odds = torch.zeros(len(folds), preprocessing.patches)
    for share in range(NETWORKS):
        judged, others = np.flatnonzero(folds % NETWORKS == share), np.flatnonzero(folds % NETWORKS != share)
        networks.append(network := train_flaw_network(list(pictures(others)), epochs, seed + share, device))
        for index, picture in zip(judged, pictures(judged), strict=True):
            found = patch_odds([network], torch.tensor(picture, device=device)).flatten()
            odds[index, : len(found)] = found.cpu()
    return LearntFlaws(weights_of(networks), {FLAW_ODDS: odds})

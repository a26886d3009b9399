"""Classifies the tiles' DCT spectrum as normal or as corrupted."""

import torch

from lpath_stream.features.contrast import CorruptionClassifier
from lpath_stream.features.group import Group, Inputs
from lpath_stream.features.norms import Columns
from lpath_stream.features.tile_spectra import LEAST_ENERGY, softness

WORDS = {"grain_odds": ("more like a picture with damaged pixels", "less like a picture with damaged pixels")}


def measure(inputs: Inputs) -> Columns:
    usual, most = inputs.tile_spectra
    strengths = torch.cat([usual[:, 1:] + LEAST_ENERGY, most[:, 1:] + 1], dim=1).log() / 2
    return {"grain_odds": torch.cat([strengths, 2 * softness(usual).log()[:, None]], dim=1)}


GROUP = Group(
    lambda config: WORDS,
    measure,
    "tiles",
    {"grain_odds": CorruptionClassifier},
)

"""Classifies an image as upright, or as mirrored or rotated."""

import torch

from lpath_stream.features.contrast import CorruptionClassifier
from lpath_stream.features.group import Group

LARGE_SHAPES = 32  # the first latents
GROUP = Group(
    lambda config: {"turned_odds": ("more like a mirrored or turned picture", "more like an upright picture")},
    lambda inputs: {
        "turned_odds": torch.cat([inputs.hidden, inputs.mean[:, :LARGE_SHAPES], inputs.handcrafted], dim=1)
    },
    distances={"turned_odds": CorruptionClassifier},
    uses_vae=True,
)

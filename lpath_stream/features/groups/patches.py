"""Scores an image's most anomalous patches, using a pretrained embedding."""

import math

import torch
from torch import Tensor

from lpath_stream.features.distances import NearestDistance
from lpath_stream.features.group import Group, Inputs


def heat_map(inputs: Inputs) -> Tensor:
    """Maps each patch's distance.

    It reaches 1 at a squared distance of 1, where no normal patch is within 60 degrees.
    """
    squares = inputs.distances["log_patch_gap"].by_place(inputs.embed()[1])
    count = int(squares.shape[1])
    usual = squares.topk((count + 1) // 2, largest=False).values[:, -1:]  # the median, which ONNX lacks
    return torch.unflatten((squares - usual) / (1 - usual).clamp_min(0.1), 1, (math.isqrt(count), -1))


GROUP = Group(
    lambda config: {"log_patch_gap": ("a spot that looks less familiar", "fewer unfamiliar spots")},
    lambda inputs: {"log_patch_gap": inputs.embed()[1]},
    "large",
    {"log_patch_gap": lambda: NearestDistance(most=16_384)},
    heat_map,
)

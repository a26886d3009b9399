"""Finds defects and wrong parts in patch embeddings at three depths.

No single depth or distance suits every surface.
"""

from typing import cast

import torch
from torch import Tensor

from lpath_stream.features.group import Group, Inputs
from lpath_stream.features.norms import Columns
from lpath_stream.features.pretrained.patch_distances import PatchDistance, PatchGaussian, PatchMemory

WORDS = {
    "log_grain_gap": ("a spot whose grain is less familiar", "fewer spots of unfamiliar grain"),
    "log_mark_gap": ("a mark that is less familiar", "fewer unfamiliar marks"),
    "log_mark_distance": ("a mark that stands out more", "fewer marks that stand out"),
    "log_part_gap": ("a part that is less familiar", "fewer unfamiliar parts"),
}


def measure(inputs: Inputs) -> Columns:
    early, middle, late = inputs.tokens().patches
    return dict(zip(WORDS, (early, middle, middle, late), strict=True))


def heat_map(inputs: Inputs) -> list[Tensor]:
    heats = [cast(PatchDistance, inputs.distances[name]).heat(vectors) for name, vectors in measure(inputs).items()]
    on_grids = zip(torch.stack(heats).mean(dim=0), inputs.tokens().grids, strict=True)
    return [heat[: rows * columns].view(rows, columns) for heat, (rows, columns) in on_grids]


KINDS = (PatchMemory, PatchMemory, PatchGaussian, PatchMemory)
GROUP = Group(lambda config: WORDS, measure, "patches", dict(zip(WORDS, KINDS, strict=True)), heat_map)

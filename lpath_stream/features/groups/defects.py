"""Finds defects and wrong parts in patch embeddings at three depths, and thin flaws with the flaw network.

No single depth or distance suits every surface.
"""

from typing import cast

import torch
from torch import Tensor

from lpath_stream.features.flaws.odds import FlawOdds
from lpath_stream.features.group import Group, Inputs
from lpath_stream.features.norms import Columns
from lpath_stream.features.pretrained.patch_distances import PatchDistance, PatchGaussian, PatchMemory

WORDS = {
    "log_grain_gap": ("a spot whose grain is less familiar", "fewer spots of unfamiliar grain"),
    "log_mark_gap": ("a mark that is less familiar", "fewer unfamiliar marks"),
    "log_mark_distance": ("a mark that stands out more", "fewer marks that stand out"),
    "log_part_gap": ("a part that is less familiar", "fewer unfamiliar parts"),
}
FLAW_ODDS = "log_flaw_odds"
FLAW_WORDS = {FLAW_ODDS: ("more like a crack, a pit or a stain", "less like a crack, a pit or a stain")}


def measure(inputs: Inputs) -> Columns:
    early, middle, late = inputs.tokens().patches
    columns = dict(zip(WORDS, (early, middle, middle, late), strict=True))
    return columns | {FLAW_ODDS: inputs.tokens().flaws} if inputs.config.has_flaw_network else columns


def heat_map(inputs: Inputs) -> list[Tensor]:
    heats = [cast(PatchDistance, inputs.distances[name]).heat(vectors) for name, vectors in measure(inputs).items()]
    on_grids = zip(torch.stack(heats).sum(dim=0) / len(WORDS), inputs.tokens().grids, strict=True)
    return [heat[: rows * columns].view(rows, columns) for heat, (rows, columns) in on_grids]


KINDS = (PatchMemory, PatchMemory, PatchGaussian, PatchMemory, FlawOdds)
GROUP = Group(
    lambda config: WORDS | FLAW_WORDS if config.has_flaw_network else WORDS,
    measure,
    "patches",
    dict(zip(WORDS | FLAW_WORDS, KINDS, strict=True)),
    heat_map,
)

"""Classifies pixel-level faults from tiles at the image's own resolution, since downscaling erases them."""

import math
from itertools import pairwise

import torch
from torch import Tensor

from lpath_stream.common.fault_names import FAULT_WORDS, odds_column
from lpath_stream.features.corruptions import tiles
from lpath_stream.features.corruptions.copies import Corruption
from lpath_stream.features.fault_classifier import FaultClassifier
from lpath_stream.features.group import Group, Inputs
from lpath_stream.features.handcrafted import cosines
from lpath_stream.features.norms import Columns
from lpath_stream.features.tile_spectra import LEAST_ENERGY, softness
from lpath_stream.inputs.tiles import JPEG_BLOCK, TILE_SIDE

COPIES = 1500
CORRUPTIONS = {
    "blur": Corruption(tiles.blur, COPIES, COPIES, prior=-1.5),  # `focus` ranks blur better; this names it
    "noise": Corruption(tiles.noise, COPIES, COPIES, prior=1),
    "compression": Corruption(tiles.compression, COPIES, COPIES, prior=1.5),
    "other": Corruption(tiles.other, COPIES, COPIES, prior=-1),
}
WORDS = {
    "pixel_odds": ("more like a picture with faulty pixels", "less like a picture with faulty pixels"),
    **{odds_column("pixel_odds", name): (FAULT_WORDS[name], f"less sign of {name}") for name in CORRUPTIONS},
    "log_grain": ("more fine detail", "less fine detail"),
}
# The share of blocks in which a pattern has these energies shows which patterns an encoder has rounded to nothing.
PRESENT_ENERGIES, LEAST_SHARE = (8, 200), 0.02
RINGS = (0, 1.5, 3, 4.5, 6.5, 10)  # bounds, in half waves a block
SHRINKAGE = 0.03
BLANK_MARGIN = 0.01  # above rounding, and below one pixel that is one level off


def measure(inputs: Inputs) -> Columns:
    energies = _block_energies(inputs.parts.tiles)
    usual = energies.mean(dim=1)
    shares = [(energies / (energies + energy)).mean(dim=1) + LEAST_SHARE for energy in PRESENT_ENERGIES]
    patterns = [part[:, 1:].log() for part in (usual + LEAST_ENERGY, energies.amax(dim=1) + 1, *shares)]
    return {
        "pixel_odds": torch.cat([*patterns, *_extreme_blocks(energies), softness(usual).log()[:, None]], dim=1),
        "log_grain": (usual[:, 1:].sum(dim=1) + LEAST_ENERGY).log(),
    }


def _block_energies(planes: Tensor) -> Tensor:
    """Returns the squared DCT coefficients of each block, (B, blocks, coefficients), in tile order."""
    count = int(planes.shape[1])
    across = TILE_SIDE // JPEG_BLOCK
    blocks = planes.reshape(-1, count * across, JPEG_BLOCK, across, JPEG_BLOCK).transpose(2, 3)
    basis = cosines(JPEG_BLOCK, planes.device)
    return ((blocks.reshape(-1, count * across**2, JPEG_BLOCK**2).float() - 128) @ torch.kron(basis, basis)).square()


def _extreme_blocks(energies: Tensor) -> list[Tensor]:
    """Summarises the flattest and the sharpest blocks, because noise shows in the former and blur in the latter."""
    places = torch.arange(JPEG_BLOCK, device=energies.device)
    waves = (places[:, None] ** 2 + places**2).flatten()
    rings = torch.stack([(waves > low**2) & (waves <= high**2) for low, high in pairwise(RINGS)]).float()
    by_block = (rings / rings.sum(dim=1, keepdim=True)) @ energies.transpose(1, 2) + 1  # (B, rings, blocks)
    blocks = by_block.log() / 2
    by_tile = torch.unflatten(blocks, 2, (-1, (TILE_SIDE // JPEG_BLOCK) ** 2)).mean(dim=3)
    falls = [strengths[:, 1:] - strengths[:, :-1] for strengths in (blocks, by_tile)]
    extremes = [end for part in (blocks, by_tile, *falls) for end in (part.amin(dim=2), part.amax(dim=2))]
    return [*extremes, blocks.mean(dim=2), (1 / by_block).mean(dim=2).log()]


GROUP = Group(
    lambda config: WORDS,
    measure,
    "tiles",
    {"pixel_odds": lambda: FaultClassifier(direct=1, exact=1, shrinkage=SHRINKAGE)},
    # Plain paper is flat once it is reduced, but its tiles are not.
    blank_limits=lambda config: {"log_grain": math.log(LEAST_ENERGY) + BLANK_MARGIN},
    corruptions=lambda config: list(CORRUPTIONS.values()),
)

"""How soft the tiles are, by middle frequencies against low ones. JPEG leaves little of the highest."""

import torch

from lpath_stream.features.group import Group, Inputs
from lpath_stream.features.norms import Columns
from lpath_stream.features.traits import both_ways, cosines
from lpath_stream.images.tiles import JPEG_BLOCK, TILE_SIDE

LOW, MIDDLE = (0.5, 2.5), (4.1, 7.0)  # half waves in a block
LEAST_STRENGTH = 0.05  # grey levels


def measure(inputs: Inputs) -> Columns:
    tiles, device = inputs.parts.tiles.float(), inputs.parts.tiles.device
    places = torch.arange(TILE_SIDE, device=device)
    block, within = places // JPEG_BLOCK, places % JPEG_BLOCK
    basis = cosines(JPEG_BLOCK, device)[within][:, within] * (block[:, None] == block)
    strengths = both_ways(tiles - 128, basis).abs().mean(dim=1).flatten(1)
    waves = (within[:, None] ** 2 + within**2).flatten()
    rings = [((waves > least**2) & (waves <= most**2)).float() for least, most in (LOW, MIDDLE)]
    low, middle = ((strengths * ring).sum(dim=1) / ring.sum() + LEAST_STRENGTH for ring in rings)
    return {"log_softness": (low / middle).log()}


GROUP = Group(lambda config: {"log_softness": ("blurrier", "sharper")}, measure, "tiles")

"""Measures noise, sharpness and compression in luma tiles at the image's own resolution."""

from lpath_stream.features.group import Group, Inputs
from lpath_stream.features.groups.detail import band_norms, band_words
from lpath_stream.features.norms import Columns
from lpath_stream.inputs.tiles import JPEG_BLOCK

BANDS = {"native_fine": ("pixel-level", "noisier", "blurrier"), "native_medium": ("small", "grainier", "blurrier")}
WORDS = band_words(**BANDS) | {"log_blockiness": ("more compressed, with more JPEG blocks", "less compressed")}
LEAST_STEP = 0.1  # grey levels; keeps the blockiness of flat tiles at 1
# Plain paper is flat at the network's size too, so its grain must also be gone: below one pixel's least step.
BLANK_LIMITS = {"log_native_fine_l2": -13.0}


def measure(inputs: Inputs) -> Columns:
    tiles = inputs.parts.tiles.float()
    steps = tiles.diff(dim=3).abs().mean(dim=(1, 2)) + tiles.diff(dim=2).abs().mean(dim=(1, 3)) + LEAST_STEP
    blockiness = steps[:, JPEG_BLOCK - 1] / steps.mean(dim=1)
    return band_norms(tiles, *BANDS) | {"log_blockiness": blockiness.log()}


GROUP = Group(lambda config: WORDS, measure, "tiles", blank_limits=lambda config: BLANK_LIMITS)

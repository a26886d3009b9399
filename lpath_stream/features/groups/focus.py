"""Measures blur in the tiles. Unlike `native`, it still detects blur in an image that was saved as JPEG afterwards."""

from lpath_stream.features.group import Group
from lpath_stream.features.tile_spectra import softness

GROUP = Group(
    lambda config: {"softness": ("blurrier", "sharper")},
    lambda inputs: {"softness": softness(inputs.tile_spectra.usual)},
    "tiles",
)

"""Measures detail in the VAE's input: luma at three scales, and chroma at two.

Planes hold 0 to 255 and are weighted by powers of two, so their sums and differences are exact. A small norm would
magnify any rounding around zero, and flat regions would then differ from device to device.
"""

import torch

from lpath_stream.features.bands import band_norms, band_words
from lpath_stream.features.group import Group, Inputs
from lpath_stream.features.norms import Columns

LUMA = {
    "fine_detail": ("fine", "grainier", "blurrier"),
    "medium_detail": ("medium-sized", "busier", "blurrier"),
    "coarse_detail": ("coarse", "busier", "flatter"),
}
CHROMA = {
    "fine_chroma": ("fine colour", "more speckled", "duller"),
    "medium_chroma": ("medium-sized colour", "blotchier", "duller"),
}


def measure(inputs: Inputs) -> Columns:
    if inputs.planes.shape[1] == 1:
        return band_norms(inputs.planes, *LUMA)
    red, green, blue = inputs.planes.chunk(3, dim=1)
    chroma = torch.cat([red - green, blue - green], dim=1)
    return band_norms((red + 2 * green + blue) / 4, *LUMA) | band_norms(chroma, *CHROMA)


GROUP = Group(lambda config: band_words(**LUMA, **CHROMA if config.network.channels == 3 else {}), measure)

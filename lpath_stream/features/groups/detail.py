"""Measures detail in the VAE's input: luma at three scales, and chroma at two.

Planes hold 0 to 255 and are weighted by powers of two, so their sums and differences are exact. A small norm would
magnify any rounding around zero, and flat regions would then differ from device to device.
"""

import torch
from torch import Tensor

from lpath_stream.features.group import Group, Inputs, Words
from lpath_stream.features.handcrafted import halved
from lpath_stream.features.norms import Columns, log_norms

LUMA = {
    "fine_detail": ("fine", "grainier", "blurrier"),
    "medium_detail": ("medium-sized", "busier", "blurrier"),
    "coarse_detail": ("coarse", "busier", "flatter"),
}
CHROMA = {
    "fine_chroma": ("fine colour", "more speckled", "duller"),
    "medium_chroma": ("medium-sized colour", "blotchier", "duller"),
}

DETAIL_ORDERS = {"lp": 0.5, "l2": 2.0}


def band_norms(planes: Tensor, *names: str) -> Columns:
    """Returns norms of the second differences, halving the resolution for each name after the first."""
    columns: Columns = {}
    for scale, name in enumerate(names):
        planes = halved(planes) if scale else planes
        columns |= log_norms(name, planes.diff(n=2, dim=2).diff(n=2, dim=3) / 255, DETAIL_ORDERS)
    return columns


def band_words(**bands: tuple[str, str, str]) -> Words:
    """Builds the wording from each band's kind of detail, and how an image looks with more and with less of it."""
    words = {}
    for band, (kind, more, less) in bands.items():
        words[f"log_{band}_lp"] = (f"{more}, with more {kind} detail", f"{less}, with less {kind} detail")
        words[f"log_{band}_l2"] = (f"{more}, with stronger {kind} edges", f"{less}, with weaker {kind} edges")
    return words


def measure(inputs: Inputs) -> Columns:
    if inputs.planes.shape[1] == 1:
        return band_norms(inputs.planes, *LUMA)
    red, green, blue = inputs.planes.chunk(3, dim=1)
    chroma = torch.cat([red - green, blue - green], dim=1)
    return band_norms((red + 2 * green + blue) / 4, *LUMA) | band_norms(chroma, *CHROMA)


GROUP = Group(lambda config: band_words(**LUMA, **CHROMA if config.network.channels == 3 else {}), measure)

"""Computes the energy of each of JPEG's 64 DCT coefficients in the blocks of an image's tiles."""

from typing import NamedTuple

import torch
from torch import Tensor

from lpath_stream.features.handcrafted import apply_separable, cosines
from lpath_stream.inputs.tiles import JPEG_BLOCK, TILE_SIDE

LOW, MIDDLE = (1.5, 3), (5, 8)  # half waves in a block; JPEG leaves little of the highest
LEAST_ENERGY, LEAST_STRENGTH = 0.08, 0.05  # in grey levels; the first is that of rounding


class Spectra(NamedTuple):
    usual: Tensor  # (B, patterns): the mean over the blocks
    most: Tensor


def block_cosines(side: int, device: torch.device) -> Tensor:
    """Returns the block-diagonal matrix that applies the DCT to each JPEG block along a side."""
    return torch.kron(torch.eye(side // JPEG_BLOCK, device=device), cosines(JPEG_BLOCK, device))


def spectra_of(tiles: Tensor) -> Spectra:
    across = TILE_SIDE // JPEG_BLOCK
    energies = apply_separable(tiles.float() - 128, block_cosines(TILE_SIDE, tiles.device)).square().flatten(2)
    shape = (-1, across, JPEG_BLOCK, across, JPEG_BLOCK)
    usual = energies.mean(dim=1).view(shape).mean(dim=(1, 3))
    most = energies.amax(dim=1).view(shape).amax(dim=(1, 3))
    return Spectra(usual.flatten(1), most.flatten(1))


def softness(energies: Tensor) -> Tensor:
    """Returns the ratio of low-frequency to mid-frequency energy.

    A logarithm would bring blur close to the softest normal images.
    """
    places = torch.arange(JPEG_BLOCK, device=energies.device)
    waves = (places[:, None] ** 2 + places**2).flatten()
    rings = [((waves > least**2) & (waves <= most**2)).float() for least, most in (LOW, MIDDLE)]
    low, middle = (((energies * ring).sum(dim=1) / ring.sum()).sqrt() + LEAST_STRENGTH for ring in rings)
    return (low / middle).square()

"""Compares the texture of each cell of a grid with the same cell of the normal images."""

import math

import torch
from torch import Tensor
from torch.nn.functional import pad

from lpath_stream.features.distances import CellDistance
from lpath_stream.features.group import Group, Inputs
from lpath_stream.features.handcrafted import cosines, halved
from lpath_stream.features.norms import Columns

WORDS = {"log_spot_distance": ("a patch whose texture stands out more", "a more even texture")}
CELLS_A_SIDE = 8
LEAST_ENERGY = 0.25  # grey levels squared; about that of rounding
HOTTEST = 5  # standard deviations; a normal cell lies one away


def measure(inputs: Inputs) -> Columns:
    """Returns (B, cells, 6): each cell's vertical, horizontal and mixed second differences, at two scales."""
    plane = inputs.parts.plane[..., 0].float()
    energies = _by_differences(plane[:, None]) if inputs.config.spots_by_differences else _by_cosines(plane)
    return {"log_spot_distance": (energies + LEAST_ENERGY).log() / 2}


def _by_cosines(plane: Tensor) -> Tensor:
    """Computes the energies from each cell's DCT, in a fifth of the time of `_by_differences`."""
    length = int(plane.shape[1])
    side = length // CELLS_A_SIDE
    basis = cosines(side, plane.device)
    (down, across) = _gains(side, plane.device)
    energies = (basis.T @ (plane.reshape(-1, side) @ basis).view(-1, side, length)).square()
    by_row = (down @ energies).view(-1, CELLS_A_SIDE, len(down), CELLS_A_SIDE, side)
    return (by_row * across[:, None]).sum(dim=4).transpose(2, 3).flatten(1, 2)


def _gains(side: int, device: torch.device) -> tuple[Tensor, Tensor]:
    """Returns the frequency responses of the six second differences, vertical and horizontal: (6, side) each."""
    angles = torch.arange(side, device=device) * (math.pi / side)
    down, across = [], []
    for step, kept in (
        (1, torch.ones_like(angles)),
        (2, (angles / 2).cos().square() * (torch.arange(side, device=device) < side // 2)),
    ):
        once = 2 - 2 * (step * angles).cos()
        down += [kept * once * once, kept, kept * once]
        across += [kept, kept * once * once, kept * once]
    return torch.stack(down) / side, torch.stack(across) / side


def _by_differences(plane: Tensor) -> Tensor:
    energies = []
    for level in (plane, halved(plane)):
        padded = pad(level, (1, 1, 1, 1), mode="replicate")  # several times slower if channels come last
        down = padded[..., 1:].diff(dim=2)
        across = padded[:, :, 1:-1].diff(dim=3)
        differences = (down[..., :-1].diff(dim=2), across.diff(dim=3), down[:, :, 1:].diff(dim=3))
        energies += [_cell_means(difference.square_()) for difference in differences]
    return torch.cat(energies, dim=1).flatten(2).transpose(1, 2)


def _cell_means(planes: Tensor) -> Tensor:
    rows = torch.unflatten(planes, 2, (CELLS_A_SIDE, -1)).mean(dim=3)
    return torch.unflatten(rows, 3, (CELLS_A_SIDE, -1)).mean(dim=4)


def heat_map(inputs: Inputs) -> Tensor:
    squares = inputs.distances["log_spot_distance"].by_place(measure(inputs)["log_spot_distance"])
    return torch.unflatten((squares.sqrt() - 1) / (HOTTEST - 1), 1, (CELLS_A_SIDE, CELLS_A_SIDE))


GROUP = Group(lambda config: WORDS, measure, "plane", {"log_spot_distance": CellDistance}, heat_map)

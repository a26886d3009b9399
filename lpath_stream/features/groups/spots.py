"""The texture of each cell of a grid, against the same cell of the normal images."""

import torch
from torch import Tensor
from torch.nn.functional import pad

from lpath_stream.features.distances import CellDistance
from lpath_stream.features.group import Group, Inputs
from lpath_stream.features.norms import Columns
from lpath_stream.features.traits import halved

WORDS = {"log_spot_distance": ("a patch whose texture stands out more", "a more even texture")}
CELLS_A_SIDE = 8
LEAST_ENERGY = 0.25  # grey levels squared; about that of rounding
HOTTEST = 5  # standard deviations; a normal cell lies one away


def measure(inputs: Inputs) -> Columns:
    """(B, cells, 6): how much each cell bends down, across and both ways, at two scales."""
    plane, energies = inputs.parts.plane[:, None, ..., 0].float(), []
    for level in (plane, halved(plane)):
        padded = pad(level, (1, 1, 1, 1), mode="replicate")  # several times slower if channels come last
        down, across = padded[..., 1:].diff(dim=2), padded[:, :, 1:-1].diff(dim=3)
        bends = (down[..., :-1].diff(dim=2), across.diff(dim=3), down[:, :, 1:].diff(dim=3))
        energies += [_cell_means(bend.square_()) for bend in bends]
    return {"log_spot_distance": (torch.cat(energies, dim=1) + LEAST_ENERGY).log().flatten(2).transpose(1, 2) / 2}


def _cell_means(planes: Tensor) -> Tensor:
    rows = torch.unflatten(planes, 2, (CELLS_A_SIDE, -1)).mean(dim=3)
    return torch.unflatten(rows, 3, (CELLS_A_SIDE, -1)).mean(dim=4)


def heat_map(inputs: Inputs) -> Tensor:
    squares = inputs.distances["log_spot_distance"].by_place(measure(inputs)["log_spot_distance"])
    return torch.unflatten((squares.sqrt() - 1) / (HOTTEST - 1), 1, (CELLS_A_SIDE, CELLS_A_SIDE))


GROUP = Group(lambda config: WORDS, measure, "plane", {"log_spot_distance": CellDistance}, heat_map)

"""Statistics that need no network.

Planes hold 0 to 255 and are weighted by powers of two, so their sums and differences are exact. A small
norm would magnify any rounding around zero, and flat regions would then differ from device to device.
"""

import torch
from torch import Tensor
from torch.nn.functional import pad

from lpath_stream.features.catalog import colours
from lpath_stream.features.norms import Columns, log_norms
from lpath_stream.images.recipe import JPEG_BLOCK

DETAIL_ORDERS = {"lp": 0.5, "l2": 2.0}
CELLS_A_SIDE = 8
LEAST_ENERGY = 0.25  # grey levels squared; about that of rounding
LEAST_STEP = 0.1  # grey levels; keeps the blockiness of flat tiles at 1


def detail(planes: Tensor) -> Columns:
    """Of the network's input: luma at three scales, and chroma at two."""
    luma_bands = ("fine_detail", "medium_detail", "coarse_detail")
    if planes.shape[1] == 1:
        return _bands(planes, *luma_bands)
    red, green, blue = planes.chunk(3, dim=1)
    chroma = torch.cat([red - green, blue - green], dim=1)
    return _bands((red + 2 * green + blue) / 4, *luma_bands) | _bands(chroma, "fine_chroma", "medium_chroma")


def native(tiles: Tensor) -> Columns:
    """Of luma tiles at the image's own resolution, (B, tiles, side, side)."""
    steps = tiles.diff(dim=3).abs().mean(dim=(1, 2)) + tiles.diff(dim=2).abs().mean(dim=(1, 3)) + LEAST_STEP
    blockiness = steps[:, JPEG_BLOCK - 1] / steps.mean(dim=1)
    return _bands(tiles, "native_fine", "native_medium") | {"log_blockiness": blockiness.log()}


def cell_textures(plane: Tensor) -> Tensor:
    """(B, 1, side, side) to (B, cells, 6): how much each cell bends down, across and both ways, at two scales."""
    energies = []
    for level in (plane, _halved(plane)):
        padded = pad(level, (1, 1, 1, 1), mode="replicate")  # several times slower if channels come last
        down, across = padded[..., 1:].diff(dim=2), padded[:, :, 1:-1].diff(dim=3)
        bends = (down[..., :-1].diff(dim=2), across.diff(dim=3), down[:, :, 1:].diff(dim=3))
        energies += [_cell_means(bend.square_()) for bend in bends]
    return (torch.cat(energies, dim=1) + LEAST_ENERGY).log().flatten(2).transpose(1, 2) / 2


def levels(planes: Tensor) -> Columns:
    values = planes.flatten(2)
    means = values.mean(dim=2)
    spreads = (values - means.unsqueeze(2)).square().mean(dim=2).sqrt()  # exactly 0 in a blank frame
    return {
        f"{kind}_{colour}": column / 255
        for kind, columns in {"mean": means, "spread": spreads}.items()
        for colour, column in zip(colours(planes.shape[1]), columns.unbind(1), strict=True)
    }


def _bands(planes: Tensor, *names: str) -> Columns:
    """Norms of the second differences, at half the scale for each further name."""
    columns: Columns = {}
    for scale, name in enumerate(names):
        planes = _halved(planes) if scale else planes
        columns |= log_norms(name, planes.diff(n=2, dim=2).diff(n=2, dim=3) / 255, DETAIL_ORDERS)
    return columns


def _cell_means(planes: Tensor) -> Tensor:
    rows = torch.unflatten(planes, 2, (CELLS_A_SIDE, -1)).mean(dim=3)
    return torch.unflatten(rows, 3, (CELLS_A_SIDE, -1)).mean(dim=4)


def _halved(planes: Tensor) -> Tensor:
    """The same as `avg_pool2d`, in a sixth of its time on a CPU."""
    rows = planes[:, :, ::2] + planes[:, :, 1::2]
    return (rows[..., ::2] + rows[..., 1::2]) / 4

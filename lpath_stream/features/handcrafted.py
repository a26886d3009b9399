"""Computes handcrafted features of an image: summaries by frequency, by row and column, by cell, and by value."""

import math

import torch
from torch import Tensor

BANDS = 6  # the first holds whole rows or columns alone; the others end at 1, 2, 4, 6 and 8 eighths of the frequencies
LEAST_ENERGY, LEAST_STEP = 0.1, 0.25  # in grey levels; about those of rounding
CLEAR_STEP, PERIOD = 2, 8


def handcrafted_features(planes: Tensor) -> Tensor:
    """Maps (B, C, H, W) from 0 to 255 to (B, features). Most features are logarithms, and all vary by about 1."""
    luma, spectra = planes, []
    if planes.shape[1] == 3:
        red, green, blue = planes.chunk(3, dim=1)
        luma = (red + 2 * green + blue) / 4
        spectra = [spectrum(halved(torch.cat([red - green, blue - green], dim=1)))]
    return torch.cat([spectrum(luma), *spectra, *_steps(luma[:, 0]), _spikes(luma), *_values(planes.flatten(2))], 1)


def spectrum(planes: Tensor) -> Tensor:
    """Returns each plane's log amplitude in each pair of vertical and horizontal frequency bands."""
    side = int(planes.shape[-1])  # in a trace, only the number of images may vary
    basis = cosines(side, planes.device)
    frequencies = torch.arange(side, device=planes.device)
    bands = frequencies.clamp_max(1) + (8 * frequencies // side).clamp_max(1) + 4 * frequencies // side
    energies = apply_separable(apply_separable(planes, basis).square(), _shares(bands, BANDS))
    return (energies.flatten(1) + LEAST_ENERGY).log() / 2


def halved(planes: Tensor) -> Tensor:
    """Computes a 2 x 2 `avg_pool2d`, in a sixth of its time on a CPU."""
    if torch.onnx.is_in_onnx_export():  # in ONNX Runtime, pooling is the faster
        return torch.nn.functional.avg_pool2d(planes, 2)
    rows = planes[:, :, ::2] + planes[:, :, 1::2]
    return (rows[..., ::2] + rows[..., 1::2]) / 4


def cosines(side: int, device: torch.device) -> Tensor:
    """Returns the orthonormal DCT matrix, with one basis function in each column."""
    places = torch.arange(side, device=device)
    patterns = ((2 * places[:, None] + 1) * places % (4 * side) * (math.pi / (2 * side))).cos()
    return patterns / patterns.square().sum(dim=0).sqrt()


def apply_separable(planes: Tensor, matrix: Tensor) -> Tensor:
    """Applies the matrix along the rows and then along the columns, which leaves the planes transposed."""
    return (planes @ matrix).transpose(-1, -2) @ matrix


def _steps(luma: Tensor) -> list[Tensor]:
    """Summarises the gradients by row, column and block. Pipeline faults align with those, and scenes seldom do."""
    signed_down = luma[:, 1:] - luma[:, :-1]
    signed_across = luma[:, :, 1:] - luma[:, :, :-1]
    down, across = signed_down.abs(), signed_across.abs()
    between = torch.stack([down.mean(dim=2), across.mean(dim=1)], dim=1)
    along = torch.stack([across.mean(dim=2), down.mean(dim=1)], dim=1)
    # A seam is a step all along a line, however small. An edge in the scene is a large step along a part of it.
    signs_down = signed_down / (down + CLEAR_STEP)
    signs_across = signed_across / (across + CLEAR_STEP)
    alike = 3 * torch.stack([signs_down.mean(dim=2), signs_across.mean(dim=1)], dim=1)
    clear = 4 * torch.stack([signs_down.abs().mean(dim=2), signs_across.abs().mean(dim=1)], dim=1)
    alike_twice = (alike[..., 1:] - alike[..., :-1]).abs()
    lines = [_outline(profile) for profile in (_log(between), _log(along), alike.abs(), alike_twice, clear)]

    side = int(luma.shape[1])
    places = torch.arange(side - 1, device=luma.device)
    phases = _log(between @ _shares(places % PERIOD, PERIOD)) - _log(between.mean(dim=2, keepdim=True))
    cells = _shares(places * PERIOD // side, PERIOD)
    busy = _log(apply_separable(down[:, :, 1:] + across[:, 1:], cells))
    slants = [(luma[:, 1:, 1:] - luma[:, :-1, :-1]).abs(), (luma[:, 1:, :-1] - luma[:, :-1, 1:]).abs()]
    falling, rising = (_log(slant.mean(dim=(1, 2))) for slant in slants)
    ties = [(1 - steps.clamp_max(0.25) * 4).mean(dim=(1, 2)) for steps in (down, across)]
    whole = torch.stack([falling + rising, 4 * (falling - rising), *((tie + 0.01).log() for tie in ties)], dim=1)
    return [*lines, 4 * phases.flatten(1), _outline(busy.flatten(1)[:, None]), whole]


def _spikes(luma: Tensor) -> Tensor:
    """Measures how far single pixels stand out, by the maximum, mean and RMS of the second differences."""
    bends = luma.diff(n=2, dim=2).diff(n=2, dim=3).abs().flatten(1)
    return 2 * _log(torch.stack([bends.amax(dim=1), bends.mean(dim=1), bends.square().mean(dim=1).sqrt()], dim=1))


def _values(values: Tensor) -> list[Tensor]:
    mean = values.mean(dim=2)
    spread = (values - mean[..., None]).square().mean(dim=2).sqrt()
    return [
        mean / 32,
        _log(spread),
        _log(values.amin(dim=2) + 2),
        _log(257 - values.amax(dim=2)),
        values.amax(dim=2) / 32,
    ]


def _outline(profiles: Tensor) -> Tensor:
    """Summarises each of (B, profiles, places) by its extremes, mean and ends, and its largest and mean jump."""
    jumps = (profiles[..., 1:] - profiles[..., :-1]).abs()
    ends = (profiles[..., 0], profiles[..., -1])
    found = (profiles.amin(dim=2), profiles.amax(dim=2), profiles.mean(dim=2), *ends, jumps.amax(2), 4 * jumps.mean(2))
    return torch.cat(found, dim=1)


def _shares(labels: Tensor, count: int) -> Tensor:
    """Returns the matrix that averages the positions with each label."""
    members = (labels[:, None] == torch.arange(count, device=labels.device)).float()
    return members / members.sum(dim=0)


def _log(steps: Tensor) -> Tensor:
    return (steps + LEAST_STEP).log()

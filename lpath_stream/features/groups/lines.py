"""Measures the row and the column that stand out most along their length. A thin line is lost in the VAE's input."""

from torch import Tensor

from lpath_stream.features.group import Group, Inputs
from lpath_stream.features.norms import Columns

WORDS = {
    "log_row_peak": ("a line across that stands out more", "lines across that stand out less"),
    "log_column_peak": ("a line down that stands out more", "lines down that stand out less"),
}
PLACES = 32  # along a line
LEAST_SPREAD, LEAST_PEAK = 4, 0.1  # in grey levels, and in spreads


def measure(inputs: Inputs) -> Columns:
    plane = inputs.parts.plane[..., 0]
    step = int(plane.shape[1]) // PLACES
    samples = (plane[:, :, ::step].transpose(1, 2), plane[:, ::step])
    return {name: _peak(lines.float()) for name, lines in zip(WORDS, samples, strict=True)}


def _peak(lines: Tensor) -> Tensor:
    """Scores the strongest line in (B, places, lines).

    The fourth difference ignores anything wider, such as a joint in a wall.
    """
    bends = lines.diff(n=4, dim=2)
    mean = bends.mean(dim=1)
    spread = (bends - mean[:, None]).square().mean(dim=1).sqrt()
    return ((mean.abs() / (spread + LEAST_SPREAD)).amax(dim=1) + LEAST_PEAK).log()


GROUP = Group(lambda config: WORDS, measure, "plane")

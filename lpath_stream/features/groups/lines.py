"""The row and the column that stand out most from their neighbours. The network's input loses a thin one."""

from lpath_stream.features.group import Group, Inputs
from lpath_stream.features.norms import Columns

WORDS = {
    "log_row_peak": ("a line across that stands out more", "lines across that stand out less"),
    "log_column_peak": ("a line down that stands out more", "lines down that stand out less"),
}
LEAST_BEND = 0.25  # grey levels


def measure(inputs: Inputs) -> Columns:
    plane = inputs.parts.plane[..., 0].float()
    bends = (plane.mean(dim=along).diff(n=2, dim=1).abs() + LEAST_BEND for along in (2, 1))
    return {name: (bend.amax(dim=1) / bend.mean(dim=1)).log() for name, bend in zip(WORDS, bends, strict=True)}


GROUP = Group(lambda config: WORDS, measure, "plane")

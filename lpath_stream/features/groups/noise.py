"""The noise in the flattest tile. `pixels` learns noise as the fitted files would save it, and this sees any."""

from lpath_stream.features.group import Group, Inputs
from lpath_stream.features.norms import Columns

WORDS = {"log_noise_floor": ("noisier", "less noisy")}
GAIN = 36  # of the filter, for white noise
LEAST_VARIANCE = 0.5  # in grey levels squared; rounding alone gives a flat tile a part of this


def measure(inputs: Inputs) -> Columns:
    # Second differences along both axes cancel shading and straight edges (Immerkær 1996).
    residuals = inputs.parts.tiles.float().diff(n=2, dim=3).diff(n=2, dim=2)
    variances = residuals.square().flatten(2).mean(dim=2) / GAIN
    return {"log_noise_floor": (variances.amin(dim=1) + LEAST_VARIANCE).log()}


GROUP = Group(lambda config: WORDS, measure, "tiles")

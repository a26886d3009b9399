"""Scores the embedding of the whole image, which catches anomalies that no single patch shows."""

from torch.nn.functional import normalize

from lpath_stream.features.distances import MahalanobisDistance
from lpath_stream.features.group import Group

GROUP = Group(
    lambda config: {"log_content_distance": ("a whole that is less familiar", "a whole that is more familiar")},
    lambda inputs: {"log_content_distance": normalize(inputs.tokens().whole, dim=1)},
    "patches",
    {"log_content_distance": MahalanobisDistance},
)

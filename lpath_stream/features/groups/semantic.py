"""Scores what an image shows, using a pretrained embedding."""

from torch.nn.functional import normalize

from lpath_stream.features.distances import MahalanobisDistance, NearestDistance
from lpath_stream.features.group import Group

WORDS = {
    "log_embedding_distance": ("less familiar things in the picture", "more familiar things in the picture"),
    "log_embedding_gap": ("things less like those in any fitted image", "things more like those in a fitted image"),
}
GROUP = Group(
    lambda config: WORDS,
    lambda inputs: dict.fromkeys(WORDS, normalize(inputs.embed()[0], dim=1)),
    "large",
    {"log_embedding_distance": MahalanobisDistance, "log_embedding_gap": lambda: NearestDistance(most=4096)},
)

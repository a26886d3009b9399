"""Measures how far the encoder's representation of an image lies from those of the normal images."""

from lpath_stream.features.distances import MahalanobisDistance, NearestDistance
from lpath_stream.features.group import Group

WORDS = {
    "log_hidden_distance": ("shapes and colours in more unusual places", "a more ordinary arrangement"),
    "log_latent_gap": ("less like any fitted image", "more like a fitted image"),
}
GROUP = Group(
    lambda config: WORDS,
    lambda inputs: {"log_hidden_distance": inputs.hidden, "log_latent_gap": inputs.mean},
    distances={"log_hidden_distance": MahalanobisDistance, "log_latent_gap": lambda: NearestDistance(most=4096)},
    uses_vae=True,
)

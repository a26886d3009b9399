"""Measures how far an image's textures, colours and light lie from the normal ones, whatever it shows."""

from lpath_stream.features.distances import MixtureDistance
from lpath_stream.features.group import Group

WORDS = {"log_style_distance": ("less familiar textures, colours or light", "more familiar textures and colours")}
GROUP = Group(
    lambda config: WORDS,
    lambda inputs: {"log_style_distance": inputs.style},
    distances={"log_style_distance": MixtureDistance},
)

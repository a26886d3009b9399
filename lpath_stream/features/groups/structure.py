"""How far a picture's traits lie from those of the normal images. It sees damage of a kind that nobody foresaw."""

from lpath_stream.features.distances import MahalanobisDistance
from lpath_stream.features.group import Group

WORDS = {"log_structure_distance": ("lines, blocks or textures that are less familiar", "a more familiar structure")}
GROUP = Group(
    lambda config: WORDS,
    lambda inputs: dict.fromkeys(WORDS, inputs.traits),
    distances=dict.fromkeys(WORDS, MahalanobisDistance),
)

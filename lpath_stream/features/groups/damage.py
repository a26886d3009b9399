"""Classifies an image's style features as normal or as randomly corrupted."""

from lpath_stream.features.contrast import CorruptionClassifier
from lpath_stream.features.corruptions.copies import Corruption
from lpath_stream.features.corruptions.families import damaged
from lpath_stream.features.group import Group

GROUP = Group(
    lambda config: {"damage_odds": ("more like a damaged picture", "less like a damaged picture")},
    lambda inputs: {"damage_odds": inputs.style},
    distances={"damage_odds": CorruptionClassifier},
    corruptions=lambda config: [Corruption(damaged, least=4000, most=10_000)],
)

"""How much more a picture's traits are like those of damaged copies of the normal images than like their own."""

from lpath_stream.features.contrast import Contrast
from lpath_stream.features.group import Group
from lpath_stream.features.spoiling.families import damaged

GROUP = Group(
    lambda config: {"damage_odds": ("more like a damaged picture", "less like a damaged picture")},
    lambda inputs: {"damage_odds": inputs.traits},
    distances={"damage_odds": lambda: Contrast(lambda copier, pixels: copier.with_picture(pixels, damaged))},
)

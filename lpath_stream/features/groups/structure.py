"""How far a picture's traits lie from those of the normal images. It sees damage of a kind that nobody foresaw."""

from torch import Tensor

from lpath_stream.features.distances import MahalanobisDistance
from lpath_stream.features.group import Group

WORDS = {"structure_distance": ("lines, blocks or textures that are less familiar", "a more familiar structure")}


class PlainDistance(MahalanobisDistance):
    """A logarithm would bring gross damage close to the oddest normal images."""

    def forward(self, vectors: Tensor) -> Tensor:
        return super().forward(vectors).exp()


GROUP = Group(
    lambda config: WORDS,
    lambda inputs: dict.fromkeys(WORDS, inputs.traits),
    distances=dict.fromkeys(WORDS, PlainDistance),
)

"""Measures how far an image's handcrafted features lie from the normal ones, which catches unforeseen corruptions."""

from torch import Tensor

from lpath_stream.features.distances import MahalanobisDistance
from lpath_stream.features.group import Group

WORDS = {"structure_distance": ("lines, blocks or textures that are less familiar", "a more familiar structure")}


class PlainDistance(MahalanobisDistance):
    """Gives the distance without its logarithm, which would bring gross corruptions close to unusual normal images."""

    def forward(self, vectors: Tensor) -> Tensor:
        return super().forward(vectors).exp()


GROUP = Group(
    lambda config: WORDS,
    lambda inputs: dict.fromkeys(WORDS, inputs.handcrafted),
    distances=dict.fromkeys(WORDS, PlainDistance),
)

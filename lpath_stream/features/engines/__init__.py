"""What runs a bundle's feature pass. Its callers know only this protocol, and so import no torch."""

from collections.abc import Collection
from typing import Protocol

import numpy as np
from numpy.typing import NDArray

from lpath_stream.inputs.preprocessing import Pixels

# A bundle's weights may hold ONNX graphs: "graph.rows" and "graph.heat_maps.GROUP", each of one input.
GRAPHS, ROWS, HEAT_MAPS, PIXELS = "graph", "rows", "heat_maps", "pixels"


class Engine(Protocol):
    """Host uint8 pixels in, as the bundle's recipe makes them. Several threads may call it."""

    @property
    def device(self) -> object: ...

    @property
    def mapped_groups(self) -> Collection[str]:
        """The groups of statistics that can tell where an image is odd."""

    def rows(self, pixels: Pixels) -> NDArray[np.float32]:
        """(images, statistics), and then the embedding if the bundle logs one. No row depends on another."""

    def heat_maps(self, pixels: Pixels, group: str) -> list[NDArray[np.float32]]:
        """For each image, a grid over the whole of it. 0 is normal, and 1 or more is plainly odd."""

    def reconstruct(self, pixels: Pixels) -> Pixels:
        """The VAE's input, as it decodes it again."""

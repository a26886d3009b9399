"""Defines the protocol of an engine, which runs a bundle's feature pass. Its callers need not import torch."""

from collections.abc import Collection
from typing import Protocol

import numpy as np
from numpy.typing import NDArray

from lpath_stream.inputs.preprocessing import Pixels

# A bundle's weights may hold ONNX graphs: "graph.rows", "graph.heat_maps.GROUP", and for patches "graph.tile".
GRAPHS, ROWS, HEAT_MAPS, TILE = "graph", "rows", "heat_maps", "tile"
# A graph's inputs are these, the last three being `Tokens`, or have the name of a weight of the bundle.
PIXELS, WHOLE, PATCHES, FLAWS = "pixels", "whole", "patches", "flaws"


class Engine(Protocol):
    """Computes statistics from preprocessed uint8 pixels in host memory. Several threads may call it."""

    @property
    def device(self) -> object: ...

    @property
    def mapped_groups(self) -> Collection[str]:
        """Returns the groups of statistics that have a heat map."""

    def rows(self, pixels: Pixels) -> NDArray[np.float32]:
        """Returns (images, statistics), followed by the embedding if the bundle logs one. Rows are independent."""

    def heat_maps(self, pixels: Pixels, group: str) -> list[NDArray[np.float32]]:
        """Returns an anomaly map for each image, in which 0 is normal and 1 or more is clearly anomalous."""

    def reconstruct(self, pixels: Pixels) -> Pixels:
        """Returns the VAE's reconstruction of its input."""

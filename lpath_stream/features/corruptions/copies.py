"""Corrupts one part of the preprocessed pixels, and leaves the other parts unchanged."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import torch
from numpy.random import Generator
from PIL import Image

from lpath_stream.features.corruptions.families import CorruptionFunction
from lpath_stream.inputs.preprocessing import Pixels, Preprocessing
from lpath_stream.inputs.resaving import Saver
from lpath_stream.inputs.tiles import TILE_SIDE

ALIKE = 6  # the number of images that share one random form of a corruption
MOST_COPIES_OF_ONE = 30
SAVED_SHARE = 0.5


class Corruption(NamedTuple):
    """Describes one kind of corruption. A training set gets one copy for each image, within `least` and `most`."""

    apply: CorruptionFunction
    least: int
    most: int
    prior: float = 0.0  # added to its log odds in those of any fault, so it gets more or fewer of the false alarms

    def copies_of(self, images: int) -> int:
        return min(max(images, self.least), self.most, MOST_COPIES_OF_ONE * images)


class Copier(NamedTuple):
    """Makes corrupted copies, and encodes them like the training files, since compression hides part of a fault."""

    preprocessing: Preprocessing
    savers: Sequence[Saver]
    rng: Generator

    def with_picture(self, pixels: Pixels, corrupt: CorruptionFunction) -> Pixels:
        """Corrupts the largest picture, and derives the VAE's input from it as preprocessing does."""
        parts = self.preprocessing.parts(copies := pixels.copy())
        if not self.preprocessing.picture_from_large:
            parts.picture[:] = self._corrupted(parts.picture.transpose(0, 3, 1, 2), corrupt).transpose(0, 2, 3, 1)
            return copies
        planes = self._corrupted(parts.large[..., : self.preprocessing.channels].transpose(0, 3, 1, 2), corrupt)
        for index, values in enumerate(planes.transpose(0, 2, 3, 1)):
            large = Image.fromarray(values.squeeze())
            if self.rng.random() < SAVED_SHARE:  # the encoder leaves no trace in a photo that is reduced by much
                large = self._saved(large)
            parts.large[index] = np.atleast_3d(np.asarray(large))
            parts.picture[index] = np.atleast_3d(np.asarray(self.preprocessing.picture_of(large)))
        return copies

    def with_tiles(self, pixels: Pixels, corrupt: CorruptionFunction) -> Pixels:
        tiles = self.preprocessing.parts(copies := pixels.copy()).tiles
        for index, stack in enumerate(self._corrupted(tiles, corrupt)):
            tiles[index] = np.asarray(self._saved(Image.fromarray(stack.reshape(-1, TILE_SIDE)))).reshape(stack.shape)
        return copies

    def _saved(self, picture: Image.Image) -> Image.Image:
        return self.savers[int(self.rng.integers(len(self.savers)))](picture)

    def _corrupted(self, planes: Pixels, corrupt: CorruptionFunction) -> Pixels:
        batches = torch.split(torch.tensor(planes), ALIKE)
        return torch.cat(
            [corrupt(few.float().contiguous(), self.rng).round().clamp(0, 255).byte() for few in batches]
        ).numpy()

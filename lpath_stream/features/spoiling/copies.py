"""Spoils one part of a recipe's pixels, and leaves the others."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import torch
from numpy.random import Generator
from PIL import Image

from lpath_stream.features.spoiling.families import Spoiler
from lpath_stream.images.recipe import Pixels, Recipe
from lpath_stream.images.resaving import Saver
from lpath_stream.images.tiles import TILE_SIDE

ALIKE = 12  # images that are spoilt in one form


class Copier(NamedTuple):
    recipe: Recipe
    savers: Sequence[Saver]  # as the set's own files were saved
    rng: Generator

    def with_picture(self, pixels: Pixels, spoil: Spoiler) -> Pixels:
        picture = self.recipe.parts(spoilt := pixels.copy()).picture.transpose(0, 3, 1, 2)
        picture[:] = self._spoilt(picture, spoil)
        return spoilt

    def with_tiles(self, pixels: Pixels, spoil: Spoiler) -> Pixels:
        """A fault comes before the encoder, which changes what is left of it at this scale."""
        tiles = self.recipe.parts(spoilt := pixels.copy()).tiles
        for index, stack in enumerate(self._spoilt(tiles, spoil)):
            save = self.savers[int(self.rng.integers(len(self.savers)))]
            tiles[index] = np.asarray(save(Image.fromarray(stack.reshape(-1, TILE_SIDE)))).reshape(stack.shape)
        return spoilt

    def _spoilt(self, planes: Pixels, spoil: Spoiler) -> Pixels:
        spoilt = torch.cat([spoil(few, self.rng) for few in torch.split(torch.tensor(planes).float(), ALIKE)])
        return spoilt.round().clamp(0, 255).byte().numpy()

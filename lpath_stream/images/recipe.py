"""The one way from an image to the network's input, shared by fit and the worker."""

from dataclasses import dataclass
from typing import TypeAlias

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from lpath_stream.images.decode import ImageLike, decode

Pixels: TypeAlias = NDArray[np.uint8]  # (size, size, channels), or a batch of such

# Any change to the pixels that an image gives changes every statistic, and needs a new version.
RECIPE_VERSION = 1
# A JPEG reduced while decoding keeps this many times the input's side, so that it resizes as a PNG would.
JPEG_HEADROOM = 8


@dataclass(frozen=True)
class Recipe:
    size: int
    channels: int
    version: int = RECIPE_VERSION

    def pixels(self, image: ImageLike) -> Pixels:
        picture = decode(image, least_side=self.size * JPEG_HEADROOM)
        picture = picture.resize((self.size, self.size), Image.Resampling.BILINEAR)
        picture = picture.convert("L" if self.channels == 1 else "RGB")
        return np.asarray(picture).reshape(self.size, self.size, self.channels)

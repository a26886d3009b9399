"""Keeps a random sample of the training images at their own resolution, since a source may be readable only once."""

import heapq
import os
import random
from typing import NamedTuple

import numpy as np
from PIL import Image

from lpath_stream.inputs.decode import ImageLike
from lpath_stream.inputs.formats.needs import Needs
from lpath_stream.inputs.resaving import Saver, saver_like
from lpath_stream.model.fitting.similarity import Indices

MAX_IMAGES, MAX_BYTES, SAVERS = 5000, 2**28, 50


class _Kept(NamedTuple):
    priority: float
    position: int  # in the store
    size: int
    image: ImageLike


class Originals:
    """Holds a reservoir sample. Each image gets a random priority, and the lowest goes when the sample is full."""

    def __init__(self, source_lasts: bool = False) -> None:
        self._source_lasts = source_lasts  # then the caller holds each image anyway
        self._kept: list[_Kept] = []  # a heap, with the next to go on top
        self._bytes = 0
        self._least_priority = 0.0
        self._random = random.Random(0)

    def offer(self, index: int, content: ImageLike, picture: Image.Image) -> None:
        priority = self._random.random()
        if priority <= self._least_priority:
            return
        if self._source_lasts or isinstance(content, str | os.PathLike):
            kept = _Kept(priority, index, 0, content)
        elif isinstance(content, bytes):
            kept = _Kept(priority, index, len(content), content)
        else:  # the caller may close its image, or fill its array with the next frame
            kept = _Kept(priority, index, 4 * picture.width * picture.height, _bare_copy(picture))
        heapq.heappush(self._kept, kept)
        self._bytes += kept.size
        while len(self._kept) > MAX_IMAGES or self._bytes > MAX_BYTES:
            dropped = heapq.heappop(self._kept)
            self._least_priority = dropped.priority
            self._bytes -= dropped.size

    def among(self, indices: Indices) -> list[ImageLike]:
        """Returns the sampled images that have one of these indices, in random order."""
        kept = sorted(self._kept)
        wanted = np.isin([entry.position for entry in kept], indices)
        return [entry.image for entry, is_wanted in zip(kept, wanted, strict=True) if is_wanted]

    def savers(self, needs: Needs) -> list[Saver]:
        return [saver_like(entry.image, needs) for entry in sorted(self._kept)[:SAVERS]] or [lambda picture: picture]


def _bare_copy(picture: Image.Image) -> Image.Image:
    return Image.frombytes(picture.mode, picture.size, picture.tobytes())

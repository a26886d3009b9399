"""The decoded training images, kept in a temporary file so that there may be more than fit in memory."""

import hashlib
import tempfile
from collections.abc import Iterable
from typing import IO

import numpy as np
from numpy.typing import NDArray
from tqdm import tqdm

from lpath_stream.errors import ImageError, LPathError
from lpath_stream.images.recipe import Pixels, Recipe
from lpath_stream.images.sources import Item
from lpath_stream.logs import get_logger

log = get_logger(__name__)

LOG_EVERY = 50_000


class PixelStore:
    def __init__(self, file: IO[bytes], size: int) -> None:
        self._file = file
        # Whether the set is grey is known only at its end, so all of it is stored in colour.
        self._colour = Recipe(size, channels=3)
        self._has_colour = False
        self.count = self.duplicates = self.unreadable = 0

    @property
    def recipe(self) -> Recipe:
        return self._colour if self._has_colour else Recipe(self._colour.size, channels=1)

    def fill(self, items: Iterable[Item]) -> None:
        """Keeps one of each distinct picture: a copy in two splits would be no unseen image."""
        seen: set[bytes] = set()
        for item in tqdm(items, "reading", unit=" images", leave=False, disable=None, delay=1):
            try:
                pixels = self._colour.pixels(item.image())
            except ImageError as error:
                self.unreadable += 1
                log.warning(f"Skipped {item.id!r}: {error}", error=error.code)
                continue
            digest = hashlib.blake2b(pixels.tobytes(), digest_size=12).digest()
            if digest in seen:
                self.duplicates += 1
            else:
                seen.add(digest)
                self._append(pixels)

    def read(self, indices: NDArray[np.int64]) -> Pixels:
        size = self._colour.size
        length = size * size * 3
        content = bytearray()
        for index in indices:
            self._file.seek(int(index) * length)
            content += self._file.read(length)
        pixels = np.frombuffer(content, np.uint8).reshape(len(indices), size, size, 3)
        return np.ascontiguousarray(pixels[..., : self.recipe.channels])

    def _append(self, pixels: Pixels) -> None:
        try:
            self._file.write(pixels.tobytes())
        except OSError as error:
            raise LPathError(
                f"The decoded images can't be written to {tempfile.gettempdir()}: {error.strerror}. "
                f"Set TMPDIR to a disk with {pixels.nbytes:,} bytes free for each image."
            ) from error
        self._has_colour = self._has_colour or bool((pixels != pixels[..., :1]).any())
        self.count += 1
        if self.count % LOG_EVERY == 0:
            log.info("Reading images", so_far=self.count)

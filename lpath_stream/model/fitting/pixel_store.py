"""Keeps the decoded training images in a temporary file, so that there may be more of them than fit in memory."""

import hashlib
import tempfile
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import replace
from itertools import chain, islice
from typing import IO, NamedTuple

import numpy as np
from PIL import Image
from tqdm import tqdm

from lpath_stream.common.loggers import get_logger
from lpath_stream.errors import ImageError, LPathError, UsageError
from lpath_stream.features.config import SIZES
from lpath_stream.inputs.descriptors import descriptor_of
from lpath_stream.inputs.formats.pictures import FURTHER_BANDS_KEY
from lpath_stream.inputs.levels import DEPTH_KEY
from lpath_stream.inputs.limits import BIT_DEPTHS
from lpath_stream.inputs.preprocessing import Pixels, Preprocessing
from lpath_stream.inputs.sources.reading import Item
from lpath_stream.model.fitting.originals import Originals
from lpath_stream.model.fitting.plan import Plan
from lpath_stream.model.fitting.similarity import Indices

log = get_logger(__name__)

LOG_EVERY = 50_000
BATCH_BYTES = 2**22
SIZES_LOOKED_AT, FIRST_DESCRIPTORS = 200, 64
AREAS_LOOKED_AT = 7


class DeeperImageError(UsageError):
    """Says that an image uses more bits than those before it, which were therefore scaled to too low a white."""

    def __init__(self, name: str, bit_depth: int) -> None:
        super().__init__(
            f"The image {name!r} uses {bit_depth} bits, more than those before it, and these images can be read "
            "only once. Give the camera's depth as bit_depth."
        )
        self.bit_depth = bit_depth


class _Decoded(NamedTuple):
    item: Item
    picture: Image.Image


class PixelStore:
    def __init__(self, file: IO[bytes], plan: Plan, originals: Originals) -> None:
        self._file, self._plan = file, plan
        # Whether the set is grey is known only at its end, so all of it is stored in colour.
        self._stored = plan.preprocessing()
        self._has_colour = False
        self._bit_depth: int | None = None  # of the 16-bit images so far
        self.ids: list[str] = []
        self.left_out = Counter(duplicates=0, blank=0, unreadable=0)
        self.originals = originals
        self.first_descriptors: list[Pixels] = []  # tell whether the images are a fixed camera's

    def __len__(self) -> int:
        return len(self.ids)

    @property
    def preprocessing(self) -> Preprocessing:
        return replace(
            self._stored,
            channels=3 if self._has_colour else 1,
            bit_depth=self._bit_depth or self._plan.settings.bit_depth,
        )

    def fill(self, items: Iterable[Item]) -> None:
        """Stores one of each distinct picture, since a duplicate would leak from one split into another."""
        seen: set[bytes] = set()
        for item, picture in self._settle_preprocessing(self._decode(items)):
            pixels = self._stored.pixels_of(picture)
            (small,), (tiles,), *_ = self._stored.parts(pixels[None])
            digest = hashlib.blake2b(pixels.tobytes(), digest_size=12).digest()
            if self._plan.flags_blanks and _is_blank(small, tiles):
                self.left_out["blank"] += 1
                log.warning(f"Skipped {item.id!r}: it is a blank frame, and those are always flagged")
            elif digest in seen:
                self.left_out["duplicates"] += 1
            else:
                seen.add(digest)
                self._has_colour = self._has_colour or bool((small != small[..., :1]).any())
                self.originals.offer(len(self), item.image(), picture)
                if len(self) < FIRST_DESCRIPTORS and not self._stored.has_descriptor and min(picture.size) > max(SIZES):
                    self.first_descriptors.append(descriptor_of(picture.convert("RGB")))
                self._append(item.id, pixels)

    def pictures(self, indices: Indices) -> Pixels:
        """Returns only the VAE's input, as (N, size, size, channels)."""
        size = self._stored.size
        pictures = self._read(indices, size * size * 3).reshape(len(indices), size, size, 3)
        return np.ascontiguousarray(pictures[..., : self.preprocessing.channels])

    def batches(self, indices: Indices, label: str) -> Iterator[Pixels]:
        """Yields batches of the pixels that `preprocessing` gives, and shows their progress under `label`."""
        step = max(1, BATCH_BYTES // self._stored.length)
        with tqdm(desc=label, total=len(indices), unit=" images", leave=False, disable=None, delay=1) as progress:
            for start in range(0, len(indices), step):
                parts = self._stored.parts(self._read(indices[start : start + step], self._stored.length))
                kept = (part[:, :a, :b, :c] for part, (a, b, c) in zip(parts, self.preprocessing.shapes, strict=True))
                yield np.concatenate([part.reshape(len(part), -1) for part in kept], axis=1)
                progress.update(len(parts.picture))

    def _decode(self, items: Iterable[Item]) -> Iterator[_Decoded]:
        preprocessing = replace(self._stored, bit_depth=self._plan.settings.bit_depth or BIT_DEPTHS[0])
        told_of_bands = False
        for item in tqdm(items, "reading", unit=" images", leave=False, disable=None, delay=1):
            try:
                picture = preprocessing.decode(item.image())
            except ImageError as error:
                self.left_out["unreadable"] += 1
                log.warning(f"Skipped {item.id!r}: {error}", error=error.code)
                continue
            if (bands := picture.info.get(FURTHER_BANDS_KEY)) and not told_of_bands:
                told_of_bands = True
                log.warning(f"Only the first bands of images such as {item.id!r} are watched", bands_left_out=bands)
            if (depth := picture.info.get(DEPTH_KEY)) and depth != self._bit_depth:
                if self._bit_depth and depth > self._bit_depth:
                    raise DeeperImageError(item.id, depth)
                self._bit_depth = self._bit_depth or depth
                preprocessing = replace(preprocessing, bit_depth=self._bit_depth)
            yield _Decoded(item, picture)

    def _settle_preprocessing(self, images: Iterator[_Decoded]) -> Iterator[_Decoded]:
        """Chooses the preprocessing from the first images, which tell whether the set has large ones and how many
        patches suit it.
        """
        first, longest = [], 0
        enough = max(min(SIZES) + 1, self._stored.embedding_size if self._stored.picture_from_large else 0)
        for item, picture in islice(images, SIZES_LOOKED_AT):
            first.append(_Decoded(item, picture.copy()))  # a source may reuse its array
            longest = max(longest, *picture.size)
            if longest >= enough and (len(first) >= AREAS_LOOKED_AT or not self._stored.patches):
                break
        areas = [picture.width * picture.height for _, picture in first]
        self._stored = self._plan.preprocessing(longest, float(np.median(areas or [0])))
        return chain(first, images)

    def _read(self, indices: Indices, length: int) -> Pixels:
        content, stride = bytearray(), self._stored.length
        for index in indices:
            self._file.seek(int(index) * stride)
            content += self._file.read(length)
        return np.frombuffer(content, np.uint8).reshape(len(indices), length)

    def _append(self, name: str, pixels: Pixels) -> None:
        try:
            self._file.write(pixels.tobytes())
        except OSError as error:
            raise LPathError(
                f"The decoded images can't be written to {tempfile.gettempdir()}: {error.strerror}. "
                f"Set TMPDIR to a disk with {pixels.nbytes:,} bytes free for each image."
            ) from error
        self.ids.append(name)
        if len(self) % LOG_EVERY == 0:
            log.info("Reading images", so_far=len(self))


def _is_blank(picture: Pixels, tiles: Pixels) -> bool:
    """Applies to pixels the same rule that `blank_limits` applies to a feature row."""
    if (picture != picture[0, 0]).any():
        return False
    return not np.diff(np.diff(tiles.astype(int), n=2, axis=1), n=2, axis=2).any()

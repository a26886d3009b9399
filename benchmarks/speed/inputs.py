"""The three kinds of input, each with the bundles and the peers' files that are fitted on it."""

import io
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import numpy as np
from PIL import Image

from benchmarks.messages import encode, encoded_images
from benchmarks.sets import Sets
from benchmarks.speed.peer_files import write_peer_files, write_pretrained_peer_files
from lpath_stream import Monitor, fit

# With the size of the backlog, which must outlast a measurement.
BACKLOGS = {"32 px PNG": 90_000, "224 px JPEG": 25_000, "2 MP JPEG": 3_500}
PHOTOS, MOSAIC_COLUMNS, MOSAIC_ROWS = "photos/imagenette", 8, 5


@dataclass(frozen=True)
class Input:
    name: str
    sets: Sets
    cache: Path

    @cached_property
    def messages(self) -> list[bytes]:
        return self._encoded("test" if self._is_small else "normal", 100)

    @cached_property
    def black(self) -> bytes:
        """Every contender flags it."""
        like = Image.open(io.BytesIO(self.messages[0]))
        return encode(Image.new("RGB", like.size), str(like.format))

    def bundle(self, profile: str) -> Path:
        if not (path := self._folder / profile).exists():  # more training would not change its speed
            fit(self._training, profile, epochs=1 if self._is_small else 10, device="cpu", independent=True).save(path)
        return path

    def peer_files(self) -> Path:
        if not (self._folder / "network.onnx").exists():
            write_peer_files(Monitor.load(self.bundle("paper-1m"), device="cpu"), self._training, self._folder)
        return self._folder

    def pretrained_peer_files(self) -> Path:
        if not ((folder := self._folder / "pretrained") / "network.onnx").exists():
            write_pretrained_peer_files(self._training[:1000], folder)
        return folder

    @property
    def _is_small(self) -> bool:
        return self.name == "32 px PNG"

    @property
    def _folder(self) -> Path:
        return self.cache / "speed" / self.name.replace(" ", "-")

    @cached_property
    def _training(self) -> list[bytes]:
        return self._encoded("train", 400)

    def _encoded(self, split: str, mosaics: int) -> list[bytes]:
        if self.name != "2 MP JPEG":
            return encoded_images(self.sets.path("cifar10" if self._is_small else PHOTOS, split))
        tiles, rng = (
            np.array([picture.convert("RGB") for picture in self.sets.pictures(PHOTOS, split)]),
            np.random.default_rng(0),
        )
        grids = (tiles[rng.integers(len(tiles), size=(MOSAIC_ROWS, MOSAIC_COLUMNS))] for _ in range(mosaics))
        return [encode(Image.fromarray(np.vstack([np.hstack(row) for row in grid])), "JPEG") for grid in grids]

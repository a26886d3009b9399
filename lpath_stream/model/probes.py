"""Makes synthetic images with known statistics, by which a bundle checks the engine that is to run it."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from lpath_stream.common.stored import stored_as
from lpath_stream.inputs.faults import FAULTS
from lpath_stream.inputs.preprocessing import Pixels, Preprocessing

# Float32 on another device differs by 1e-4 at most. TF32 may stay within this too, so it has a check of its own.
TOLERANCE = 1e-3
SIDE = 256


@stored_as("pixels rows")
@dataclass(frozen=True)
class Probes:
    pixels: Pixels
    rows: NDArray[np.float32]  # by float32 eager PyTorch on a CPU

    def worst_column(self, found: NDArray[np.float32]) -> int | None:
        """Returns the column in which `found` is furthest off, or None if all are within the tolerance."""
        scales = np.maximum(1, np.abs(self.rows) / 10)
        errors = np.nan_to_num(np.abs(found - self.rows) / scales, nan=np.inf).max(axis=0)
        return int(errors.argmax()) if errors.max() > TOLERANCE else None

    def repeated(self, count: int) -> "Probes":
        """Repeats the probes to fill a batch of `count` images."""
        order = np.arange(count) % len(self.pixels)
        return Probes(self.pixels[order], self.rows[order])


def probe_pixels(preprocessing: Preprocessing) -> Pixels:
    """Generates the probe images. The user's own are not used, since they may be private."""
    rng = np.random.default_rng(0)
    coarse = (Image.fromarray(rng.integers(0, 256, (cells, cells, 3), dtype=np.uint8)) for cells in (3, 8, 32))
    pictures = [FAULTS["noise"](cells.resize((SIDE, SIDE), Image.Resampling.BICUBIC), rng) for cells in coarse]
    return np.array([preprocessing.pixels_of(picture) for picture in (*pictures, FAULTS["dark"](pictures[1], rng))])

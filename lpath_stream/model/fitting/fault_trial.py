"""Users have no faulty images to test with, so `fit` makes some from the normal ones that it held out."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from PIL import Image
from tqdm import tqdm

from lpath_stream.common.fault_names import COLOUR_FAULTS
from lpath_stream.errors import ImageError
from lpath_stream.features.engines import Engine
from lpath_stream.inputs.decode import ImageLike, decode
from lpath_stream.inputs.faults import FAULTS
from lpath_stream.inputs.preprocessing import Pixels, Preprocessing
from lpath_stream.inputs.resaving import saver_like
from lpath_stream.model.fitting.known_cameras import flagged_after
from lpath_stream.scoring.scorer import Scorer
from lpath_stream.stream.detectors.camera.known import KnownCameras

MAX_IMAGES, MAX_SLOW_IMAGES = 100, 20
MAX_PATCHES, LEAST_PATCHED_IMAGES = 3000, 3  # each image is embedded once for every fault
# Faults are made at full size, which takes seconds for a large photo.
LEAST_IMAGES, MAX_PIXELS = 10, 100_000_000


@dataclass(frozen=True)
class FaultTrial:
    engine: Engine
    preprocessing: Preprocessing
    scorer: Scorer
    rate: float
    known_cameras: KnownCameras | None = None

    def run(self, images: Sequence[ImageLike], seed: int) -> dict[str, dict[str, int]]:
        """For each fault, how many images were `tried` and how many `caught`."""
        faults = {
            name: f for name, f in FAULTS.items() if self.preprocessing.channels == 3 or name not in COLOUR_FAULTS
        }
        rng = np.random.default_rng(seed)
        caught: Counter[str] = Counter()
        tried = pixels_spent = 0
        is_slow = self.preprocessing.has_descriptor or (
            self.preprocessing.embedding_size and not self.preprocessing.picture_from_large
        )
        chosen = images[: MAX_SLOW_IMAGES if is_slow else MAX_IMAGES]
        if self.preprocessing.patches:
            chosen = chosen[: max(LEAST_PATCHED_IMAGES, MAX_PATCHES // self.preprocessing.patches)]
        for image in tqdm(chosen, "trying faults", unit=" images", leave=False, disable=None, delay=1):
            try:
                picture = decode(image, rules=self.preprocessing.rules)
            except ImageError:  # its file has gone since it was read
                continue
            save = saver_like(image)
            faulty = np.stack([self.preprocessing.pixels(save(fault(picture, rng))) for fault in faults.values()])
            flagged = self._flagged(picture, faulty)
            caught.update(name for name, is_ood in zip(faults, flagged, strict=True) if is_ood)
            tried, pixels_spent = tried + 1, pixels_spent + picture.width * picture.height
            if tried >= LEAST_IMAGES and pixels_spent > MAX_PIXELS:
                break
        return {name: {"tried": tried, "caught": caught[name]} for name in faults if tried}

    def _flagged(self, picture: Image.Image, faulty: Pixels) -> list[bool]:
        if known := self.known_cameras:
            (clean,) = self.preprocessing.descriptors(self.preprocessing.pixels_of(picture)[None])
            return flagged_after(clean, self.preprocessing.descriptors(faulty), known, self.rate)
        return list(self.scorer.judge(self.engine.rows(faulty), self.rate).is_ood)

"""Measures which synthetic faults a new model catches, since users seldom have faulty images to test with."""

from collections import Counter
from collections.abc import Callable, Sequence
from typing import TypeAlias

import numpy as np
from PIL import Image
from tqdm import tqdm

from lpath_stream.common.fault_names import COLOUR_FAULTS
from lpath_stream.common.loggers import get_logger
from lpath_stream.errors import ImageError
from lpath_stream.features.engines import Engine
from lpath_stream.inputs.decode import ImageLike, decode
from lpath_stream.inputs.faults import FAULTS
from lpath_stream.inputs.preprocessing import Pixels, Preprocessing
from lpath_stream.inputs.resaving import saver_like
from lpath_stream.scoring.scorer import Scorer

log = get_logger(__name__)

# It takes a clean picture and the pixels of its faulty copies, and says whether each copy is flagged.
FaultJudge: TypeAlias = Callable[[Image.Image, Pixels], list[bool]]

MAX_IMAGES, MAX_SLOW_IMAGES = 100, 20
MAX_PATCHES, LEAST_PATCHED_IMAGES = 1500, 3  # each image is embedded once for every fault
# Faults are made at full size, which takes seconds for a large photo.
LEAST_IMAGES, MAX_PIXELS = 10, 100_000_000


def judge_by_scorer(engine: Engine, scorer: Scorer, rate: float) -> FaultJudge:
    return lambda clean, faulty: list(scorer.judge(engine.rows(faulty), rate).is_ood)


def try_faults(
    preprocessing: Preprocessing, images: Sequence[ImageLike], judge: FaultJudge, seed: int
) -> dict[str, dict[str, int]]:
    """Applies each fault to the images, and returns how many were `tried` and how many `caught` for each fault."""
    log.info("Trying synthetic faults")
    has_colour = preprocessing.channels == 3
    faults = {name: fault for name, fault in FAULTS.items() if has_colour or name not in COLOUR_FAULTS}
    rng = np.random.default_rng(seed)
    caught: Counter[str] = Counter()
    tried = pixels_spent = 0
    chosen = images[: _most_images(preprocessing)]
    for image in tqdm(chosen, "trying faults", unit=" images", leave=False, disable=None, delay=1):
        try:
            picture = decode(image, rules=preprocessing.rules)
        except ImageError:  # its file has gone since it was read
            continue
        save = saver_like(image)
        faulty = np.stack([preprocessing.pixels(save(fault(picture, rng))) for fault in faults.values()])
        caught.update(name for name, is_ood in zip(faults, judge(picture, faulty), strict=True) if is_ood)
        tried += 1
        pixels_spent += picture.width * picture.height
        if tried >= LEAST_IMAGES and pixels_spent > MAX_PIXELS:
            break
    if not tried:
        return {}
    return {name: {"tried": tried, "caught": caught[name]} for name in faults}


def _most_images(preprocessing: Preprocessing) -> int:
    has_large_embedding = preprocessing.embedding_size and not preprocessing.picture_from_large
    most = MAX_SLOW_IMAGES if preprocessing.has_descriptor or has_large_embedding else MAX_IMAGES
    if preprocessing.patches:
        return min(most, max(LEAST_PATCHED_IMAGES, MAX_PATCHES // preprocessing.patches))
    return most

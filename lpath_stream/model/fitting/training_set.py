"""Reads the normal images for `fit`, and groups them into scenes."""

import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import IO

import numpy as np

from lpath_stream.common.loggers import get_logger
from lpath_stream.inputs.sources.memory import can_be_read_again, is_held
from lpath_stream.inputs.sources.reading import Item, Source, name_of, read_source
from lpath_stream.model.fitting.data_set_roots import refuse_data_set_root
from lpath_stream.model.fitting.level_survey import settle_levels
from lpath_stream.model.fitting.originals import Originals
from lpath_stream.model.fitting.pixel_store import DeeperImageError, PixelStore
from lpath_stream.model.fitting.plan import Plan
from lpath_stream.model.fitting.rates import LEAST_IMAGES, LEAST_SCENES_TO_EXTRAPOLATE
from lpath_stream.model.fitting.scenes import find_scenes, in_natural_order
from lpath_stream.model.fitting.similarity import Indices
from lpath_stream.stream.detectors.camera.known import looks_like_fixed_camera

log = get_logger(__name__)


@dataclass(frozen=True)
class TrainingSet:
    source_name: str | None  # None for images that were given in memory
    store: PixelStore
    order: Indices  # by file name, which is usually the order of capture
    scene_of: Indices  # each image's scene, as `find_scenes` labels them

    def __len__(self) -> int:
        return len(self.store)

    @property
    def scenes(self) -> int:
        return int(self.scene_of.max(initial=-1)) + 1

    @cached_property
    def is_fixed_camera(self) -> bool:
        """Returns whether the images seem to come from a fixed camera, although the profile is not for cameras."""
        descriptors = self.store.first_descriptors
        return bool(descriptors) and looks_like_fixed_camera(np.array(descriptors))

    def other_profiles(self) -> str:
        """Returns sentences that name the profiles to try, for a set that is too small for this one."""
        advice = " These images look like a fixed camera's: try --profile camera." if self.is_fixed_camera else ""
        if self.scenes >= LEAST_SCENES_TO_EXTRAPOLATE:
            advice += f" The profiles inspection and semantic fit from {LEAST_SCENES_TO_EXTRAPOLATE} images."
        return advice


def open_images(source: Source, plan: Plan) -> Iterator[Item]:
    """Checks the source, and returns its images without reading them yet."""
    refuse_data_set_root(source)
    return read_source(source, plan.settings.every, in_any_order=True)


@contextmanager
def read_training_set(source: Source, items: Iterator[Item], plan: Plan) -> Iterator[TrainingSet]:
    """Decodes the `items` of `source` into a temporary file, which lasts as long as the context."""
    with tempfile.TemporaryFile(prefix="lpath-stream-") as file:
        store = _fill_store(file, plan, source, items)
        log.info("Read the images", distinct=len(store), **store.left_out)
        name = name_of(source)
        order = np.arange(len(store)) if name is None else in_natural_order(store.ids)
        if plan.settings.independent or len(store) < LEAST_IMAGES:
            scene_of = np.arange(len(store))
        else:
            log.info("Looking for near copies and video frames")
            scene_of = find_scenes(store.pictures, order)
        yield TrainingSet(name, store, order, scene_of)


def _fill_store(file: IO[bytes], plan: Plan, source: Source, items: Iterator[Item]) -> PixelStore:
    read_again = partial(read_source, source, every=plan.settings.every) if can_be_read_again(source) else None
    settings, items = settle_levels(plan.settings, items, read_again)
    while True:
        store = PixelStore(file, replace(plan, settings=settings), Originals(source_lasts=is_held(source)))
        try:
            store.fill(items)
        except DeeperImageError as error:
            if read_again is None:
                raise
            log.info("An image uses more bits than those before it; reading them again", bits=error.bit_depth)
            file.seek(0)
            settings, items = replace(settings, bit_depth=error.bit_depth), read_again()
        else:
            return store

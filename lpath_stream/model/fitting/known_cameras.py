"""What the profile `camera` learns of the fit images."""

from copy import deepcopy

import numpy as np

from lpath_stream.inputs.preprocessing import Pixels
from lpath_stream.model.fitting.pixel_store import PixelStore
from lpath_stream.model.fitting.similarity import Indices
from lpath_stream.stream.detectors.camera.camera import Camera
from lpath_stream.stream.detectors.camera.known import KnownCameras

MOST_DESCRIPTORS = 5000  # a camera's memory holds far fewer


def fit_known_cameras(store: PixelStore, order: Indices) -> KnownCameras:
    chosen = order[np.linspace(0, len(order) - 1, min(len(order), MOST_DESCRIPTORS)).astype(int)]
    return KnownCameras.fit(
        np.concatenate([store.preprocessing.descriptors(batch) for batch in store.batches(chosen, "looks")])
    )


def flagged_after(clean: Pixels, faulty: Pixels, known: KnownCameras, rate: float) -> list[bool]:
    """Whether a camera flags each of the `faulty` looks, right after the `clean` one."""
    (camera := Camera()).observe(clean, 0, known, rate)
    return [deepcopy(camera).observe(descriptor, 0, known, rate).is_ood for descriptor in faulty]

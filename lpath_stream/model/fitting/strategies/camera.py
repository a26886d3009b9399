"""Fits for fixed cameras, each of which calibrates itself on its own history once it is in a stream."""

from copy import deepcopy
from dataclasses import replace

import numpy as np
from PIL import Image

from lpath_stream.inputs.preprocessing import Pixels, Preprocessing
from lpath_stream.model.fitting.fault_trial import FaultJudge
from lpath_stream.model.fitting.pixel_store import PixelStore
from lpath_stream.model.fitting.plan import Plan
from lpath_stream.model.fitting.similarity import Indices
from lpath_stream.model.fitting.splits import Splits
from lpath_stream.model.fitting.strategies.held_out import HeldOutStrategy, held_out_budget, held_out_split
from lpath_stream.model.fitting.strategies.protocol import Calibrated, Networks
from lpath_stream.model.fitting.training_set import TrainingSet
from lpath_stream.stream.detectors.camera.camera import Camera
from lpath_stream.stream.detectors.camera.known import KnownCameras

MOST_DESCRIPTORS = 5000  # a camera's memory holds far fewer


class CameraStrategy:
    """Calibrates the scorer on held-out images, and learns an initial memory for each camera in the set."""

    def choose_rate(self, plan: Plan, images: TrainingSet) -> float:
        return plan.requested_rate  # a camera keeps any rate, whatever the size of the set

    def split(self, plan: Plan, images: TrainingSet, rate: float) -> Splits:
        scorer_rate = held_out_budget(images.scenes, len(images), None).rate(None)
        return held_out_split(images.scene_of, scorer_rate, plan.settings.seed)

    def calibrate(self, plan: Plan, images: TrainingSet, splits: Splits, networks: Networks, rate: float) -> Calibrated:
        calibrated = HeldOutStrategy().calibrate(plan, images, splits, networks, rate)
        # Faults are tried on the held-out images, so the cameras of that trial must not remember them.
        trial_cameras = _fit_known_cameras(images.store, images.order[~np.isin(images.order, splits.held_out)])
        return replace(
            calibrated,
            fault_judge=_judge_by_camera(images.store.preprocessing, trial_cameras, rate),
            known_cameras=_fit_known_cameras(images.store, images.order),
        )


def _fit_known_cameras(store: PixelStore, order: Indices) -> KnownCameras:
    chosen = order[np.linspace(0, len(order) - 1, min(len(order), MOST_DESCRIPTORS)).astype(int)]
    descriptors = [store.preprocessing.descriptors(batch) for batch in store.batches(chosen, "frame descriptors")]
    return KnownCameras.fit(np.concatenate(descriptors))


def _judge_by_camera(preprocessing: Preprocessing, known: KnownCameras, rate: float) -> FaultJudge:
    """Returns a judge that shows each faulty frame to a camera that has just seen the clean one."""

    def judge(clean: Image.Image, faulty: Pixels) -> list[bool]:
        (clean_descriptor,) = preprocessing.descriptors(preprocessing.pixels_of(clean)[None])
        camera = Camera()
        camera.observe(clean_descriptor, known, rate)
        descriptors = preprocessing.descriptors(faulty)
        return [deepcopy(camera).observe(descriptor, known, rate).is_ood for descriptor in descriptors]

    return judge

"""What a bundle keeps of its fit images: for each camera among them, a memory to start from."""

import zlib
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np

from lpath_stream.stream.detectors.camera import motion
from lpath_stream.stream.detectors.camera.memory import Memory
from lpath_stream.stream.detectors.camera.sketches import SKETCH, Array, Sketches, checksums_of, correlations, sketch_of

_MOST_CAMERAS = 32
_FEWEST_FRAMES = 24  # of one camera; with fewer it does better to learn by itself
_SAME_VIEW = 0.55  # correlation of edges
_SAME_VIEW_IF_NEXT = 0.3
_FIXED_VIEW = 0.45
_MOST_LANDMARKS = 1024


@dataclass(frozen=True, eq=False)
class KnownCameras:
    sketches: Sketches
    cameras: Array  # of each sketch
    motions: Array  # of each camera

    @classmethod
    def fit(cls, descriptors: Array) -> Self:
        """`looks` has a row for each image, in order of name."""
        labels = _camera_labels(descriptors)
        counts = np.bincount(labels)
        largest = np.argsort(-counts, kind="stable")[:_MOST_CAMERAS]
        learned = [_learn(descriptors[labels == label]) for label in largest if counts[label] >= _FEWEST_FRAMES]
        return cls(
            np.concatenate([np.zeros(0, SKETCH), *(sketches for sketches, _ in learned)]),
            np.repeat(np.arange(len(learned)), [len(sketches) for sketches, _ in learned]),
            np.array([state for _, state in learned], motion.STATE),
        )

    def arrays(self) -> dict[str, Array]:
        return {
            "sketches": self.sketches.view(np.uint8).reshape(-1, SKETCH.itemsize),
            "cameras": self.cameras,
            "motions": self.motions.view(np.uint8).reshape(-1, motion.STATE.itemsize),
        }

    @classmethod
    def from_arrays(cls, arrays: Mapping[str, Array]) -> Self:
        sketches = np.frombuffer(arrays["sketches"].tobytes(), SKETCH)
        return cls(sketches, arrays["cameras"], np.frombuffer(arrays["motions"].tobytes(), motion.STATE))

    @cached_property
    def by_key(self) -> dict[int, Sketches]:
        """Each camera's sketches, under a checksum that another bundle has only if it has the same ones."""
        groups = (self.sketches[self.cameras == camera] for camera in range(len(self.motions)))
        return {zlib.crc32(group.tobytes()): group for group in groups}

    def recognise(self, sketch: Sketches) -> tuple[int, Array] | None:
        """The key and the motion of the camera that this frame comes from, if it is known."""
        matches = correlations(sketch["edges"], self.sketches["edges"])
        if matches.max(initial=0) < _SAME_VIEW:
            return None
        camera = self.cameras[matches.argmax()]
        return list(self.by_key)[camera], self.motions[camera]


def looks_like_fixed_camera(descriptors: Array) -> bool:
    """Whether most images show the very view of the one before, or of a few before where cameras take turns."""
    edges = np.array([sketch_of(descriptor)["edges"] for descriptor in descriptors[:_MOST_LANDMARKS]])
    matches = [correlations(edges[at], edges[max(0, at - 8) : at]).max() for at in range(1, len(edges))]
    return len(matches) >= _FEWEST_FRAMES and bool(np.median(matches) > _FIXED_VIEW)


def _camera_labels(descriptors: Array) -> Array:
    """Joins images that share a view. Less will do between successive ones, which carries a camera through dusk."""
    labels = np.arange(len(descriptors))
    landmarks: list[int] = []
    landmark_edges = np.zeros((_MOST_LANDMARKS, *SKETCH["edges"].shape), np.int8)
    previous = landmark_edges[0].copy()
    for index, descriptor in enumerate(descriptors):
        edges = sketch_of(descriptor)["edges"]
        matches = correlations(edges, landmark_edges[: len(landmarks)])
        joined = [landmarks[place] for place in np.flatnonzero(matches >= _SAME_VIEW)]
        if correlations(edges, previous) >= _SAME_VIEW_IF_NEXT:
            joined.append(index - 1)
        if joined:
            labels[np.isin(labels, labels[[*joined, index]])] = labels[joined].min()
        if matches.max(initial=0) < _SAME_VIEW + 0.1 and len(landmarks) < _MOST_LANDMARKS:
            landmark_edges[len(landmarks)] = edges
            landmarks.append(index)
        previous = edges
    return labels


def _learn(descriptors: Array) -> tuple[Sketches, Array]:
    memory, movement = Memory(), motion.Motion()
    # Numbered up to 0, so that they are older than any frame of the camera that takes them over.
    for frame, descriptor in enumerate(descriptors, 1 - len(descriptors)):
        sketch = sketch_of(descriptor, frame)
        movement.follow(sketch, checksums_of(descriptor), is_normal=True, is_learning=True)
        memory.offer(sketch, is_eager=True)
    return memory.trusted(), movement.state

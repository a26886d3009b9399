"""Holds an initial memory for each camera that a bundle was fitted on, so that it needs no learning period."""

import zlib
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np

from lpath_stream.stream.detectors.camera import motion
from lpath_stream.stream.detectors.camera.memory import Memory
from lpath_stream.stream.detectors.camera.summaries import (
    SUMMARY,
    Array,
    Summaries,
    checksums_of,
    correlations,
    summary_of,
)

_MOST_CAMERAS = 32
_FEWEST_FRAMES = 24  # of one camera; with fewer it does better to learn by itself
_SAME_VIEW = 0.55  # correlation of edges
_SAME_VIEW_IF_NEXT = 0.3
_FIXED_VIEW = 0.45
_MOST_LANDMARKS = 1024


@dataclass(frozen=True, eq=False)
class KnownCameras:
    summaries: Summaries
    cameras: Array  # of each summary
    motions: Array  # of each camera

    @classmethod
    def fit(cls, descriptors: Array) -> Self:
        """Groups the frame descriptors by camera, and learns each one's memory. They must be in order of file name."""
        labels = _camera_labels(descriptors)
        counts = np.bincount(labels)
        largest = np.argsort(-counts, kind="stable")[:_MOST_CAMERAS]
        learned = [_learn(descriptors[labels == label]) for label in largest if counts[label] >= _FEWEST_FRAMES]
        return cls(
            np.concatenate([np.zeros(0, SUMMARY), *(summaries for summaries, _ in learned)]),
            np.repeat(np.arange(len(learned)), [len(summaries) for summaries, _ in learned]),
            np.array([state for _, state in learned], motion.STATE),
        )

    def arrays(self) -> dict[str, Array]:
        return {
            "sketches": self.summaries.view(np.uint8).reshape(-1, SUMMARY.itemsize),
            "cameras": self.cameras,
            "motions": self.motions.view(np.uint8).reshape(-1, motion.STATE.itemsize),
        }

    @classmethod
    def from_arrays(cls, arrays: Mapping[str, Array]) -> Self:
        summaries = np.frombuffer(arrays["sketches"].tobytes(), SUMMARY)
        return cls(summaries, arrays["cameras"], np.frombuffer(arrays["motions"].tobytes(), motion.STATE))

    @cached_property
    def by_key(self) -> dict[int, Summaries]:
        """Returns each camera's summaries under their checksum, which another bundle shares only if it has the same
        ones.
        """
        groups = (self.summaries[self.cameras == camera] for camera in range(len(self.motions)))
        return {zlib.crc32(group.tobytes()): group for group in groups}

    def recognise(self, summary: Summaries) -> tuple[int, Array] | None:
        """Returns the key and the motion state of the camera that this frame comes from, if it is known."""
        matches = correlations(summary["edges"], self.summaries["edges"])
        if matches.max(initial=0) < _SAME_VIEW:
            return None
        camera = self.cameras[matches.argmax()]
        return list(self.by_key)[camera], self.motions[camera]


def looks_like_fixed_camera(descriptors: Array) -> bool:
    """Returns whether most images show the same view as one of the few before, since cameras may take turns."""
    edges = np.array([summary_of(descriptor)["edges"] for descriptor in descriptors[:_MOST_LANDMARKS]])
    matches = [correlations(edges[at], edges[max(0, at - 8) : at]).max() for at in range(1, len(edges))]
    return len(matches) >= _FEWEST_FRAMES and bool(np.median(matches) > _FIXED_VIEW)


def _camera_labels(descriptors: Array) -> Array:
    """Gives the same label to images that share a view.

    Successive images need a lower correlation, so that a camera keeps its label through dusk.
    """
    labels = np.arange(len(descriptors))
    landmarks: list[int] = []
    landmark_edges = np.zeros((_MOST_LANDMARKS, *SUMMARY["edges"].shape), np.int8)
    previous = landmark_edges[0].copy()
    for index, descriptor in enumerate(descriptors):
        edges = summary_of(descriptor)["edges"]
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


def _learn(descriptors: Array) -> tuple[Summaries, Array]:
    memory, movement = Memory(), motion.Motion()
    # Numbered up to 0, so that they are older than any frame of the camera that takes them over.
    for frame, descriptor in enumerate(descriptors, 1 - len(descriptors)):
        summary = summary_of(descriptor, frame)
        movement.follow(summary, checksums_of(descriptor), is_normal=True, is_learning=True)
        memory.offer(summary, is_eager=True)
    return memory.trusted(), movement.state

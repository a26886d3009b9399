"""One camera's frames, watched healthy and with faults put in. Only the second half is reported."""

import re
import time
from collections.abc import Callable, Iterator
from copy import deepcopy
from dataclasses import dataclass
from functools import cache
from itertools import count, islice
from pathlib import Path

import numpy as np
from PIL import Image

from benchmarks.cameras.faults import Fault
from benchmarks.cameras.feeds import Feed
from lpath_stream.inputs.descriptors import descriptor_of
from lpath_stream.stream.detectors.camera.camera import Camera
from lpath_stream.stream.detectors.camera.findings import Change, Observation
from lpath_stream.stream.detectors.camera.known import KnownCameras
from lpath_stream.stream.detectors.camera.summaries import Array

FITTED, RATE, POINTS = 200, 0.01, 12
LATER = "-later"  # a folder of this suffix goes on from the one without
REAL_FAULTS = {"river": range(352, 422)}  # drops on the lens, by frame; model-labelled
GROWTH = 50  # frames
_WAIT, _WAIT_IN_VIDEO = 30, 90  # frames, from when the fault is whole; in video, from when it begins
_AFTERWARDS = 5  # frames in which a second incident would count against the name


@dataclass(frozen=True)
class Run:
    known: KnownCameras
    seen: dict[int, Observation]  # by frame, in the second half
    cameras: dict[int, Camera]  # as they were at each point
    seconds_a_frame: float


@dataclass(frozen=True)
class Outcome:
    delay: float  # frames from the start of the fault; infinite if nothing opened
    is_named: bool  # rightly, by the only incident


class Footage:
    def __init__(self, folder: Path, is_video: bool) -> None:
        self.name, self.is_video = folder.name, is_video
        self.files, later = sorted(folder.iterdir()), folder.with_name(f"{folder.name}{LATER}")
        self.half, end = len(self.files) // 2, len(self.files) - 100
        self.files += sorted(later.iterdir()) if later.is_dir() else []
        self.real_fault = REAL_FAULTS.get(self.name, range(0))
        first, end = (self.half, self.real_fault.start - 90) if self.real_fault else (self.half + 100, end)
        self.points: list[int] = np.linspace(first, end, POINTS, dtype=int).tolist()
        self.descriptors = np.array([descriptor_of(self.picture(index)) for index in range(len(self.files))])
        self.runs = {
            "fitted": self._run(KnownCameras.fit(self.descriptors[:FITTED]), FITTED),
            "never seen": self._run(KnownCameras.fit(self.descriptors[:0]), first - 100),
        }

    def picture(self, index: int) -> Image.Image:
        with Image.open(self.files[index]) as image:
            return image.convert("RGB")

    def month(self, index: int) -> str:
        dated = re.search(r"(20\d\d)-?(\d\d)-?\d\d", self.files[index].name)
        return "-".join(dated.groups()) if dated else "undated"

    def spoiled(self, fault: Fault, point: int, growth: int = 1) -> Iterator[Image.Image]:
        rng = np.random.default_rng(point)
        for step in count():
            picture = self.picture(point if fault.is_frozen else point + step)
            yield fault.spoil(picture, min(1, (step + 1) / growth), rng)

    def outcomes(self, fault: Fault, point: int, growth: int) -> dict[str, Outcome]:
        pictures = self.spoiled(fault, point, growth)
        look_at = cache(lambda _: descriptor_of(next(pictures)))  # the runs share them, and ask in order
        wait = _WAIT_IN_VIDEO if self.is_video else growth - 1 + _WAIT * (2 if fault.kind == "drift" else 1)
        return {
            name: _outcome(deepcopy(run.cameras[point]), run.known, look_at, fault.kind, wait)
            for name, run in self.runs.items()
        }

    def second_outcome(self, first: Fault, second: Fault, point: int) -> Outcome:
        """Of the fitted camera. A cover stays where it is when the camera moves."""
        run, rng = self.runs["fitted"], np.random.default_rng(point)
        camera = deepcopy(run.cameras[point])
        for picture in islice(self.spoiled(first, point), _WAIT):
            camera.observe(descriptor_of(picture), run.known, RATE)
        inner, outer = (second, first) if second.kind == "moved" else (first, second)

        def look_at(step: int) -> Array:
            return descriptor_of(outer.spoil(inner.spoil(self.picture(point + _WAIT + step), 1, rng), 1, rng))

        return _outcome(camera, run.known, look_at, second.kind, 2 * _WAIT)

    def feed_changes(self, feed: Feed, point: int) -> list[tuple[int, Change]]:
        """Of a camera that has seen all the frames before the point, since a loop may reach far back."""
        known, camera = self.runs["fitted"].known, Camera()
        for descriptor in self.descriptors[:point]:
            camera.observe(descriptor, known, RATE)
        stream = feed.stream(lambda frames: map(self.picture, frames), point)
        seen = (camera.observe(descriptor_of(picture), known, RATE) for picture in stream)
        return [(step, change) for step, one in enumerate(seen, 1) for change in one.changes]

    def _run(self, known: KnownCameras, start: int) -> Run:
        camera, seen, cameras, began = Camera(), {}, {}, time.process_time()
        for index in range(start, len(self.descriptors)):
            if index in self.points:
                cameras[index] = deepcopy(camera)
            seen[index] = camera.observe(self.descriptors[index], known, RATE)
        reported = {index: one for index, one in seen.items() if index >= self.half and not one.is_learning}
        return Run(known, reported, cameras, (time.process_time() - began) / len(seen))


def _outcome(camera: Camera, known: KnownCameras, look_at: Callable[[int], Array], kind: str, wait: int) -> Outcome:
    delay, opened = np.inf, list[str]()
    for step in count():
        if step >= (delay + _AFTERWARDS if opened else wait):
            break
        changes = camera.observe(look_at(step), known, RATE).changes
        if kinds := [change.kind for change in changes if change.opens]:
            delay, opened = min(delay, step + 1), opened + kinds
    return Outcome(delay, opened == [kind])

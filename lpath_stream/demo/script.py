"""Defines the demo's scenario: which cameras there are, and which faults they get."""

from collections.abc import Callable
from itertools import islice
from pathlib import Path

import numpy as np
from PIL import Image

from lpath_stream.demo.cameras import FRAMES_A_DAY, frames, knock, smear
from lpath_stream.inputs.faults import FAULTS, Fault

KNOCKED = "pagoda"
SMEARED = "lake"
NEW = "garden"
FITTED_FRAMES = 2 * FRAMES_A_DAY
STREAMED_FRAMES = 110
FAULTS_FROM = {KNOCKED: 42, SMEARED: 88}
FRAME_MS = 86_400_000 // FRAMES_A_DAY
DEMO_FAULTS: dict[str, Fault] = {"smear": lambda picture, rng: smear(picture), **FAULTS}


def write_frames(folder: Path, fault: str) -> None:
    """Writes train/ and stream/, each with a folder for each camera. The fit never sees the new one."""
    rng = np.random.default_rng(0)
    corrupt: dict[str, Callable[[Image.Image], Image.Image]] = {
        KNOCKED: knock,
        SMEARED: lambda frame: DEMO_FAULTS[fault](frame, rng),
    }
    for camera in (KNOCKED, SMEARED, NEW):
        first = FITTED_FRAMES if camera == NEW else 0
        for number, frame in enumerate(islice(frames(camera, first), FITTED_FRAMES + STREAMED_FRAMES - first), first):
            has_fault = number - FITTED_FRAMES >= FAULTS_FROM.get(camera, STREAMED_FRAMES)
            path = folder / ("train" if number < FITTED_FRAMES else "stream") / camera / f"{number:04}.jpg"
            path.parent.mkdir(parents=True, exist_ok=True)
            (corrupt[camera](frame) if has_fault else frame).save(path, quality=85)


def streamed(folder: Path) -> list[Path]:
    """Returns the frames to stream, with the cameras taking turns."""
    return sorted(folder.glob("stream/*/*"), key=lambda path: (path.name, path.parent.name))


def same_time_in_training(frame: Path) -> Path:
    return frame.parents[2] / "train" / frame.parent.name / f"{int(frame.stem) % FRAMES_A_DAY:04}.jpg"

"""Single steps, timed in this process on one core."""

import io
import statistics
import subprocess
import sys
import time
from collections.abc import Callable
from pathlib import Path

import numpy as np
import torch
from PIL import Image
from pyod.models.copod import COPOD
from torch.utils.flop_counter import FlopCounterMode

from lpath_stream.features.extractor import Extractor
from lpath_stream.model.bundle import Bundle
from lpath_stream.scoring.detectors.copod import Copod

MATRIX_SIDE, DETECTOR_BATCH = 1024, 64


def seconds(work: Callable[[], object], rounds: int = 15) -> float:
    times = []
    for _ in range(rounds + 1):
        began = time.perf_counter()
        work()
        times.append(time.perf_counter() - began)
    return statistics.median(times[1:])


def floor(bundle: Bundle) -> tuple[float, float]:
    """The FLOPs of an image in convolutions and products, and those of a second."""
    torch.set_num_threads(1)
    with FlopCounterMode(display=False) as counter:
        Extractor(*bundle.networks)(torch.tensor(bundle.probes.pixels[:1]))
    matrix = torch.rand(MATRIX_SIDE, MATRIX_SIDE)
    return counter.get_total_flops(), 2 * MATRIX_SIDE**3 / seconds(lambda: matrix @ matrix)


def bare_decode(messages: list[bytes]) -> float:
    return seconds(lambda: [np.asarray(Image.open(io.BytesIO(message))) for message in messages[:1000]], 5) / len(
        messages[:1000]
    )


def detectors(training_rows: Path, bundle: Bundle) -> dict[str, float]:
    """Seconds a batch."""
    rows = np.load(training_rows).astype(np.float64)
    theirs, ours, batch = COPOD().fit(rows), Copod.fit(rows), rows[:DETECTOR_BATCH]
    rows_of_bundle = np.resize(bundle.probes.rows, (DETECTOR_BATCH, len(bundle.scorer.statistics)))
    return {
        "PyOD's COPOD": seconds(lambda: theirs.decision_function(batch)),
        "our COPOD, on the same rows": seconds(lambda: ours.score(batch), 200),
        "all views of `default`, to p-values": seconds(lambda: bundle.scorer.judge(rows_of_bundle, 0.01), 200),
    }


def help_seconds() -> float:
    return seconds(
        lambda: subprocess.run([sys.executable, "-m", "lpath_stream", "--help"], capture_output=True, check=True)
    )

"""Times each engine of a device, and holds the worker's against eager PyTorch on the CPU."""

import statistics
import time
from collections.abc import Callable

import numpy as np

from benchmarks.figures import print_table
from lpath_stream import Monitor
from lpath_stream.features.engines import Engine
from lpath_stream.features.engines.torch_engine import TorchEngine
from lpath_stream.inputs.faults import FAULTS
from lpath_stream.inputs.preprocessing import Pixels
from lpath_stream.model.probes import Probes

BATCH_SIZES, HEAVY_BATCH_SIZES = (1, 8, 64, 256, 1024, 4096), (1, 8)
ROUNDS = 5
ON_THE_THRESHOLD = 0.001  # the share of verdicts that rounding may move


def print_speeds(monitor: Monitor, files: list[bytes], seconds: float) -> None:
    bundle, device = monitor.bundle, monitor.device
    engines: dict[str, Engine] = {
        name: TorchEngine(*bundle.networks, device, tuned)
        for name, tuned in (("eager PyTorch", False), ("tuned PyTorch", True))
    }
    engines |= {} if isinstance(monitor.engine, TorchEngine) else {"ONNX Runtime": monitor.engine}
    clock, unit = (time.process_time, "CPU-second") if device == "cpu" else (time.perf_counter, "second")
    pixels = np.array([bundle.preprocessing.pixels(file) for file in files])
    sizes, columns = HEAVY_BATCH_SIZES if bundle.networks.features.is_heavy else BATCH_SIZES, []
    for size in sizes:
        batch, length = pixels[np.arange(size) % len(pixels)], seconds / ROUNDS / len(sizes) / len(engines)
        # In turns, so that a busy moment of the machine slows them all. The median leaves out the warm-up.
        rounds = [[_speed(engine, batch, length, clock) for engine in engines.values()] for _ in range(ROUNDS)]
        columns.append([statistics.median(speeds) for speeds in zip(*rounds, strict=True)])
    cells = ([f"{speed:,.{int(speed < 100)}f}" for speed in row] for row in zip(*columns, strict=True))
    rows = [[name, *row] for name, row in zip(engines, cells, strict=True)]
    print_table(f"`{bundle.profile}`: images a {unit}", ["batch", *(f"{size:,}" for size in sizes)], rows)


def _speed(engine: Engine, pixels: Pixels, seconds: float, clock: Callable[[], float]) -> float:
    started, images = clock(), 0
    while (spent := clock() - started) < seconds or not images:
        images += len(engine.rows(pixels))
    return images / spent


def faults_of(monitor: Monitor, files: list[bytes]) -> list[str]:
    """What is wrong with the monitor's engine, on these images and on a spoilt copy of each."""
    bundle, engine, rng, faults = monitor.bundle, monitor.engine, np.random.default_rng(0), list(FAULTS.values())
    pictures = [bundle.networks.preprocessing.decode(file).copy() for file in files]
    pictures += [faults[at % len(faults)](picture, rng) for at, picture in enumerate(pictures)]
    pixels = np.array([bundle.networks.preprocessing.pixels_of(picture) for picture in pictures])
    expected = TorchEngine(*bundle.networks, "cpu", tuned=False).rows(pixels)
    found, rate = engine.rows(pixels), bundle.rate_for_single_images(monitor.false_alarm_rate)
    ours, theirs = (bundle.scorer.judge(rows, rate).is_ood for rows in (found, expected))
    moved, column = int((ours != theirs).sum()), Probes(pixels, expected).worst_column(found)
    print(
        f"\nAgainst eager PyTorch on the CPU, which flags {theirs.sum():,} of {len(pixels):,} images: "
        f"{moved} verdicts differ, and the statistics by at most {np.abs(found - expected).max():.0e}."
    )
    names = dict(enumerate(bundle.scorer.statistics))
    problems = [] if column is None else [f"{names.get(column, 'the embedding')} differs from the CPU's"]
    problems += [f"{moved} verdicts differ from the CPU's"] * (moved > ON_THE_THRESHOLD * len(pixels))
    if isinstance(engine, TorchEngine):
        wants_graphs = engine.device.type == "cuda" and not bundle.networks.features.is_heavy
        problems += ["the tuned engine was refused"] * (not engine.tuned)
        problems += ["no CUDA graph was captured"] * (wants_graphs and not engine.uses_cuda_graphs)
    return problems

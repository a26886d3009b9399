"""The tuned feature pass beside the same maths in plain eager PyTorch. It needs no data and no broker.

python -m benchmarks.feature_pass [--device cuda]
"""

import argparse
import statistics
import time
from collections.abc import Callable

import numpy as np
import torch
from numpy.typing import NDArray

from lpath_stream import fit
from lpath_stream.features.engine import Engine
from lpath_stream.features.extractor import Extractor
from lpath_stream.images.recipe import Pixels

BATCH_SIZES = (1, 8, 64, 256, 1024)
ROUNDS, ROUND_SECONDS = 7, 0.5


def images_per_second(run: Callable[[Pixels], object], pixels: Pixels) -> float:
    run(pixels)
    started, images = time.perf_counter(), 0
    while time.perf_counter() - started < ROUND_SECONDS:
        run(pixels)
        images += len(pixels)
    return images / (time.perf_counter() - started)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", default="auto")
    device, rng = parser.parse_args().device, np.random.default_rng(0)
    # Enough images to fill the bank of latents, whose size sets a distance's cost.
    bundle = fit(rng.integers(0, 256, (5200, 32, 32, 3), dtype=np.uint8), epochs=1, device=device).bundle
    engine = Engine(bundle.recipe, bundle.features, bundle.weights, device)
    extractor = Extractor(bundle.recipe, bundle.features, bundle.weights).to(engine.device)

    @torch.inference_mode()
    def eager(pixels: Pixels) -> NDArray[np.float32]:
        return extractor.forward(torch.from_numpy(pixels).to(engine.device)).cpu().numpy()

    print(f"{engine.device}, {torch.get_num_threads()} threads, CUDA graphs: {engine.uses_cuda_graphs}")
    print("batch   eager/s   tuned/s  largest difference")
    for size in BATCH_SIZES:
        pixels = rng.integers(0, 256, (size, bundle.recipe.length), dtype=np.uint8)
        # In turns, so that a busy moment of the machine slows both.
        rounds = [[images_per_second(run, pixels) for run in (eager, engine.rows)] for _ in range(ROUNDS)]
        plain, tuned = map(statistics.median, zip(*rounds, strict=True))
        print(f"{size:>5} {plain:>9,.0f} {tuned:>9,.0f}  {np.abs(eager(pixels) - engine.rows(pixels)).max():.1e}")


if __name__ == "__main__":
    main()

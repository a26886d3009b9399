"""How `fit` and its bundle grow with the reference images, on synthetic ones. For Linux; 6 KB of disk an image.

python -m benchmarks.large_fit 20000 200000
"""

import argparse
import resource
import tempfile
import time
from pathlib import Path

import numpy as np

from benchmarks.end_to_end import lpath
from benchmarks.figures import print_table
from benchmarks.speed.parts import seconds
from lpath_stream import Monitor

IMAGES_A_FILE, BATCH = 10_000, 512


def measure(count: int, folder: Path) -> list[str]:
    rng, bundle = np.random.default_rng(0), folder / "bundle"
    for start in range(0, count, IMAGES_A_FILE):
        shape = (min(IMAGES_A_FILE, count - start), 32, 32, 3)
        np.save(folder / f"{start}.npy", rng.integers(0, 256, shape, dtype=np.uint8))
    began = time.monotonic()
    lpath("fit", folder, "--out", bundle, "--epochs", 1)
    fitting, peak = time.monotonic() - began, resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss * 1024
    stored, monitor = sum(file.stat().st_size for file in bundle.iterdir()), Monitor.load(bundle, device="cpu")
    pixels = rng.integers(0, 256, (BATCH, monitor.bundle.preprocessing.length), dtype=np.uint8)
    scoring = seconds(lambda: monitor.bundle.scorer.judge(monitor.measure(pixels)[0], 0.01)) / BATCH
    return [f"{count:,}", f"{fitting:.0f}", f"{peak / 1e9:.2f}", f"{stored / 1e6:.1f}", f"{scoring * 1e6:.0f}"]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("images", type=int, nargs="+")
    rows = []
    for count in sorted(parser.parse_args().images):  # the peak is that of all fits so far
        with tempfile.TemporaryDirectory() as folder:
            rows.append(measure(count, Path(folder)))
    print_table("One epoch", ["images", "seconds to fit", "peak GB", "bundle's MB", "µs to score an image"], rows)


if __name__ == "__main__":
    main()

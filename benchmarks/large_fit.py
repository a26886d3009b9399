"""Peak memory of `fit` on a large set of synthetic images. For Linux; it needs 6 KB of disk an image.

python -m benchmarks.large_fit 1000000
"""

import argparse
import resource
import tempfile
from pathlib import Path

import numpy as np

from benchmarks.end_to_end import lpath

IMAGES_A_FILE = 10_000


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("images", type=int)
    count = parser.parse_args().images
    rng = np.random.default_rng(0)
    with tempfile.TemporaryDirectory() as folder:
        for start in range(0, count, IMAGES_A_FILE):
            shape = (min(IMAGES_A_FILE, count - start), 32, 32, 3)
            np.save(Path(folder, f"{start}.npy"), rng.integers(0, 256, shape, dtype=np.uint8))
        lpath("fit", folder, "--out", Path(folder, "bundle"), "--epochs", 1)
    peak = resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss * 1024
    print(f"{count:,} images, {count * 32 * 32 * 3 / 1e9:.2f} GB of pixels: peak memory {peak / 1e9:.2f} GB")


if __name__ == "__main__":
    main()

"""alibi-detect's OutlierVAE, untrained, which costs the same. Arguments: SAMPLES FILES ADDRESS TOPIC GROUP."""

import sys
from pathlib import Path

import numpy as np

from benchmarks.peers.alibi_vae import outlier_vae
from benchmarks.speed.plain_loop import run

if __name__ == "__main__":
    detector = outlier_vae((32, 32, 3), samples=int(sys.argv[1]))
    normal = np.load(Path(sys.argv[2], "pictures.npy")).astype(np.float32) / 255
    run(
        lambda pictures: detector.score(pictures.astype(np.float32) / 255)[1],
        np.quantile(detector.score(normal)[1], 0.99),
    )

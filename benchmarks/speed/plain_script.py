"""Eager PyTorch and PyOD's COPOD, as in the paper. Arguments: FILES ADDRESS TOPIC GROUP."""

import sys
from pathlib import Path

import numpy as np
import torch
from pyod.models.copod import COPOD

from benchmarks.speed.peer_files import PaperNetwork
from benchmarks.speed.plain_loop import run
from lpath_stream.model.bundle import Bundle

if __name__ == "__main__":
    files = Path(sys.argv[1])
    network = PaperNetwork(Bundle.load(files / "paper-1m"))
    detector = COPOD(contamination=0.01).fit(np.load(files / "rows.npy"))
    torch.set_num_threads(1)  # a second one only fights the broker for its core
    with torch.inference_mode():
        run(
            lambda pictures: detector.decision_function(network(torch.from_numpy(pictures)).numpy()),
            detector.threshold_,
        )

"""Times anomalib's PatchCore on one thread, without its anomaly map.

Run in an environment of its own: python anomalib_speed.py FITTED_IMAGES CORESET_SHARE...
For each path that it reads, it prints the CPU seconds from the decoded picture to its score, with each coreset.
"""

import sys
import time

import numpy as np
import torch
from anomalib.models import Patchcore
from PIL import Image

PATCHES, WIDTH = 32 * 32, 1536


@torch.no_grad()
def main(fitted: str, *shares: str) -> None:
    torch.set_num_threads(1)
    peer = Patchcore().eval()
    peer.model.feature_extractor.to(memory_format=torch.channels_last)
    peer.model.anomaly_map_generator.forward = lambda scores, size: scores
    banks = [torch.rand(int(int(fitted) * PATCHES * float(share)), WIDTH) for share in shares]  # only the size counts
    for line in sys.stdin:
        picture, seconds = torch.tensor(np.asarray(Image.open(line.rstrip("\n")).convert("RGB"))), []
        for bank in banks:
            peer.model.memory_bank, started = bank, time.process_time()
            peer.model(peer.pre_processor.transform(picture.permute(2, 0, 1)[None] / 255))
            seconds.append(time.process_time() - started)
        print(*seconds, flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])

"""Trains the flaw network on painted crops."""

import math
from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import avg_pool2d, binary_cross_entropy_with_logits, max_pool2d
from tqdm import trange

from lpath_stream.features.flaws.network import CELL_SIDE, FlawNetwork
from lpath_stream.features.flaws.painting import CROP_SIDE, Painter
from lpath_stream.features.weights import place
from lpath_stream.inputs.preprocessing import Pixels

BATCH_SIZE, LEARNING_RATE, WEIGHT_DECAY, WARM_UP_SHARE = 32, 0.01, 0.02, 0.15
DEFAULT_EPOCHS, MOST_STEPS = 150, 1600  # an epoch has as many pixels as the pictures
FLAWED_FROM, CLEAN_UP_TO = 0.25, 0.02  # of a cell's cover; a cell between them, or beside such a one, teaches nothing
WORST_CELL_WEIGHT = 0.02


@torch.enable_grad()
def train_flaw_network(pictures: Sequence[Pixels], epochs: int | None, seed: int, device: torch.device) -> FlawNetwork:
    steps_an_epoch = sum(picture[..., 0].size for picture in pictures) / (BATCH_SIZE * CROP_SIDE**2)
    steps = min(math.ceil((epochs or DEFAULT_EPOCHS) * steps_an_epoch), MOST_STEPS)
    painter = Painter(pictures, steps + BATCH_SIZE, np.random.default_rng(seed))
    with torch.random.fork_rng(devices=[]):
        torch.default_generator.manual_seed(seed)
        network = FlawNetwork()
    place(network, device)
    optimizer = torch.optim.AdamW(network.parameters(), weight_decay=WEIGHT_DECAY, fused=device.type != "mps")
    for step in trange(steps, desc="learning flaws", leave=False, disable=None, delay=1):
        done = (step + 0.5) / steps
        optimizer.param_groups[0]["lr"] = LEARNING_RATE * min(done / WARM_UP_SHARE, (1 - done) / (1 - WARM_UP_SHARE))
        examples = zip(*(painter.example() for _ in range(BATCH_SIZE)), strict=True)
        crops, covers = (torch.from_numpy(np.stack(part)).to(device) for part in examples)
        optimizer.zero_grad()
        torch.autograd.backward(_loss(network(crops), covers))
        optimizer.step()
    return network.eval().requires_grad_(False)


def _loss(log_odds: Tensor, covers: Tensor) -> Tensor:
    """An image is judged by its worst cells, so each crop's worst false alarm counts extra."""
    cover = max_pool2d(avg_pool2d(covers, 2), CELL_SIDE // 2)
    is_flawed, is_clean = cover > FLAWED_FROM, max_pool2d(cover, 3, 1, 1) < CLEAN_UP_TO
    losses = binary_cross_entropy_with_logits(log_odds, is_flawed.float(), reduction="none")
    return (losses * (is_flawed | is_clean)).mean() + WORST_CELL_WEIGHT * (losses * is_clean).amax(dim=(2, 3)).mean()

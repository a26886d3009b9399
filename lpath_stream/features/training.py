"""Trains the VAE, and keeps the checkpoint with the best validation loss."""

import math
import time
from collections.abc import Callable
from dataclasses import dataclass
from typing import TypeAlias

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn
from tqdm import tqdm

from lpath_stream.errors import LPathError
from lpath_stream.features.config import NetworkConfig
from lpath_stream.features.devices import choose_device
from lpath_stream.features.stopping import Plateau
from lpath_stream.features.vae import VAE, Weights, to_images
from lpath_stream.images.recipe import Pixels
from lpath_stream.logs import get_logger

log = get_logger(__name__)

Indices: TypeAlias = NDArray[np.int64]

BATCH_SIZE = 64
LEARNING_RATE = 1e-3
SLOWDOWN_FACTOR = 0.3
MAX_GRADIENT_NORM = 1.0
# A larger set is sampled anew each epoch, so that it is still validated every few minutes.
MAX_EPOCH_IMAGES = 50_000
# A small set's epoch is a step or two, so patience and the default length count steps as well.
PATIENCE_EPOCHS, PATIENCE_STEPS = 2, 40
DEFAULT_EPOCHS, DEFAULT_STEPS = 30, 3000
# The variance of rounding to 8 bits: no reconstruction is better than that.
LEAST_VARIANCE = 1 / (12 * 255**2)


@dataclass(frozen=True)
class TrainingData:
    read: Callable[[Indices], Pixels]
    train: Indices
    validation: Indices


@dataclass(frozen=True)
class Trained:
    weights: Weights
    best_epoch: int
    validation_losses: list[float]
    stopped_early: bool


def train(config: NetworkConfig, data: TrainingData, max_epochs: int | None, seed: int, device: str) -> Trained:
    steps = math.ceil(min(len(data.train), MAX_EPOCH_IMAGES) / BATCH_SIZE)
    max_epochs = max_epochs or max(DEFAULT_EPOCHS, DEFAULT_STEPS // steps)
    plateau = Plateau(patience=max(PATIENCE_EPOCHS, PATIENCE_STEPS // steps))
    trainer = Trainer(config, data, seed, choose_device(device))
    losses: list[float] = []
    best_loss, best_epoch, best_weights = math.inf, 0, None
    for epoch in range(1, max_epochs + 1):
        started = time.monotonic()
        trainer.run_epoch(steps, label=f"epoch {epoch}")
        loss = trainer.validation_loss()
        if not math.isfinite(loss):
            break
        losses.append(loss)
        if loss < best_loss:
            best_loss, best_epoch, best_weights = loss, epoch, trainer.vae.weights()
        advice = plateau.advise(loss)
        if steps >= PATIENCE_STEPS or epoch == 1 or epoch % (PATIENCE_STEPS // steps) == 0:
            progress = {"epoch": epoch, "at_most": max_epochs, "best_epoch": best_epoch}
            seconds = round(time.monotonic() - started, 2)
            log.info("Trained an epoch", **progress, validation_loss=round(loss, 4), seconds=seconds)
        if advice == "stop":
            break
        if advice == "slow down":
            trainer.slow_down()
    if best_weights is None:
        raise LPathError("Training diverged in its first epoch. Try another seed, or the device 'cpu'.")
    return Trained(best_weights, best_epoch, losses, stopped_early=len(losses) < max_epochs)


class Trainer:
    def __init__(self, config: NetworkConfig, data: TrainingData, seed: int, device: torch.device) -> None:
        self._data, self._seed, self._device = data, seed, device
        self._order = np.random.default_rng(seed)
        self._noise = torch.Generator().manual_seed(seed)
        with torch.random.fork_rng(devices=[]):
            torch.default_generator.manual_seed(seed)
            self.vae = VAE(config)
        self.vae.place(device)
        self._norms = [layer for layer in self.vae.modules() if isinstance(layer, nn.BatchNorm2d)]
        self._optimizer = torch.optim.Adam(self.vae.parameters(), lr=LEARNING_RATE)
        self._steps_taken = 0

    @torch.enable_grad()
    def run_epoch(self, steps: int, label: str) -> None:
        self.vae.train()
        chosen = self._order.permutation(self._data.train)[:MAX_EPOCH_IMAGES]
        for batch in tqdm(np.array_split(chosen, steps), label, leave=False, disable=None, delay=1):
            self._steps_taken += 1
            for norm in self._norms:  # or a short run would end with BatchNorm's initial statistics
                norm.momentum = max(0.1, 1 / self._steps_taken)
            self._optimizer.zero_grad()
            _loss(*self._terms(batch, self._noise).mean(dim=1)).backward()  # type: ignore[no-untyped-call]
            nn.utils.clip_grad_norm_(self.vae.parameters(), MAX_GRADIENT_NORM)
            self._optimizer.step()

    @torch.no_grad()
    def validation_loss(self) -> float:
        self.vae.eval()
        noise = torch.Generator().manual_seed(self._seed)  # the same draws each time, so epochs compare
        batches = np.array_split(self._data.validation, math.ceil(len(self._data.validation) / BATCH_SIZE))
        terms = torch.cat([self._terms(batch, noise) for batch in batches], dim=1)
        return float(_loss(*terms.mean(dim=1)))

    def slow_down(self) -> None:
        for group in self._optimizer.param_groups:
            group["lr"] *= SLOWDOWN_FACTOR

    def _terms(self, batch: Indices, noise: torch.Generator) -> Tensor:
        """(2, B): each image's squared error and KL divergence, both per pixel value."""
        images = to_images(torch.from_numpy(self._data.read(batch)).to(self._device))
        mean, log_variance = self.vae.encode(images)
        draws = torch.randn(mean.shape, generator=noise).to(self._device)
        reconstruction = self.vae.decode(mean + draws * (log_variance / 2).exp())
        squared_error = (images - reconstruction).square().mean(dim=(1, 2, 3))
        divergence = (mean.square() + log_variance.exp() - log_variance - 1).sum(dim=1) / 2
        return torch.stack([squared_error, divergence / images[0].numel()])


def _loss(squared_error: Tensor, divergence: Tensor) -> Tensor:
    """The negative ELBO a pixel value, less a constant, with the decoder's variance set to the error.

    A fixed variance of 1 would let the KL term win, and the latents would collapse.
    """
    return (squared_error + LEAST_VARIANCE).log() / 2 + divergence

"""Trains the VAE, and keeps the checkpoint with the best validation loss."""

import math
import time
from dataclasses import dataclass
from typing import Literal

import numpy as np
import torch
from torch import Tensor, nn
from tqdm import tqdm

from lpath_stream.common.loggers import get_logger
from lpath_stream.errors import LPathError
from lpath_stream.features.config import NetworkConfig
from lpath_stream.features.devices import choose_device
from lpath_stream.features.vae.building import Indices, TrainingData, untrained_vae
from lpath_stream.features.vae.network import to_images
from lpath_stream.features.vae.objectives import latent_penalty
from lpath_stream.features.vae.principal import PrincipalVAE
from lpath_stream.features.weights import Weights, place, weights_of

log = get_logger(__name__)

BATCH_SIZE = 64
LEARNING_RATE, FULL_RATE_LATENT = 3e-3, 100
DECAY_SHARE = 0.4  # over this last part of the run, the learning rate decays to zero
SLOWDOWN_FACTOR = 0.3
MAX_GRADIENT_NORM = 1.0
# A larger set is sampled anew each epoch, so that it is still validated every few minutes.
MAX_EPOCH_IMAGES = 50_000
# A small set's epoch is a step or two, so patience and the default length count steps as well.
PATIENCE_EPOCHS, PATIENCE_STEPS = 2, 40
DEFAULT_EPOCHS, DEFAULT_STEPS = 12, 3000
# By the input's size. Each takes about a quarter of an hour on one core, at the default width.
MAX_DEFAULT_STEPS = {32: 10_000, 64: 5000, 128: 1600}
STEPS_FROM_OPTIMUM = 700  # with a linear path, most of the work is done before the first step

# Nats a pixel value; 0.005 is half a percent off the reconstruction error.
LEAST_GAIN = 0.005
SLOWDOWNS = 2


@dataclass(frozen=True)
class Trained:
    weights: Weights
    best_epoch: int
    validation_losses: list[float]
    stopped_early: bool


def train(config: NetworkConfig, data: TrainingData, max_epochs: int | None, seed: int, device: str) -> Trained:
    steps = steps_an_epoch(data)
    max_epochs = max_epochs or default_epochs(steps, config)
    plateau = Plateau(patience=max(PATIENCE_EPOCHS, PATIENCE_STEPS // steps))
    trainer = Trainer(config, data, steps * max_epochs, seed, choose_device(device))
    losses: list[float] = []
    best_loss = math.inf
    best_epoch = 0
    best_weights = None
    if isinstance(trainer.vae, PrincipalVAE):  # its start is epoch 0, which training has to beat
        best_loss = trainer.validate()
        best_weights = weights_of(trainer.vae)
        trainer.vae.open_latents(torch.Generator().manual_seed(seed))
    for epoch in range(1, max_epochs + 1):
        started = time.monotonic()
        trainer.run_epoch(steps, label=f"epoch {epoch}")
        loss = trainer.validate()
        if not math.isfinite(loss):
            break
        losses.append(loss)
        if loss < best_loss:
            best_loss = loss
            best_epoch = epoch
            best_weights = weights_of(trainer.vae)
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


def steps_an_epoch(data: TrainingData) -> int:
    return math.ceil(min(len(data.train), MAX_EPOCH_IMAGES) / BATCH_SIZE)


def default_epochs(steps: int, config: NetworkConfig) -> int:
    if config.linear_latent:
        return round(STEPS_FROM_OPTIMUM / steps)
    return min(max(DEFAULT_EPOCHS * steps, DEFAULT_STEPS), MAX_DEFAULT_STEPS[config.size]) // steps


class Plateau:
    """Lowers the learning rate after `patience` epochs without a gain, and stops training when that no longer helps."""

    def __init__(self, patience: int) -> None:
        self._patience = patience
        self._best_loss = math.inf
        self._stalled = 0
        self._slowdowns = 0

    def advise(self, validation_loss: float) -> Literal["go on", "slow down", "stop"]:
        if validation_loss < self._best_loss - LEAST_GAIN:
            self._best_loss = validation_loss
            self._stalled = 0
            return "go on"
        self._stalled += 1
        if self._stalled < self._patience:
            return "go on"
        self._stalled = 0
        self._slowdowns += 1
        return "slow down" if self._slowdowns <= SLOWDOWNS else "stop"


class Trainer:
    def __init__(
        self, config: NetworkConfig, data: TrainingData, total_steps: int, seed: int, device: torch.device
    ) -> None:
        self._config = config
        self._data = data
        self._seed = seed
        self._device = device
        self._order = np.random.default_rng(seed)
        self._noise = torch.Generator().manual_seed(seed)
        with torch.random.fork_rng(devices=[]):
            torch.default_generator.manual_seed(seed)
            self.vae = untrained_vae(config, data)
        place(self.vae, device)
        self._norms = [layer for layer in self.vae.modules() if isinstance(layer, nn.BatchNorm2d)]
        self._optimizer = torch.optim.Adam(self.vae.parameters(), fused=device.type != "mps")
        # A wide layer sums more steps of Adam's one size, and overshoots.
        self._rate = LEARNING_RATE * min(1, math.sqrt(FULL_RATE_LATENT / config.learnt_latent))
        self._steps_taken = 0
        self._total_steps = total_steps

    @torch.enable_grad()
    def run_epoch(self, steps: int, label: str) -> None:
        self.vae.train()
        chosen = self._order.permutation(self._data.train)[: steps * BATCH_SIZE]
        for batch in tqdm(np.array_split(chosen, steps), label, leave=False, disable=None, delay=1):
            left = 1 - self._steps_taken / self._total_steps
            self._optimizer.param_groups[0]["lr"] = self._rate * min(1, left / DECAY_SHARE)
            self._steps_taken += 1
            for norm in self._norms:  # or a short run would end with BatchNorm's initial statistics
                norm.momentum = max(0.1, 1 / self._steps_taken)
            self._optimizer.zero_grad()
            error, penalty = self._terms(batch, self._noise)
            (self.vae.likelihood.loss(error, self._typical(error)) + penalty).backward()
            nn.utils.clip_grad_norm_(self.vae.parameters(), MAX_GRADIENT_NORM)
            self._optimizer.step()

    @torch.no_grad()
    def validate(self) -> float:
        """Returns the validation loss per pixel value.

        Under the standard objective, it is the negative ELBO up to a constant.
        """
        self.vae.eval()
        noise = torch.Generator().manual_seed(self._seed)  # the same draws each time, so epochs compare
        batches = np.array_split(self._data.validation, math.ceil(len(self._data.validation) / BATCH_SIZE))
        error, penalty = torch.stack([self._terms(batch, noise) for batch in batches]).mean(dim=0)
        self.vae.typical_error.copy_(self._typical(error))
        return float(self.vae.likelihood.loss(error, self.vae.typical_error) + penalty)

    def slow_down(self) -> None:
        self._rate *= SLOWDOWN_FACTOR

    def _typical(self, error: Tensor) -> Tensor:
        sigma = self._config.decoder_sigma
        return error.detach() if sigma is None else torch.full_like(error, sigma**2)

    def _terms(self, batch: Indices, noise: torch.Generator) -> Tensor:
        """Returns the batch's reconstruction error and latent penalty, both per pixel value."""
        images = self.vae.laid_out(to_images(torch.from_numpy(self._data.read(batch)).to(self._device)))
        draws = torch.randn((len(batch), self._config.latent), generator=noise).to(self._device)
        mean, log_variance = self.vae.encode(images, draws)
        output = self.vae.decode(mean + draws * (log_variance / 2).exp())
        penalty = latent_penalty(self._config.objective, mean, log_variance, draws)
        return torch.stack([self.vae.likelihood.errors(output, images).mean(), penalty / images[0].numel()])

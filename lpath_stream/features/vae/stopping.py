"""When to lower the learning rate, and when to stop."""

import math
from typing import Literal

# Nats a pixel value; 0.005 is half a percent off the reconstruction error.
LEAST_GAIN = 0.005
SLOWDOWNS = 2


class Plateau:
    """Lowers the learning rate after `patience` epochs without a gain, and stops training when that no longer helps."""

    def __init__(self, patience: int) -> None:
        self._patience = patience
        self._best_loss = math.inf
        self._stalled = 0
        self._slowdowns = 0

    def advise(self, validation_loss: float) -> Literal["go on", "slow down", "stop"]:
        if validation_loss < self._best_loss - LEAST_GAIN:
            self._best_loss, self._stalled = validation_loss, 0
            return "go on"
        self._stalled += 1
        if self._stalled < self._patience:
            return "go on"
        self._stalled = 0
        self._slowdowns += 1
        return "slow down" if self._slowdowns <= SLOWDOWNS else "stop"

"""Converts a module's weights to and from the plain arrays that a bundle stores."""

from typing import TypeAlias

import numpy as np
import torch
from numpy.typing import NDArray
from torch import nn

Weights: TypeAlias = dict[str, NDArray[np.generic]]


def weights_of(module: nn.Module) -> Weights:
    return {name: value.cpu().numpy().copy(order="C") for name, value in module.state_dict().items()}


def load_weights(module: nn.Module, weights: Weights) -> None:
    for name, buffer in module.named_buffers():  # the size of some is known only once they are fitted
        buffer.resize_(weights[name].shape)
    module.load_state_dict({name: torch.tensor(value) for name, value in weights.items()})


def place(module: nn.Module, device: torch.device) -> None:
    module.to(device, memory_format=torch.channels_last)  # type: ignore[call-overload]

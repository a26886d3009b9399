"""The feature pass as the worker runs it."""

import threading
from collections.abc import Callable
from contextlib import nullcontext

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn
from torch.nn.utils.fusion import fuse_conv_bn_eval

from lpath_stream.features.catalog import catalog
from lpath_stream.features.config import NetworkConfig
from lpath_stream.features.cuda_graphs import GRAPH_BATCH_SIZES, GraphedPass
from lpath_stream.features.devices import choose_device, full_precision
from lpath_stream.features.statistics import feature_rows
from lpath_stream.features.vae import VAE, Weights
from lpath_stream.images.recipe import Pixels
from lpath_stream.logs import get_logger

log = get_logger(__name__)

# On a CPU, the activations of a larger batch fall out of the cache.
CHUNK_SIZES = {"cpu": 64, "mps": 256, "cuda": GRAPH_BATCH_SIZES[-1]}


class Engine:
    """Host uint8 pixels in, float32 rows out. Only those two cross to and from the device."""

    def __init__(self, config: NetworkConfig, weights: Weights, device: str = "auto") -> None:
        self.device = choose_device(device)
        self._config = config
        self._columns = len(catalog(config.channels))
        with torch.random.fork_rng(devices=[]):  # initial weights must not use up the caller's seed
            self._vae = VAE(config).eval().requires_grad_(False)
        self._vae.load_weights(weights)
        self._vae.encoder = fold_batch_norm(self._vae.encoder)
        self._vae.decoder = fold_batch_norm(self._vae.decoder)
        self._vae.place(self.device)
        self._lock = threading.Lock()  # the graphs' buffers serve one batch at a time
        self._run = self._graphed() if self.device.type == "cuda" else self._eager

    @property
    def uses_cuda_graphs(self) -> bool:
        return isinstance(self._run, GraphedPass)

    def rows(self, pixels: Pixels) -> NDArray[np.float32]:
        rows = np.empty((len(pixels), self._columns), np.float32)
        step = CHUNK_SIZES[self.device.type]
        with self._lock:
            for start in range(0, len(pixels), step):
                rows[start : start + step] = self._run(pixels[start : start + step])
        return rows

    def _on_device(self, pixels: Tensor) -> Tensor:
        with torch.inference_mode(), full_precision() if pixels.is_cuda else nullcontext():
            return feature_rows(self._vae, self._config, pixels)

    def _eager(self, pixels: Pixels) -> NDArray[np.float32]:
        return self._on_device(torch.tensor(pixels, device=self.device)).cpu().numpy()

    def _graphed(self) -> Callable[[Pixels], NDArray[np.float32]]:
        shape = (self._config.size, self._config.size, self._config.channels)
        try:
            return GraphedPass(self._on_device, shape, self.device)
        except RuntimeError as error:
            log.warning("CUDA graphs can't be captured; small batches will be slower", cause=str(error))
            return self._eager


def fold_batch_norm(layers: nn.Sequential) -> nn.Sequential:
    """The same function, with each BatchNorm merged into the convolution before it."""
    folded: list[nn.Module] = []
    for layer in layers:
        if isinstance(layer, nn.BatchNorm2d):
            convolution = folded.pop()
            assert isinstance(convolution, nn.Conv2d | nn.ConvTranspose2d)
            transposed = isinstance(convolution, nn.ConvTranspose2d)
            folded.append(fuse_conv_bn_eval(convolution, layer, transpose=transposed))
        else:
            folded.append(layer)
    return nn.Sequential(*folded)

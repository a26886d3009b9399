"""Runs the feature pass in PyTorch, on any device."""

import threading
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, nullcontext
from functools import cached_property
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from lpath_stream.common.loggers import get_logger
from lpath_stream.errors import LPathError
from lpath_stream.features.config import FeatureConfig
from lpath_stream.features.devices import choose_device, full_precision, is_out_of_memory
from lpath_stream.features.engines.cuda_graphs import GRAPH_BATCH_SIZES, GraphedPass
from lpath_stream.features.engines.tuning import tune, use_onednn
from lpath_stream.features.extractor import Extractor
from lpath_stream.features.group import Inputs
from lpath_stream.features.norms import Columns
from lpath_stream.features.weights import Weights, place
from lpath_stream.inputs.preprocessing import Pixels, Preprocessing

log = get_logger(__name__)

# On a CPU, the activations of a larger batch fall out of the cache.
CHUNK_SIZES = {"cpu": 128, "mps": 256, "cuda": GRAPH_BATCH_SIZES[-1]}
# The small pretrained network takes about 3 MB an image.
MOBILENET_CHUNK_SIZES = {"cpu": 32, "mps": 128, "cuda": 256}
# A large embedding or a categorical decoder takes megabytes an image, and gains nothing from a CUDA graph.
HEAVY_CHUNK_SIZES = {"cpu": 4, "mps": 16, "cuda": 32}
SIZE_STEP = 8  # kernels are generated anew for each size of batch, which takes longer than a few spare images
# A graph's buffers serve one batch at a time, and the precision and a capture concern the whole process.
_CUDA_LOCK = threading.Lock()


class TorchEngine:
    """Turns uint8 pixels into float32 rows. Nothing else is copied between the host and the device."""

    def __init__(
        self,
        preprocessing: Preprocessing,
        config: FeatureConfig,
        weights: Weights,
        device: str = "auto",
        tuned: bool = True,
    ) -> None:
        """Loads the networks. Without `tuned`, they run exactly as they were trained, in float32 eager PyTorch."""
        self.device = choose_device(device)
        self.config = config
        self.tuned = tuned
        self._extractor = Extractor(preprocessing, config, weights)
        if tuned:
            tune(self._extractor, self.device)
        if tuned and self.device.type == "cpu":
            use_onednn(self._extractor)
        place(self._extractor, self.device)
        groups = zip(config.groups, self._extractor.groups, strict=True)
        self.mapped_groups = {name: group.heat_map for name, group in groups if group.heat_map}
        self._heavy = config.is_heavy
        if self._heavy:
            sizes = HEAVY_CHUNK_SIZES
        elif config.has_mobilenet:
            sizes = MOBILENET_CHUNK_SIZES
        else:
            sizes = CHUNK_SIZES
        self._chunk_size = sizes[self.device.type]
        self._graph_sizes = tuple(size for size in GRAPH_BATCH_SIZES if size <= sizes["cuda"])
        self._lock = _CUDA_LOCK if self.device.type == "cuda" else threading.Lock()

    @property
    def uses_cuda_graphs(self) -> bool:
        return isinstance(self._run, GraphedPass)

    @property
    def batch_sizes(self) -> tuple[int, ...]:
        """Returns the batch sizes that have their own CUDA graph, each with kernels chosen for that size."""
        with self._lock:  # the first use captures them
            return self._graph_sizes if self.uses_cuda_graphs else ()

    def rows(self, pixels: Pixels) -> NDArray[np.float32]:
        rows = np.empty((len(pixels), self._extractor.width), np.float32)
        start = 0
        with self._lock:
            while len(chunk := pixels[start : start + self._chunk_size]):
                try:
                    rows[start : start + len(chunk)] = self._run(chunk)
                    start += len(chunk)
                except RuntimeError as error:
                    if not is_out_of_memory(error):
                        raise
                    self._halve(len(chunk))
        return rows

    def measure(self, pixels: Pixels, only: str | None = None) -> Iterator[Columns]:
        """Yields `Extractor.measure` of each chunk, in host memory. It works before the distances are fitted."""
        for start in range(0, len(pixels), self._chunk_size):
            chunk = torch.tensor(pixels[start : start + self._chunk_size], device=self.device)
            with self._inference():
                columns = self._extractor.measure(chunk, only)
            yield {name: column.cpu() for name, column in columns.items()}

    def heat_maps(self, pixels: Pixels, group: str) -> list[NDArray[np.float32]]:
        return self._each_image(self.mapped_groups[group], pixels)

    def reconstruct(self, pixels: Pixels) -> Pixels:
        return np.array(self._each_image(Inputs.reconstruction, pixels))

    def _each_image(self, function: Callable[[Inputs], Iterable[Tensor]], pixels: Pixels) -> list[NDArray[Any]]:
        # On a CPU the pass keeps no state, and the worker's few maps must not wait for its next batch.
        with nullcontext() if self.device.type == "cpu" else self._lock, self._inference():
            chunks = torch.split(torch.tensor(pixels), self._chunk_size)
            found = (function(self._extractor.inputs(chunk.to(self.device))) for chunk in chunks)
            return [image.cpu().numpy() for images in found for image in images]

    def _halve(self, failed_size: int) -> None:
        """Halves the chunk size permanently, since whatever took the memory is likely to keep it."""
        if failed_size == 1:
            raise LPathError(f"{self.device} has no memory for even one image. Free some, or use --device cpu.")
        self._chunk_size = failed_size // 2
        log.warning("The GPU ran out of memory; halving the batch", images=self._chunk_size)

    @cached_property
    def _run(self) -> Callable[[Pixels], NDArray[np.float32]]:
        if self.device.type != "cuda" or self._heavy or not self.tuned:
            return self._eager
        try:
            return GraphedPass(self._on_device, (self._extractor.preprocessing.length,), self.device, self._graph_sizes)
        except RuntimeError as error:
            log.warning("CUDA graphs can't be captured; small batches will be slower", cause=str(error))
            return self._eager

    def _eager(self, pixels: Pixels) -> NDArray[np.float32]:
        count = len(pixels)
        if self.tuned and not self._heavy and count > SIZE_STEP and count % SIZE_STEP:
            pixels = np.resize(pixels, (min(count + -count % SIZE_STEP, self._chunk_size), pixels.shape[1]))
        return self._on_device(torch.tensor(pixels, device=self.device))[:count].cpu().numpy()

    def _on_device(self, pixels: Tensor) -> Tensor:
        with self._inference():
            return self._extractor.forward(pixels)

    @contextmanager
    def _inference(self) -> Iterator[None]:
        with torch.inference_mode(), full_precision() if self.device.type == "cuda" else nullcontext():
            yield

"""Replays a small network as one CUDA graph: launching its kernels costs more than running them."""

from collections.abc import Callable

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from lpath_stream.inputs.preprocessing import Pixels

GRAPH_BATCH_SIZES = (1, 8, 64, 256, 1024)
WARM_UP_RUNS = 3


class GraphedPass:
    """Runs a batch on the smallest captured graph that holds it. Rows are independent, so stale padding is harmless."""

    def __init__(
        self,
        function: Callable[[Tensor], Tensor],
        image_shape: tuple[int, ...],
        device: torch.device,
        sizes: tuple[int, ...],
    ) -> None:
        self._device = device
        self._graphs: dict[int, tuple[torch.cuda.CUDAGraph, Tensor]] = {}
        largest = sizes[-1]
        with torch.cuda.device(device):
            self._host_pixels = torch.zeros((largest, *image_shape), dtype=torch.uint8, pin_memory=True)
            self._pixels = self._host_pixels.to(device)
            for size in sizes:
                self._graphs[size] = _capture(function, self._pixels[:size])
            row_shape = self._graphs[largest][1].shape
            self._host_rows = torch.zeros(row_shape, dtype=torch.float32, pin_memory=True)

    def __call__(self, pixels: Pixels) -> NDArray[np.float32]:
        count = len(pixels)
        graph, rows = self._graphs[next(size for size in self._graphs if size >= count)]
        self._host_pixels.numpy()[:count] = pixels
        with torch.cuda.device(self._device):
            self._pixels[:count].copy_(self._host_pixels[:count], non_blocking=True)
            graph.replay()
            self._host_rows[:count].copy_(rows[:count], non_blocking=True)
            torch.cuda.current_stream().synchronize()
        return self._host_rows.numpy()[:count].copy()


def _capture(function: Callable[[Tensor], Tensor], pixels: Tensor) -> tuple[torch.cuda.CUDAGraph, Tensor]:
    # cuDNN and cuBLAS set themselves up on first use, which may not happen during a capture.
    stream = torch.cuda.Stream()  # type: ignore[no-untyped-call]
    stream.wait_stream(torch.cuda.current_stream())
    with torch.cuda.stream(stream):
        for _ in range(WARM_UP_RUNS):
            function(pixels)
    torch.cuda.current_stream().wait_stream(stream)
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph, stream=stream):
        rows = function(pixels)
    return graph, rows

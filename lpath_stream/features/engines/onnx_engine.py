"""Runs the feature pass in ONNX Runtime on a CPU, in half the time of torch and without loading it."""

import os
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from lpath_stream.common.stored import part_of
from lpath_stream.features.engines import HEAT_MAPS, PIXELS, ROWS, Engine
from lpath_stream.features.threads import thread_count
from lpath_stream.inputs.preprocessing import Pixels

# Only this turns its telemetry off, and only if it is set before the import.
os.environ["ORT_DISABLE_TELEMETRY"] = "1"
import onnxruntime

CHUNK_BYTES = 64 * 3072  # of pixels: the activations of more fall out of the cache
LEAST_CHUNK_SIZE = 32  # each of a graph's hundreds of operators has a cost of its own
MOBILENET_CHUNK_SIZE = 16
FATAL = 4  # ONNX Runtime's own log would bypass ours, and its errors are raised anyway


class OnnxEngine:
    device = "cpu"

    def __init__(self, graphs: dict[str, NDArray[Any]], in_torch: Callable[[], Engine], has_mobilenet: bool) -> None:
        """Loads the graphs. `in_torch` makes an engine for reconstructions, which only `explain` needs."""
        self._rows = _session(graphs[ROWS])
        self._in_torch = in_torch
        self.mapped_groups = {group: _session(graph) for group, graph in part_of(graphs, HEAT_MAPS).items()}
        self._threads = thread_count()
        self._has_mobilenet = has_mobilenet

    def rows(self, pixels: Pixels) -> NDArray[np.float32]:
        return self._run(self._rows, pixels)

    def heat_maps(self, pixels: Pixels, group: str) -> list[NDArray[np.float32]]:
        return list(self._run(self.mapped_groups[group], pixels))

    def reconstruct(self, pixels: Pixels) -> Pixels:
        return self._in_torch().reconstruct(pixels)

    def _run(self, session: onnxruntime.InferenceSession, pixels: Pixels) -> NDArray[np.float32]:
        if not len(pixels):
            return self._run(session, np.zeros((1, session.get_inputs()[0].shape[1]), np.uint8))[:0]
        size = MOBILENET_CHUNK_SIZE if self._has_mobilenet else max(LEAST_CHUNK_SIZE, CHUNK_BYTES // pixels.shape[1])
        chunks = [pixels[start : start + size] for start in range(0, len(pixels), size)]
        # A chunk for each thread: the operators are too small to share among threads.
        each = self._pool.map if min(len(chunks), self._threads) > 1 else map
        return np.concatenate(list(each(lambda chunk: session.run(None, {PIXELS: chunk})[0], chunks)))

    @cached_property
    def _pool(self) -> ThreadPoolExecutor:
        return ThreadPoolExecutor(self._threads, "network")


def _session(graph: NDArray[np.uint8]) -> onnxruntime.InferenceSession:
    """Loads an untrusted graph safely: no custom operators are registered, and it can't read external files."""
    onnxruntime.disable_telemetry_events()
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    options.log_severity_level = FATAL
    options.enable_mem_pattern = False  # it would keep a plan, and a block of memory, for each size of batch
    options.add_session_config_entry("session.model_external_initializers_file_folder_path", os.devnull)
    return onnxruntime.InferenceSession(graph.tobytes(), options, ["CPUExecutionProvider"], enable_fallback=False)

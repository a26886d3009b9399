"""Runs the feature pass in ONNX Runtime on a CPU, in half the time of torch and without loading it."""

import os
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from lpath_stream.common.stored import part_of
from lpath_stream.features.config import FeatureConfig
from lpath_stream.features.engines import FLAWS, GRAPHS, HEAT_MAPS, PATCHES, PIXELS, ROWS, TILE, WHOLE, Engine
from lpath_stream.features.pretrained.tiling import grids_of, tokens_of
from lpath_stream.features.threads import thread_count
from lpath_stream.inputs.preprocessing import Pixels, Preprocessing

# Only this turns its telemetry off, and only if it is set before the import.
os.environ["ORT_DISABLE_TELEMETRY"] = "1"
import onnxruntime

CHUNK_BYTES = 64 * 3072  # of pixels: the activations of more fall out of the cache
LEAST_CHUNK_SIZE = 32  # each of a graph's hundreds of operators has a cost of its own
FATAL = 4  # ONNX Runtime's own log would bypass ours, and its errors are raised anyway


class OnnxEngine:
    device = "cpu"

    def __init__(
        self,
        preprocessing: Preprocessing,
        config: FeatureConfig,
        weights: dict[str, NDArray[Any]],
        in_torch: Callable[[], Engine],
    ) -> None:
        """Loads the graphs. `in_torch` makes an engine for reconstructions, which only `explain` needs."""
        self._preprocessing, self._weights, self._in_torch = preprocessing, weights, in_torch
        # The operators of a light network are too small to share among threads, so each thread takes a chunk.
        self._threads = 1 if config.is_heavy else thread_count()
        self._chunk_size = 1 if config.is_heavy else max(LEAST_CHUNK_SIZE, CHUNK_BYTES // preprocessing.length)
        self._graphs = {name: _session(graph, config.is_heavy) for name, graph in part_of(weights, GRAPHS).items()}
        self.mapped_groups = part_of(self._graphs, HEAT_MAPS)

    def rows(self, pixels: Pixels) -> NDArray[np.float32]:
        if not len(pixels):
            return self._no_rows
        return np.concatenate(self._in_chunks(self._graphs[ROWS], pixels))

    def heat_maps(self, pixels: Pixels, group: str) -> list[NDArray[np.float32]]:
        graph = self.mapped_groups[group]
        maps = [heat for chunk in self._in_chunks(graph, pixels) for heat in chunk]
        if PATCHES not in _inputs_of(graph):
            return maps
        grids = zip(maps, grids_of(self._preprocessing.parts(pixels)), strict=True)
        return [heat[0, : rows * columns].reshape(rows, columns) for heat, (rows, columns) in grids]

    def reconstruct(self, pixels: Pixels) -> Pixels:
        return self._in_torch().reconstruct(pixels)

    def _in_chunks(self, graph: onnxruntime.InferenceSession, pixels: Pixels) -> list[NDArray[np.float32]]:
        chunks = [pixels[start : start + self._chunk_size] for start in range(0, len(pixels), self._chunk_size)]
        each = self._pool.map if min(len(chunks), self._threads) > 1 else map
        return list(each(lambda chunk: self._run(graph, chunk)[0], chunks))

    def _run(self, graph: onnxruntime.InferenceSession, pixels: Pixels) -> Any:
        shapes, given = _inputs_of(graph), self._weights | {PIXELS: pixels}
        if PATCHES in shapes:
            given[WHOLE], given[PATCHES], given[FLAWS], _ = tokens_of(
                lambda tile: self._run(self._graphs[TILE], tile),
                self._preprocessing.parts(pixels),
                lambda shape: np.zeros(shape, np.float32),
                shapes[PATCHES][-1],
            )
        return graph.run(None, {name: given[name] for name in shapes})

    @cached_property
    def _no_rows(self) -> NDArray[np.float32]:
        """A graph takes no empty batch, and doesn't state its width."""
        graph = self._graphs[ROWS]
        blank = {PIXELS: np.zeros((1, self._preprocessing.length), np.uint8)} | self._weights
        inputs = {
            name: blank[name] if name in blank else np.zeros(shape, np.float32)
            for name, shape in _inputs_of(graph).items()
        }
        return np.array(graph.run(None, inputs)[0][:0])

    @cached_property
    def _pool(self) -> ThreadPoolExecutor:
        return ThreadPoolExecutor(self._threads, "network")


def _inputs_of(graph: onnxruntime.InferenceSession) -> dict[str, list[int]]:
    return {one.name: one.shape for one in graph.get_inputs()}


def _session(graph: NDArray[np.uint8], is_heavy: bool) -> onnxruntime.InferenceSession:
    """Loads an untrusted graph safely: no custom operators are registered, and it can't read external files."""
    onnxruntime.disable_telemetry_events()
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = thread_count() if is_heavy else 1
    options.add_session_config_entry("session.intra_op.allow_spinning", "0")
    options.log_severity_level = FATAL
    options.enable_mem_pattern = False  # it would keep a plan, and a block of memory, for each size of batch
    options.add_session_config_entry("session.model_external_initializers_file_folder_path", os.devnull)
    session = onnxruntime.InferenceSession(graph.tobytes(), options, ["CPUExecutionProvider"], enable_fallback=False)
    session._model_bytes = None  # a copy that it keeps only for changing to another provider
    return session

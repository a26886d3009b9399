"""Traces the tuned feature pass into ONNX graphs, which a bundle holds among its weights."""

import io
import threading
import warnings
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.onnx.symbolic_helper import parse_args
from torch.onnx.utils import register_custom_op_symbolic, unregister_custom_op_symbolic

from lpath_stream.common.loggers import get_logger
from lpath_stream.common.stored import under
from lpath_stream.features.config import FeatureConfig
from lpath_stream.features.engines import GRAPHS, HEAT_MAPS, PIXELS, ROWS
from lpath_stream.features.engines.tuning import tune
from lpath_stream.features.extractor import Extractor
from lpath_stream.features.group import Inputs
from lpath_stream.features.weights import Weights
from lpath_stream.inputs.preprocessing import Preprocessing

log = get_logger(__name__)

OPSET, SHORT_ROW = 18, 128
TRACED_IMAGES = 3  # differs from the number of probe images, so that they reveal a fixed batch size
_LOCK = threading.Lock()  # the exporter keeps its state in globals


def export_graphs(preprocessing: Preprocessing, config: FeatureConfig, weights: Weights) -> Weights:
    """Returns the ONNX graphs as weights.

    A heavy network gets none: a graph would double its size, and torch runs it as fast.
    """
    if config.is_heavy:
        return {}
    extractor = Extractor(preprocessing, config, weights)
    pixels = torch.zeros(TRACED_IMAGES, preprocessing.length, dtype=torch.uint8)
    tune(extractor, torch.device("cpu"))
    functions: dict[str, Callable[[Tensor], Tensor]] = {ROWS: extractor.forward}
    for name, group in zip(config.groups, extractor.groups, strict=True):
        if group.heat_map:
            functions[f"{HEAT_MAPS}.{name}"] = partial(_heat_maps, extractor, group.heat_map)
    try:
        with _LOCK, _custom_exports(), warnings.catch_warnings(action="ignore"):
            return under(GRAPHS, {name: _graph(extractor, function, pixels) for name, function in functions.items()})
    except Exception as error:  # whatever it is, the training must not be lost
        log.warning("The network can't be exported to ONNX, so workers will need torch", cause=str(error)[:300])
        return {}


def _heat_maps(extractor: Extractor, heat_map: Callable[[Inputs], Iterable[Tensor]], pixels: Tensor) -> Tensor:
    if not isinstance(maps := heat_map(extractor.inputs(pixels)), Tensor):
        raise TypeError("its heat maps differ in size")
    return maps


class _Pass(nn.Module):
    def __init__(self, extractor: Extractor, function: Callable[[Tensor], Tensor]) -> None:
        super().__init__()
        self.extractor, self.forward = extractor, function
        self.eval()


def _graph(extractor: Extractor, function: Callable[[Tensor], Tensor], pixels: Tensor) -> np.typing.NDArray[np.uint8]:
    # The newer exporter takes ten times as long.
    file: Any = io.BytesIO()
    axes = {PIXELS: {0: "images"}}
    torch.onnx.export(
        _Pass(extractor, function),
        (pixels,),
        file,
        dynamo=False,
        opset_version=OPSET,
        input_names=[PIXELS],
        dynamic_axes=axes,
    )
    return np.frombuffer(file.getvalue(), np.uint8)


@contextmanager
def _custom_exports() -> Iterator[None]:
    ours: dict[str, Callable[..., Any]] = {"aten::diff": _diff, "aten::select": _select, "aten::unflatten": _unflatten}
    for name, operator in ours.items():
        register_custom_op_symbolic(name, operator, OPSET)
    try:
        yield
    finally:
        for name in ours:
            unregister_custom_op_symbolic(name, OPSET)


def _unflatten(graph: Any, values: Any, *unused: Any) -> Any:
    """Exports `unflatten` with a variable batch size. Torch's own export fixes it at the traced size."""
    return graph.op("Reshape", values, _constant(graph, [-1, *_traced_sizes(graph)[1:]]))


@parse_args("v", "i", "v")
def _select(graph: Any, values: Any, axis: int, index: Any) -> Any:
    """Exports `select` on an axis of length one as Squeeze, because Gather would copy value by value."""
    if graph.original_node.inputsAt(0).type().sizes()[axis] == 1:
        return graph.op("Squeeze", values, _constant(graph, [axis]))
    return graph.op("Gather", values, index, axis_i=axis)


@parse_args("v", "i", "i", "none", "none")
def _diff(graph: Any, values: Any, times: int, axis: int, *unused: None) -> Any:
    """Exports `diff` of short rows as a matrix product, which is faster than slicing and is exact for integers."""
    *others, length = _traced_sizes(graph)
    if axis in (-1, len(others)) and length < SHORT_ROW:
        return graph.op("MatMul", values, _constant(graph, np.diff(np.eye(length + times, dtype=np.float32), times)))
    for _ in range(times):
        later, earlier = (
            graph.op("Slice", values, *(_constant(graph, [n]) for n in (*ends, axis))) for ends in ((1, 2**62), (0, -1))
        )
        values = graph.op("Sub", later, earlier)
    return values


def _traced_sizes(graph: Any) -> list[int]:
    return list(graph.original_node.output().type().sizes())


def _constant(graph: Any, values: Any) -> Any:
    return graph.op("Constant", value_t=torch.tensor(values))

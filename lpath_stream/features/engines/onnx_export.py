"""Traces the tuned feature pass into ONNX graphs, which a bundle holds among its weights."""

import io
import threading
import warnings
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any, NamedTuple, cast

import numpy as np
import onnx
import torch
from torch import Tensor, nn
from torch.onnx.symbolic_helper import parse_args
from torch.onnx.utils import register_custom_op_symbolic, unregister_custom_op_symbolic

from lpath_stream.common.loggers import get_logger
from lpath_stream.common.stored import under
from lpath_stream.features.config import FeatureConfig
from lpath_stream.features.engines import FLAWS, GRAPHS, HEAT_MAPS, PATCHES, PIXELS, ROWS, TILE, WHOLE
from lpath_stream.features.engines.tuning import tune
from lpath_stream.features.extractor import Extractor
from lpath_stream.features.group import Inputs
from lpath_stream.features.pretrained.embedding import Embedding
from lpath_stream.features.pretrained.tiling import Tokens, blank_tokens
from lpath_stream.features.weights import Weights
from lpath_stream.inputs.preprocessing import Preprocessing

log = get_logger(__name__)

OPSET, SHORT_ROW = 18, 128
TRACED_IMAGES = 3  # differs from the number of probe images, so that they reveal a fixed batch size
LEAST_SHARED_BYTES = 2**14
_LOCK = threading.Lock()  # the exporter keeps its state in globals


def export_graphs(preprocessing: Preprocessing, config: FeatureConfig, weights: Weights) -> Weights:
    """Returns the ONNX graphs as weights. Those of a heavy network take one image, and hold no copy of its weights."""
    extractor = Extractor(preprocessing, config, weights)
    tune(extractor, torch.device("cpu"))
    try:
        with _LOCK, _custom_exports(), warnings.catch_warnings(action="ignore"):
            graphs = {name: _graph(extractor, trace) for name, trace in _traces(extractor)}
    except Exception as error:  # whatever it is, the training must not be lost
        log.warning("The network can't be exported to ONNX, so workers will need torch", cause=str(error)[:300])
        return {}
    if config.is_heavy:
        graphs = {name: _taking_as_inputs(weights, graph) for name, graph in graphs.items()}
    return under(GRAPHS, {name: np.frombuffer(graph, np.uint8) for name, graph in graphs.items()})


class _Trace(NamedTuple):
    function: Callable[..., Any]
    inputs: dict[str, Tensor]
    free_axes: dict[int, str]  # of the pixels


def _traces(extractor: Extractor) -> Iterator[tuple[str, _Trace]]:
    config, preprocessing = extractor.config, extractor.preprocessing
    count, free_axes = (1, {}) if config.is_heavy else (TRACED_IMAGES, {0: "images"})
    inputs = {PIXELS: torch.zeros(count, preprocessing.length, dtype=torch.uint8)}
    if preprocessing.patches:
        tokens = blank_tokens(torch.zeros, 1, preprocessing.patches, cast(Embedding, extractor.embedding).width)
        inputs |= {WHOLE: tokens.whole, PATCHES: tokens.patches, FLAWS: tokens.flaws}
        side = preprocessing.patch_side
        tile = torch.zeros(2 * side, 3 * side, 3, dtype=torch.uint8)  # no probe has this shape either
        yield TILE, _Trace(extractor.of_tile, {PIXELS: tile}, {0: "height", 1: "width"})
    yield ROWS, _Trace(partial(_rows, extractor), inputs, free_axes)
    for name, group in zip(config.groups, extractor.groups, strict=True):
        if group.heat_map:
            yield f"{HEAT_MAPS}.{name}", _Trace(partial(_heat_maps, extractor, group.heat_map), inputs, free_axes)


def _rows(extractor: Extractor, pixels: Tensor, *tokens: Tensor) -> Tensor:
    return extractor.forward(pixels, _in_one_row(*tokens) if tokens else None)


def _heat_maps(
    extractor: Extractor, heat_map: Callable[[Inputs], Iterable[Tensor]], pixels: Tensor, *tokens: Tensor
) -> Tensor:
    maps = heat_map(extractor.inputs(pixels, _in_one_row(*tokens) if tokens else None))
    return maps if isinstance(maps, Tensor) else torch.stack(list(maps))


def _in_one_row(whole: Tensor, patches: Tensor, flaws: Tensor) -> Tokens[Tensor]:
    """The engine gives a map of patches its shape, which differs from one picture to the next."""
    return Tokens(whole, patches, flaws, [(1, int(patches.shape[2]))])


class _Pass(nn.Module):
    def __init__(self, extractor: Extractor, function: Callable[..., Any]) -> None:
        super().__init__()
        self.extractor, self.forward = extractor, function
        self.eval()


def _graph(extractor: Extractor, trace: _Trace) -> bytes:
    # The newer exporter takes ten times as long.
    file: Any = io.BytesIO()
    torch.onnx.export(
        _Pass(extractor, trace.function),
        tuple(trace.inputs.values()),
        file,
        dynamo=False,
        autograd_inlining=False,
        do_constant_folding=not extractor.config.is_heavy,  # or its weights would no longer be the bundle's
        opset_version=OPSET,
        input_names=list(trace.inputs),
        dynamic_axes={PIXELS: trace.free_axes},
    )
    return bytes(file.getvalue())


def _taking_as_inputs(weights: Weights, graph: bytes) -> bytes:
    """Replaces each large constant that is one of the weights by an input of that name."""
    names = {(array.shape, hash(array.tobytes())): name for name, array in weights.items()}
    model, renamed = onnx.load_from_string(graph), dict[str, str]()
    for tensor in list(model.graph.initializer):
        name = names.get((tuple(tensor.dims), hash(tensor.raw_data)))
        if name and len(tensor.raw_data) >= LEAST_SHARED_BYTES:
            if name not in renamed.values():
                model.graph.input.append(onnx.helper.make_tensor_value_info(name, tensor.data_type, tensor.dims))
            renamed[tensor.name] = name
            model.graph.initializer.remove(tensor)
    for node in model.graph.node:
        node.input[:] = [renamed.get(name, name) for name in node.input]
    return bytes(model.SerializeToString())


@contextmanager
def _custom_exports() -> Iterator[None]:
    ours: dict[str, Callable[..., Any]] = {"aten::diff": _diff, "aten::select": _select, "aten::unflatten": _unflatten}
    ours["aten::upsample_bicubic2d"] = partial(_bicubic, cubic_coeff_a_f=-0.75)
    ours["aten::_upsample_bicubic2d_aa"] = partial(_bicubic, cubic_coeff_a_f=-0.5, antialias_i=1, exclude_outside_i=1)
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


def _bicubic(graph: Any, planes: Any, size: Any, *unused: Any, **kernel: float) -> Any:
    """Resizes a transformer's square table of positions by two products, in a tenth of the time of Resize."""
    side = graph.original_node.inputsAt(0).type().sizes()[-1]
    identity, nothing = _constant(graph, np.eye(side, dtype=np.float32)), _constant(graph, np.empty(0, np.float32))

    def matrix(axis: int) -> Any:
        length = graph.op("Gather", size, _constant(graph, [axis]))
        sizes = graph.op("Concat", length, _constant(graph, [side]), axis_i=0)
        return graph.op("Resize", identity, nothing, nothing, sizes, mode_s="cubic", **kernel)

    return graph.op("MatMul", matrix(0), graph.op("MatMul", planes, graph.op("Transpose", matrix(1), perm_i=[1, 0])))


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

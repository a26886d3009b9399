"""Runs MobileNetV4 (Qin et al. 2024) on 8-bit integers, as `quantising` stores it.

Torch holds the integers in float32, in which every sum is exact. So it gives the same bytes as ONNX Runtime's integer
kernels, on any device.
"""

from functools import cached_property
from itertools import count, takewhile
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor, nn

from lpath_stream.common.stored import part_of
from lpath_stream.features.config import EmbeddingConfig
from lpath_stream.features.pretrained.embedding import resizing_matrix
from lpath_stream.features.weights import Weights

LEAST_VARIANCE = 0.01  # well above the rounding of a mean square
ENLARGING_STEPS = 128  # weights are multiples of one in so many, which keeps those sums exact too


class Form(NamedTuple):
    stride: int
    input_zero: int  # the byte that stands for 0
    output_zero: int  # 0 if it has a ReLU
    span: int  # it adds the input of so many layers, itself included
    ends_stage: bool


class Stage:
    """Holds the output of a stage, and pools it in the layout that the integer kernels leave it in."""

    def __init__(self, planes: Tensor, zero: int, step: Tensor) -> None:
        """`planes` are uint8 (B, C, side, side), and `step` is what one level of each channel stands for."""
        self._planes, self._zero, self._step, self._side = planes, zero, step, int(planes.shape[2])

    @cached_property
    def means(self) -> Tensor:
        return self._levels.mean(dim=1) * self._step

    def log_spreads(self) -> Tensor:
        squares = (self._levels * self._levels).mean(dim=1) * self._step.square()
        return (squares - self.means * self.means + LEAST_VARIANCE).log() / 2

    def peaks(self) -> Tensor:
        peaks: Tensor = _Peaks.apply(self._planes, self._side)
        return (peaks.flatten(1).float() - self._zero) * self._step

    def quarters(self) -> Tensor:
        """Returns the means of each quarter of the picture. They overlap where its side is odd."""
        places = torch.arange(self._side, device=self._step.device)
        halves = torch.stack([places < self._side - self._side // 2, places >= self._side // 2]).float()
        members = torch.kron(halves, halves)
        return (members / members.sum(dim=1, keepdim=True) @ self._levels * self._step).flatten(1)

    @cached_property
    def _levels(self) -> Tensor:
        levels = self._planes.permute(0, 2, 3, 1).reshape(-1, self._side**2, len(self._step)).float()
        return levels - self._zero if self._zero else levels


class FeatureMaps(NamedTuple):
    stages: list[Stage]
    head: Tensor  # (B, D): what the classifier would read


class MobileNet(nn.Module):
    def __init__(self, config: EmbeddingConfig, weights: Weights, side: int) -> None:
        """Builds the network for inputs of `side` pixels, which it upscales to the size in `config`."""
        super().__init__()
        stored = takewhile(bool, (part_of(weights, f"layers.{index}") for index in count()))
        self.layers = nn.ModuleList(map(Convolution, stored))
        self.head, self.head_bias = (nn.Buffer(torch.tensor(weights[f"head.{part}"])) for part in ("kernel", "bias"))
        self.axes = nn.Buffer(torch.tensor(weights["axes"]))  # of the embedding that is logged
        enlarging = enlarging_matrix(side, config.size)
        self.enlarging = None if enlarging is None else nn.Buffer(enlarging)

    def forward(self, pictures: Tensor) -> FeatureMaps:
        """Returns the feature maps of uint8 (B, side, side, 3)."""
        inputs, stages = [as_planes(pictures, self.enlarging)], []
        for layer in self.layers:
            assert isinstance(layer, Convolution)
            inputs = [*inputs[-3:], planes := run_layer(layer, inputs)]
            if layer.form.ends_stage:
                stages.append(Stage(planes, layer.form.output_zero, layer.step))
        return FeatureMaps(stages, (stages[-1].means @ self.head + self.head_bias).relu())

    def embedding(self, maps: FeatureMaps) -> Tensor:
        return nn.functional.normalize(maps.head @ self.axes, dim=1)


class Convolution(nn.Module):
    def __init__(self, weights: Weights) -> None:
        super().__init__()
        self.stored, self.form = weights, Form(*weights["form"].tolist())
        self.kernel, self.bias, self.gain, self.step = (
            nn.Buffer(torch.tensor(weights[name]).float()) for name in ("kernel", "bias", "gain", "step")
        )
        outputs, inputs, side, _ = weights["kernel"].shape
        self.padding, self.groups = side // 2, outputs if inputs == 1 else 1
        self.skip = (
            Convolution(part_of(weights, "skip")) if self.form.span else None
        )  # brings what is added to its step


def as_planes(pictures: Tensor, enlarging: Tensor | None) -> Tensor:
    planes = pictures.permute(0, 3, 1, 2)
    if enlarging is None:
        return planes
    return (enlarging.T @ (planes.float() @ enlarging) + 0.5).clamp(0, 255).to(torch.uint8)


def run_layer(layer: Convolution, inputs: list[Tensor]) -> Tensor:
    """`inputs` are the outputs of the latest layers, as uint8."""
    planes: Tensor = _Convolve.apply(inputs[-1], layer, int(inputs[-1].shape[3]))
    if layer.skip:
        planes = _Add.apply(planes, run_layer(layer.skip, [inputs[-layer.form.span]]), layer.form.output_zero)
    return planes


class _Convolve(torch.autograd.Function):
    """Maps uint8 to uint8, as ONNX's QLinearConv does."""

    @staticmethod
    def forward(context: Any, planes: Tensor, layer: Convolution, side: int) -> Tensor:
        stride, input_zero, output_zero, *_ = layer.form
        values = planes.float().sub_(input_zero) if input_zero else planes.float()
        sums = nn.functional.conv2d(values, layer.kernel, layer.bias, stride, layer.padding, groups=layer.groups)
        # The first rounding is for convolutions that go by a transform, as cuDNN's may.
        return sums.round_().mul_(layer.gain[:, None, None]).round_().add_(output_zero).clamp_(0, 255).to(torch.uint8)

    @staticmethod
    def symbolic(graph: Any, planes: Any, layer: Convolution, side: int) -> Any:
        if layer.stored["kernel"].shape[1:] == (3, 3, 3) and layer.form.stride == 2 and side % 4 == 0:
            return _export_stem(graph, planes, layer, side)
        shape = {"strides_i": [layer.form.stride] * 2, "pads_i": [layer.padding] * 4, "group_i": layer.groups}
        return _export_convolution(graph, planes, layer.stored, layer.form, **shape)


class _Add(torch.autograd.Function):
    @staticmethod
    def forward(context: Any, first: Tensor, second: Tensor, zero: int) -> Tensor:
        return first.short().add_(second).sub_(zero).clamp_(0, 255).to(torch.uint8)

    @staticmethod
    def symbolic(graph: Any, first: Any, second: Any, zero: int) -> Any:
        """ONNX Runtime fuses these into one integer operator."""
        scaling = [_constant(graph, value) for value in _scaling(zero)]
        total = graph.op("Add", *(graph.op("DequantizeLinear", term, *scaling) for term in (first, second)))
        return graph.op("QuantizeLinear", total, *scaling)


class _Peaks(torch.autograd.Function):
    """Takes each channel's largest byte. ONNX Runtime is quick at that only as pooling, which CUDA lacks for bytes."""

    @staticmethod
    def forward(context: Any, planes: Tensor, side: int) -> Tensor:
        return planes.amax(dim=(2, 3), keepdim=True)

    @staticmethod
    def symbolic(graph: Any, planes: Any, side: int) -> Any:
        return graph.op("MaxPool", planes, kernel_shape_i=[side, side])


def _export_convolution(graph: Any, planes: Any, stored: Weights, form: Form, **shape: Any) -> Any:
    kernel = (stored["kernel"], stored["gain"], np.zeros(len(stored["gain"]), np.int8))
    inputs = (*_scaling(form.input_zero), *kernel, *_scaling(form.output_zero), stored["bias"])
    return graph.op("QLinearConv", planes, *(_constant(graph, value) for value in inputs), **shape)


def _export_stem(graph: Any, planes: Any, layer: Convolution, side: int) -> Any:
    """Takes four pixels of a row as one of 12 channels, and gives two outputs as one.

    The fast integer kernels need channels in fours. This has the same sums, in a third of the time.
    """
    kernel = layer.stored["kernel"]
    wide = np.zeros((2, len(kernel), 3, 3, 8), np.int8)  # (output, channel out, channel in, row, pixel of two fours)
    wide[0, ..., 3:6], wide[1, ..., 5:8] = kernel, kernel
    stored: Weights = {name: np.tile(layer.stored[name], 2) for name in ("gain", "bias")}
    stored["kernel"] = wide.reshape(-1, 3, 3, 2, 4).transpose(0, 4, 1, 2, 3).reshape(-1, 12, 3, 2)

    def regrouped(values: Any, *shape: int) -> Any:
        values = graph.op("Transpose", values, perm_i=[0, 2, 3, 1])
        return graph.op("Transpose", graph.op("Reshape", values, _constant(graph, [-1, *shape])), perm_i=[0, 3, 1, 2])

    fours = regrouped(planes, side, side // 4, 12)
    pairs = _export_convolution(graph, fours, stored, layer.form, strides_i=[2, 1], pads_i=[1, 1, 1, 0])
    return regrouped(pairs, side // 2, side // 2, len(kernel))


def _scaling(zero: int) -> tuple[np.float32, np.uint8]:
    return np.float32(1), np.uint8(zero)


def _constant(graph: Any, value: Any) -> Any:
    return graph.op("Constant", value_t=torch.tensor(np.asarray(value)))


def enlarging_matrix(side: int, size: int) -> Tensor | None:
    """Returns the (side, size) matrix of bicubic resizing, or None if there is nothing to resize.

    Two products with it are several times as fast as either engine's own resizing.
    """
    if side == size:
        return None
    totals = resizing_matrix(side, size).numpy().cumsum(axis=0)
    return torch.tensor(np.diff(np.rint(totals * ENLARGING_STEPS), axis=0, prepend=0) / ENLARGING_STEPS).float()

"""Reads a MobileNetV4 checkpoint from timm as a list of float layers, taking their sizes from the weights."""

from collections.abc import Iterator
from itertools import count, takewhile
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn.functional import conv2d

from lpath_stream.common.stored import part_of
from lpath_stream.features.config import EmbeddingConfig
from lpath_stream.features.weights import Weights

STAGES = 5  # each but the last halves the picture
BATCH_NORM_EPSILON = 1e-5
GREY = 114  # the first layer reads a picture's bytes less this, which is also its padding
CHUNK_SIZE = 8


class Layer(NamedTuple):
    kernel: Tensor  # with the BatchNorm folded in
    bias: Tensor
    mean: Tensor  # of the output in training, before any ReLU
    spread: Tensor
    stride: int
    has_relu: bool
    span: int = 0  # it adds the input of so many layers, itself included
    ends_stage: bool = False

    @property
    def is_depthwise(self) -> bool:
        return self.kernel.shape[1] == 1

    def convolved(self, planes: Tensor) -> Tensor:
        """Leaves out the bias."""
        groups = len(self.kernel) if self.is_depthwise else 1
        return conv2d(planes, self.kernel, None, self.stride, self.kernel.shape[-1] // 2, groups=groups)


class Outputs(NamedTuple):
    """Summarises each layer's channels over some pictures."""

    means: list[Tensor]  # before any ReLU or addition
    largest: list[Tensor]  # in size, of what has to be held


def float_layers(config: EmbeddingConfig, checkpoint: Weights) -> tuple[list[Layer], Layer]:
    """Returns the convolutions in order, and the layer that follows the pooling."""
    stem = _layer(checkpoint, "conv_stem", "bn1", stride=2)
    kernel = stem.kernel / (255 * torch.tensor(config.pixel_spread)[:, None, None])
    offsets = GREY - 255 * torch.tensor(config.pixel_mean)[:, None, None]
    layers = [stem._replace(kernel=kernel, bias=stem.bias + (kernel * offsets).sum(dim=(1, 2, 3)))]
    for stage in range(STAGES):
        *others, last = _stage(part_of(checkpoint, f"blocks.{stage}"), halves=stage < STAGES - 1)
        layers += [*others, last._replace(ends_stage=True)]
    return layers, _layer(checkpoint, "conv_head", "norm_head")


def float_outputs(layers: list[Layer], planes: Tensor) -> Outputs:
    """`planes` are uint8 (B, 3, H, W)."""
    found = Outputs(*([torch.zeros_like(layer.bias) for layer in layers] for _ in Outputs._fields))
    for chunk in torch.split(planes, CHUNK_SIZE):
        inputs = [chunk.float() - GREY]
        for layer, mean, largest in zip(layers, *found, strict=True):
            output = layer.convolved(inputs[-1]) + layer.bias[:, None, None]
            mean += output.mean(dim=(2, 3)).sum(dim=0) / len(planes)
            own = output.relu_() if layer.has_relu else output
            inputs = [*inputs[-3:], own + inputs[-layer.span] if layer.span else own]
            largest.clamp_(min=torch.maximum(own.abs(), inputs[-1].abs()).amax(dim=(0, 2, 3)))
    return found


def _layer(weights: Weights, name: str, norm: str, stride: int = 1, has_relu: bool = True) -> Layer:
    scale, shift, mean, variance = (
        torch.tensor(weights[f"{norm}.{part}"]) for part in ("weight", "bias", "running_mean", "running_var")
    )
    gain = scale / (variance + BATCH_NORM_EPSILON).sqrt()
    kernel = torch.tensor(weights[f"{name}.weight"]) * gain[:, None, None, None]
    return Layer(kernel, shift - mean * gain, shift, gain.abs() * variance.sqrt(), stride, has_relu)


def _stage(weights: Weights, halves: bool) -> Iterator[Layer]:
    for index, block in enumerate(takewhile(bool, (part_of(weights, str(index)) for index in count()))):
        stride = 2 if halves and not index else 1
        if "conv.weight" in block:
            yield _layer(block, "conv", "bn1", stride)
            continue
        strided = "dw_mid" if "dw_mid.conv.weight" in block else "dw_start"
        *layers, last = (
            _layer(block, f"{name}.conv", f"{name}.bn", stride if name == strided else 1, has_relu)
            for name, has_relu in (("dw_start", False), ("pw_exp", True), ("dw_mid", True), ("pw_proj", False))
            if name.startswith("pw") or f"{name}.conv.weight" in block
        )
        yield from (*layers, last._replace(span=len(layers) + 1 if stride == 1 else 0))

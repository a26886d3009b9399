"""Builds MobileNetV4 (Qin et al. 2024) from a timm checkpoint, taking the sizes of its layers from the weights."""

from itertools import count, takewhile
from typing import NamedTuple

import numpy as np
import torch
from PIL import Image
from torch import Tensor, nn

from lpath_stream.common.stored import part_of
from lpath_stream.features.config import EmbeddingConfig
from lpath_stream.features.weights import Weights

STAGES = 5  # each but the last halves the picture
BATCH_NORM_EPSILON = 1e-5
LEAST_VARIANCE = 0.01  # well above the rounding of a mean square


class FeatureMaps(NamedTuple):
    stages: list[Tensor]  # (B, C, H, W) after each stage
    head: Tensor  # (B, D): what the classifier would read


class MobileNet(nn.Module):
    def __init__(self, config: EmbeddingConfig, weights: Weights, side: int) -> None:
        """Builds the network for inputs of `side` pixels, which it upscales to the size in `config`."""
        super().__init__()
        self.stem = _convolution(weights, "conv_stem", "bn1", stride=2)
        self.stages = nn.ModuleList(_stage(part_of(weights, f"blocks.{at}"), at < STAGES - 1) for at in range(STAGES))
        self.head = _convolution(weights, "conv_head", "norm_head")
        self.axes = nn.Buffer(torch.tensor(weights["axes"]))  # of the embedding that is logged
        self.mean = nn.Buffer(255 * torch.tensor(config.pixel_mean).view(-1, 1, 1))
        self.gain = nn.Buffer(1 / (255 * torch.tensor(config.pixel_spread).view(-1, 1, 1)))
        self.enlarging = None if side == config.size else nn.Buffer(_bicubic(side, config.size))

    def forward(self, pictures: Tensor) -> FeatureMaps:
        """Returns the feature maps of uint8 (B, side, side, 3)."""
        planes = (pictures.permute(0, 3, 1, 2).float() - self.mean) * self.gain
        if self.enlarging is not None:
            planes = self.enlarging.T @ (planes @ self.enlarging)
        planes, stages = self.stem(planes), []
        for stage in self.stages:
            planes = stage(planes)
            stages.append(planes)
        return FeatureMaps(stages, self.head(channel_means(planes)[..., None, None]).flatten(1))

    def embedding(self, maps: FeatureMaps) -> Tensor:
        return nn.functional.normalize(maps.head @ self.axes, dim=1)


def channel_means(planes: Tensor) -> Tensor:
    """Returns each channel's mean.

    It uses pooling, so that ONNX Runtime keeps the memory layout of its convolutions.
    """
    return nn.functional.adaptive_avg_pool2d(planes, 1).flatten(1)


def channel_peaks(planes: Tensor) -> Tensor:
    return nn.functional.max_pool2d(planes, int(planes.shape[-1])).flatten(1)


def channel_moments(planes: Tensor) -> list[Tensor]:
    """Returns each channel's mean, and the log of its standard deviation."""
    means = channel_means(planes)
    return [means, (channel_means(planes * planes) - means * means + LEAST_VARIANCE).log() / 2]


class _InvertedBottleneck(nn.Module):
    def __init__(self, weights: Weights, stride: int) -> None:
        super().__init__()
        layers = []
        strided = "dw_mid" if "dw_mid.conv.weight" in weights else "dw_start"
        for name, has_relu in (("dw_start", False), ("pw_exp", True), ("dw_mid", True), ("pw_proj", False)):
            if name.startswith("pw") or f"{name}.conv.weight" in weights:
                step = stride if name == strided else 1
                layers.append(_convolution(weights, f"{name}.conv", f"{name}.bn", step, has_relu))
        self.layers = nn.Sequential(*layers)
        self.is_residual = stride == 1

    def forward(self, planes: Tensor) -> Tensor:
        output: Tensor = self.layers(planes)
        return output + planes if self.is_residual else output


def _stage(weights: Weights, halves: bool) -> nn.Sequential:
    blocks: list[nn.Module] = []
    for block in takewhile(bool, (part_of(weights, str(index)) for index in count())):
        stride = 2 if halves and not blocks else 1
        is_plain = "conv.weight" in block
        blocks.append(_convolution(block, "conv", "bn1", stride) if is_plain else _InvertedBottleneck(block, stride))
    return nn.Sequential(*blocks)


def _convolution(weights: Weights, name: str, norm: str, stride: int = 1, has_relu: bool = True) -> nn.Sequential:
    """Builds a convolution with its BatchNorm folded in."""
    kernel = torch.tensor(weights[f"{name}.weight"])
    scale, shift, mean, variance = (
        torch.tensor(weights[f"{norm}.{part}"]) for part in ("weight", "bias", "running_mean", "running_var")
    )
    outputs, inputs, side, _ = kernel.shape
    groups = outputs if name.startswith("dw") else 1
    layer = nn.Conv2d(inputs * groups, outputs, side, stride, side // 2, groups=groups, device="meta")
    gain = scale / (variance + BATCH_NORM_EPSILON).sqrt()
    layer.weight = nn.Parameter(kernel * gain.view(-1, 1, 1, 1))
    layer.bias = nn.Parameter(shift - mean * gain)
    return nn.Sequential(layer, nn.ReLU(inplace=True)) if has_relu else nn.Sequential(layer)


def _bicubic(side: int, size: int) -> Tensor:
    """Returns the (side, size) matrix of bicubic resizing.

    Two products with it are several times as fast as either engine's own resizing.
    """
    identity = Image.fromarray(np.eye(side, dtype=np.float32))
    return torch.tensor(np.asarray(identity.resize((size, side), Image.Resampling.BICUBIC)))

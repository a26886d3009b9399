"""Turns MobileNet's float layers into layers of 8-bit integers, which a CPU runs over twice as fast.

A sample of the fitted images sets each channel's range. Weights are rounded one input at a time, and the later inputs
make up for each error (GPTQ, Frantar et al. 2023).
"""

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor
from torch.nn.functional import unfold

from lpath_stream.common.stored import under
from lpath_stream.features.config import EmbeddingConfig
from lpath_stream.features.pretrained.float_layers import GREY, Layer, float_layers, float_outputs
from lpath_stream.features.pretrained.mobilenet import Convolution, Form, as_planes, enlarging_matrix, run_layer
from lpath_stream.features.weights import Weights

SAMPLE_SIZE = 64
# Times the sample's largest value. Late channels answer to kinds of object that the sample may lack.
HEADROOM, LATE_HEADROOM, EARLY_STAGES = 1.2, 2.5, 3
LEAST_REACH = 3  # standard deviations by the BatchNorm, so that images that are all alike leave room for others
SIGNED_ZERO = 128
# Without VNNI, x86 adds pairs of products in 16 bits, which 8-bit weights would overflow. Depthwise kernels don't.
LARGEST_WEIGHT, LARGEST_DEPTHWISE_WEIGHT = 63, 127
LARGEST_BIAS = 2**20  # with the products, it must stay within the integers that float32 holds
MOST_PATCHES, DAMPING = 20_000, 0.01


@torch.no_grad()
def quantised_mobilenet(config: EmbeddingConfig, checkpoint: Weights, pictures: NDArray[np.uint8]) -> Weights:
    """`pictures` are (B, side, side, 3)."""
    layers, head = float_layers(config, checkpoint)
    planes = as_planes(torch.tensor(pictures), enlarging_matrix(pictures.shape[1], config.size))
    wanted = float_outputs(layers, planes)
    weights: Weights = {"axes": checkpoint["axes"]}
    weights |= {"head.kernel": head.kernel[:, :, 0, 0].T.contiguous().numpy(), "head.bias": head.bias.numpy()}
    inputs, step, zero = [planes], torch.ones(3), GREY
    steps = _steps(layers, wanted.largest)
    for index, (layer, new_step) in enumerate(zip(layers, steps, strict=True)):
        form = Form(layer.stride, zero, 0 if layer.has_relu else SIGNED_ZERO, layer.span, layer.ends_stage)
        stored = _in_integers(layer, inputs[-1].float() - zero, step, new_step, wanted.means[index])
        stored["form"] = np.array(form, np.int32)
        if layer.span:
            stored |= under("skip", _rescaling(steps[index - layer.span], new_step))
        weights |= under(f"layers.{index}", stored)
        inputs = [*inputs[-3:], run_layer(Convolution(stored), inputs)]
        step, zero = new_step, form.output_zero
    return weights


def _steps(layers: list[Layer], largest: list[Tensor]) -> list[Tensor]:
    """Returns what one step of each channel's byte stands for."""
    ranges, stage = list[Tensor](), 0
    for layer, seen in zip(layers, largest, strict=True):
        headroom = LATE_HEADROOM if stage >= EARLY_STAGES and layer.has_relu else HEADROOM
        usual = layer.mean.abs() + LEAST_REACH * layer.spread
        reach = torch.maximum(headroom * seen.clamp_min(seen.median() / 2), usual)
        ranges.append(torch.maximum(reach, ranges[-layer.span]) if layer.span else reach)
        stage += layer.ends_stage
    return [
        reach.clamp_min(1e-3) / (255 if layer.has_relu else 127) for layer, reach in zip(layers, ranges, strict=True)
    ]


def _rescaling(step: Tensor, new_step: Tensor) -> Weights:
    """Returns a layer that only changes the step.

    A sum grows from block to block. With one step for all, the first blocks would keep only two or three bits.
    """
    return {
        "kernel": np.ones((len(step), 1, 1, 1), np.int8),
        "bias": np.zeros(len(step), np.int32),
        "gain": (step / new_step).numpy(),
        "step": new_step.numpy(),
        "form": np.array(Form(1, SIGNED_ZERO, SIGNED_ZERO, 0, False), np.int32),
    }


def _in_integers(layer: Layer, inputs: Tensor, input_step: Tensor, step: Tensor, wanted_mean: Tensor) -> Weights:
    """`inputs` are those of the integer network so far. The bias takes up whatever error is left on average."""
    largest = LARGEST_DEPTHWISE_WEIGHT if layer.is_depthwise else LARGEST_WEIGHT
    kernel = layer.kernel * (input_step[:, None, None, None] if layer.is_depthwise else input_step[:, None, None])
    unit = torch.maximum(kernel.abs().amax(dim=(1, 2, 3)) / largest, 255 * step / LARGEST_BIAS)
    kernel = kernel / unit[:, None, None, None]
    kernel = kernel.round() if layer.is_depthwise else _rounded_with_feedback(kernel, inputs, layer.stride)
    bias = wanted_mean / unit - layer._replace(kernel=kernel).convolved(inputs).mean(dim=(0, 2, 3))
    return {
        "kernel": kernel.numpy().astype(np.int8),
        "bias": bias.round().clamp(-LARGEST_BIAS, LARGEST_BIAS).numpy().astype(np.int32),
        "gain": (unit / step).numpy(),
        "step": step.numpy(),
    }


def _rounded_with_feedback(kernel: Tensor, inputs: Tensor, stride: int) -> Tensor:
    side = kernel.shape[-1]
    every = max(1, inputs[:, 0].numel() // stride**2 // MOST_PATCHES)
    patches = torch.cat([unfold(one, side, padding=side // 2, stride=stride).T[::every] for one in inputs])
    covariance = torch.cov(patches.T).double()
    covariance.diagonal().add_(DAMPING * covariance.diagonal().mean() + 1e-3)
    factor = torch.linalg.cholesky(torch.linalg.inv(covariance), upper=True).float().numpy()
    columns = kernel.flatten(1).T.contiguous().numpy()
    for at, row in enumerate(factor):
        rounded = np.rint(columns[at]).clip(-LARGEST_WEIGHT, LARGEST_WEIGHT)
        columns[at + 1 :] -= np.outer(row[at + 1 :] / row[at], columns[at] - rounded)
        columns[at] = rounded
    return torch.tensor(columns.T).reshape(kernel.shape)

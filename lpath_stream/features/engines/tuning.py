"""Replaces the extractor's layers with faster ones that compute the same function."""

from functools import cache

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn
from torch.nn.functional import conv2d
from torch.nn.utils.fusion import fuse_conv_bn_eval

from lpath_stream.features.distances import Distance, MahalanobisDistance, log_root
from lpath_stream.features.extractor import Extractor
from lpath_stream.features.pretrained.onednn import fast_linear, packed

TRIANGLE_BLOCK = 256


def tune(extractor: Extractor, device: torch.device) -> None:
    for vae in extractor.vaes.values():
        vae.encoder = fold_batch_norm(vae.encoder)
        vae.decoder = fold_batch_norm(vae.decoder)
    if device.type != "cpu":  # on a GPU the rest would only launch more kernels
        return
    for vae in extractor.vaes.values():
        vae.decoder = nn.Sequential(
            *(SubPixel(layer) if isinstance(layer, nn.ConvTranspose2d) else layer for layer in vae.decoder)
        )
    for name, distance in extractor.distances.items():
        if type(distance) is MahalanobisDistance and len(distance.whitener) > TRIANGLE_BLOCK:
            extractor.distances[name] = TriangularMahalanobis(distance)


def use_onednn(extractor: Extractor) -> None:
    """Only for torch on a CPU: these layers can't be exported."""
    for module in list(extractor.embedding.modules()) if extractor.embedding else ():
        for name, layer in module.named_children():
            if type(layer) is nn.Linear:
                setattr(module, name, OneDnnLinear(layer))


def fold_batch_norm(layers: nn.Sequential) -> nn.Sequential:
    """Merges each BatchNorm that follows a convolution into it."""
    folded: list[nn.Module] = []
    for layer in layers:
        if isinstance(layer, nn.BatchNorm2d) and isinstance(folded[-1], nn.Conv2d | nn.ConvTranspose2d):
            convolution = folded[-1]
            transposed = isinstance(convolution, nn.ConvTranspose2d)
            folded[-1] = fuse_conv_bn_eval(convolution, layer, transpose=transposed)
        else:
            folded.append(layer)
    return nn.Sequential(*folded)


class OneDnnLinear(nn.Module):
    def __init__(self, layer: nn.Linear) -> None:
        super().__init__()
        self.weight = packed(layer.weight)
        self.bias = layer.bias

    def forward(self, vectors: Tensor) -> Tensor:
        return fast_linear(vectors, self.weight, self.bias)


class SubPixel(nn.Module):
    """Computes a 4 x 4 transposed convolution of stride 2 as a 2 x 2 convolution followed by a pixel shuffle."""

    def __init__(self, layer: nn.ConvTranspose2d) -> None:
        super().__init__()
        assert layer.bias is not None
        inputs, outputs = layer.weight.shape[:2]
        # (in, out, tap, sub-pixel, tap, sub-pixel)
        taps = layer.weight.detach().reshape(inputs, outputs, 2, 2, 2, 2).flip(2, 3, 4, 5)
        self.weight = nn.Buffer(taps.permute(3, 5, 1, 0, 2, 4).reshape(4 * outputs, inputs, 2, 2))
        self.bias = nn.Buffer(layer.bias.detach().repeat(4))

    def forward(self, planes: Tensor) -> Tensor:
        count = planes.shape[0]
        height, width = map(int, planes.shape[2:])  # in a trace, only the count may vary
        places = conv2d(planes, self.weight, self.bias, padding=1).permute(0, 2, 3, 1)
        order = torch.from_numpy(_pixel_order(height, width))
        channels = len(self.bias) // 4
        pixels = places.reshape(count, -1, channels).index_select(1, order)
        return pixels.view(count, 2 * height, 2 * width, channels).permute(0, 3, 1, 2)


@cache
def _pixel_order(height: int, width: int) -> NDArray[np.int64]:
    """Returns the shuffle's indices: output pixel (2y + a, 2x + b) is sub-pixel (a, b) of position (y + a, x + b)."""
    y, a, x, b = np.indices((height, 2, width, 2), np.int64)
    return np.ravel(4 * ((y + a) * (width + 1) + x + b) + 2 * a + b)


class TriangularMahalanobis(Distance):
    """Computes the Mahalanobis distance in blocks, skipping the zeros of the upper triangular whitener."""

    def __init__(self, plain: MahalanobisDistance) -> None:
        super().__init__()
        self._mean = plain.mean
        starts = range(0, len(plain.whitener), TRIANGLE_BLOCK)
        self._blocks = [plain.whitener[: at + TRIANGLE_BLOCK, at : at + TRIANGLE_BLOCK].contiguous() for at in starts]

    def forward(self, vectors: Tensor) -> Tensor:
        centred = vectors - self._mean
        whitened = torch.cat([centred[:, : len(block)] @ block for block in self._blocks], dim=1)
        return log_root(whitened.square_().mean(dim=1))

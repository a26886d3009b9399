"""The maths of a feature row. `catalog` names its columns.

Nothing here copies from the host or waits for the device, so all of it can be captured in a CUDA graph.
"""

import torch
from torch import Tensor
from torch.nn.functional import avg_pool2d

from lpath_stream.features.config import NetworkConfig
from lpath_stream.features.vae import VAE, to_images

# Keeps the logarithm of a zero vector's norm finite, and far below that of any real image.
NORM_FLOOR = 1e-6


def feature_rows(vae: VAE, config: NetworkConfig, pixels: Tensor) -> Tensor:
    """uint8 (B, H, W, C) to float32 (B, statistics)."""
    images = to_images(pixels)
    planes = pixels.permute(0, 3, 1, 2).contiguous().float()
    columns = [*_path(vae, config, images), *_detail(planes, config.p)]
    values = planes.flatten(2) / 255
    mean = values.mean(dim=2, keepdim=True)
    spread = (values - mean).square().mean(dim=2).sqrt()
    return torch.cat([torch.stack(columns, dim=1), mean.squeeze(2), spread], dim=1)


def log_norms(vectors: Tensor, *orders: float) -> list[Tensor]:
    """The log of each row's power mean: its norm of that order, scaled not to grow with the length."""
    sizes = vectors.flatten(1).abs()
    peak = sizes.amax(dim=1, keepdim=True).clamp_min(NORM_FLOOR)
    relative = sizes / peak  # at most 1, so that a large order can't overflow
    means = [_power(relative, order).mean(dim=1).pow(1 / order) for order in orders]
    return [(mean * peak.squeeze(1) + NORM_FLOOR).log() for mean in means]


def _power(values: Tensor, order: float) -> Tensor:
    # On a CPU the general `pow` costs ten times as much as three squarings.
    return values.square().square().square() if order == 8 else values.pow(order)


def _path(vae: VAE, config: NetworkConfig, images: Tensor) -> list[Tensor]:
    """The paper's u, v and w. Its s is constant, since the decoder has one variance."""
    mean, log_variance = vae.encode(images)
    residual = (images - vae.decode(mean)).permute(0, 2, 3, 1)  # in memory order, to flatten without a copy
    vectors = (residual, mean, (log_variance / 2).exp())
    return [norm for vector in vectors for norm in log_norms(vector, config.p, config.q)]


def _detail(planes: Tensor, p: float) -> list[Tensor]:
    """Second differences of luma at three scales and of chroma at two.

    The planes hold 0 to 255 and the weights are powers of two, so the differences are exact. A small p
    would magnify any rounding around zero, and flat regions would then differ from device to device.
    """
    if planes.shape[1] == 1:
        pyramids = [(planes, 3)]
    else:
        red, green, blue = planes.split(1, dim=1)  # type: ignore[no-untyped-call]
        luma = (red + 2 * green + blue) / 4
        pyramids = [(luma, 3), (torch.cat([red - green, blue - green], dim=1), 2)]
    columns = []
    for level, scales in pyramids:
        for scale in range(scales):
            level = avg_pool2d(level, 2) if scale else level
            columns += log_norms(level.diff(n=2, dim=2).diff(n=2, dim=3) / 255, p, 2)
    return columns

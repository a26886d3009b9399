"""What the peers' scripts load: a network, and its rows for the training images."""

import copy
import warnings
from pathlib import Path

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.functional import adaptive_avg_pool2d, conv2d, normalize

from benchmarks.speed.strong_decoding import decode
from lpath_stream import Monitor
from lpath_stream.features.extractor import Extractor
from lpath_stream.features.pretrained.checkpoints import fetch_mobilenet
from lpath_stream.features.pretrained.float_layers import GREY, float_layers
from lpath_stream.model.bundle import Bundle
from lpath_stream.model.fitting.profiles import SMALL_NETWORK

PRETRAINED_SIDE = 144


class PaperNetwork(nn.Module):
    """The network as it was trained, and the norms as one would write them down."""

    def __init__(self, bundle: Bundle) -> None:
        super().__init__()
        self.vae = copy.deepcopy(Extractor(*bundle.networks).vaes["main"])
        self.eval()

    def forward(self, pictures: Tensor) -> Tensor:
        images = pictures.permute(0, 3, 1, 2).float() / 255
        mean, log_variance = self.vae.encode(images)
        vectors = (self.vae.misfit(images, mean)[0].flatten(1), mean, (log_variance / 2).exp())
        return torch.stack(
            [(vector.abs().pow(p).mean(dim=1) + 1e-30).log() / p for vector in vectors for p in (0.5, 8)], dim=1
        )


def write_peer_files(monitor: Monitor, training: list[bytes], folder: Path) -> None:
    preprocessing, network = monitor.bundle.networks.preprocessing, PaperNetwork(monitor.bundle)
    pictures = torch.tensor(
        preprocessing.parts(np.array([preprocessing.pixels(picture) for picture in training])).picture
    )
    _write(network, pictures, folder)


def _write(network: nn.Module, pictures: Tensor, folder: Path) -> None:
    with torch.no_grad(), warnings.catch_warnings(action="ignore"):
        np.save(folder / "rows.npy", torch.cat([network(chunk) for chunk in torch.split(pictures, 32)]).numpy())
        np.save(folder / "pictures.npy", pictures[:256].numpy())
        names, axes = ["pictures"], {"pictures": {0: "batch"}}
        torch.onnx.export(
            network, (pictures[:2],), folder / "network.onnx", dynamo=False, input_names=names, dynamic_axes=axes
        )


class PretrainedNetwork(nn.Module):
    """The network of `default` as it is published, up to its pooled features, which are scaled to length 1."""

    def __init__(self) -> None:
        super().__init__()
        self._layers, _ = float_layers(*fetch_mobilenet(SMALL_NETWORK, PRETRAINED_SIDE))
        self.eval()

    def forward(self, pictures: Tensor) -> Tensor:
        outputs = [pictures.permute(0, 3, 1, 2).float() - GREY]
        for layer in self._layers:
            groups = len(layer.kernel) if layer.is_depthwise else 1
            planes = conv2d(outputs[-1], layer.kernel, layer.bias, layer.stride, layer.kernel.shape[-1] // 2, 1, groups)
            planes = planes.relu() if layer.has_relu else planes
            outputs.append(planes + outputs[-layer.span] if layer.span else planes)
        return normalize(adaptive_avg_pool2d(outputs[-1], 1).flatten(1))


def write_pretrained_peer_files(training: list[bytes], folder: Path) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    _write(PretrainedNetwork(), torch.tensor(np.array([decode(one, PRETRAINED_SIDE) for one in training])), folder)

"""What the peers' scripts load: the paper's six statistics as a network, and their training rows."""

import copy
import warnings
from pathlib import Path

import numpy as np
import torch
from torch import Tensor, nn

from lpath_stream import Monitor
from lpath_stream.features.extractor import Extractor
from lpath_stream.model.bundle import Bundle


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
    with torch.no_grad(), warnings.catch_warnings(action="ignore"):
        np.save(folder / "rows.npy", torch.cat([network(chunk) for chunk in torch.split(pictures, 256)]).numpy())
        np.save(folder / "pictures.npy", pictures[:256].numpy())
        names, axes = ["pictures"], {"pictures": {0: "batch"}}
        torch.onnx.export(
            network, (pictures[:2],), folder / "network.onnx", dynamo=False, input_names=names, dynamic_axes=axes
        )

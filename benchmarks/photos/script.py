"""The peer: a small pretrained network, and a Mahalanobis distance of its pooled features, scaled to length 1."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
import onnxruntime
from numpy.typing import NDArray
from PIL import Image

from lpath_stream.inputs.decode import ImageLike, decode

SIDE, MEAN, SPREAD = 128, (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)


class Script:
    def __init__(self, network: Path, normal: Sequence[ImageLike]) -> None:
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = 1
        self._session = onnxruntime.InferenceSession(network, options)
        features = self._features(normal)
        self._mean, covariance = features.mean(axis=0), np.cov(features.T)
        self._precision = np.linalg.inv(covariance + covariance.diagonal().mean() * np.eye(len(covariance)))

    def scores(self, images: Sequence[ImageLike]) -> NDArray[np.float64]:
        deviations = self._features(images) - self._mean
        return np.asarray(((deviations @ self._precision) * deviations).sum(axis=1))

    def _features(self, images: Sequence[ImageLike]) -> NDArray[np.float64]:
        found = []
        for image in images:
            picture = decode(image).convert("RGB").resize((SIDE, SIDE), Image.Resampling.BILINEAR)
            planes = ((np.asarray(picture) / 255 - MEAN) / SPREAD).transpose(2, 0, 1).astype(np.float32)
            found.append(self._session.run(None, {"planes": planes[None]})[0].mean(axis=(0, 2, 3), dtype=np.float64))
        return np.asarray(found / np.linalg.norm(found, axis=1, keepdims=True))

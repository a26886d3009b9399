"""Fetches a MobileNetV4 checkpoint of timm's, and adds the axes of the embedding that is logged."""

import json

import numpy as np
import safetensors.torch
import torch
from numpy.typing import NDArray
from safetensors import SafetensorError

from lpath_stream.errors import UsageError
from lpath_stream.features.config import LOGGED_EMBEDDING_LENGTH, MOBILENET, EmbeddingConfig
from lpath_stream.features.pretrained.float_layers import float_layers, float_outputs
from lpath_stream.features.pretrained.hub import model_folder
from lpath_stream.features.weights import Weights

FILES = ("config.json", "model.safetensors")
ARCHITECTURE = "mobilenetv4_conv_small"


def fetch_mobilenet(name: str, size: int) -> tuple[EmbeddingConfig, Weights]:
    folder = model_folder(name, FILES)
    try:
        settings = json.loads((folder / FILES[0]).read_bytes())
        if not str(kind := settings.get("architecture") or settings.get("model_type")).startswith(ARCHITECTURE):
            raise ValueError(f"it is of the kind {kind!r}")
        scaling = (settings["pretrained_cfg"]["mean"], settings["pretrained_cfg"]["std"])
        config = EmbeddingConfig(name, MOBILENET, {}, size, *scaling)
        tensors = safetensors.torch.load_file(folder / FILES[1])
        weights: Weights = {key: value.float().numpy() for key, value in tensors.items() if value.is_floating_point()}
        classes = weights.get("classifier.weight", np.empty((0, len(weights["conv_head.weight"]))))
        weights["axes"] = _embedding_axes(classes.astype(np.float64))
        # A mismatch shows now, and not after the training.
        float_outputs(float_layers(config, weights)[0], torch.zeros(1, 3, size, size, dtype=torch.uint8))
    except (OSError, ValueError, LookupError, TypeError, AttributeError, RuntimeError, SafetensorError) as error:
        raise UsageError(
            f"The embedding {name!r} can't be used ({error}). The profile default takes a {ARCHITECTURE} of timm's, "
            f"with {' and '.join(FILES)}, or none. A DINOv2, a ViT or a ResNet is for --profile semantic."
        ) from error
    return config, weights


def _embedding_axes(classes: NDArray[np.float64]) -> NDArray[np.float32]:
    """Returns the principal axes of the classifier's weights, padded with random axes if it has few classes.

    Axes fitted on the normal images would project away exactly what is novel. These also give every bundle with the
    same weights nearly the same embedding.
    """
    filling = 1e-4 * np.random.RandomState(0).standard_normal((LOGGED_EMBEDDING_LENGTH, classes.shape[1]))
    deviations = classes - classes.sum(axis=0) / max(len(classes), 1)
    axes = np.linalg.svd(np.vstack([deviations, filling]), full_matrices=False)[2][:LOGGED_EMBEDDING_LENGTH]
    signs = np.sign(axes @ filling[0])  # LAPACK's signs are arbitrary
    return np.ascontiguousarray(axes.T * signs, np.float32)

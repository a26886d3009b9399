"""Computes embeddings with a pretrained image model from Hugging Face's transformers."""

import json
import math
from types import ModuleType
from typing import Any

import numpy as np
import safetensors.torch
import torch
from PIL import Image
from safetensors import SafetensorError
from torch import Tensor, nn
from torch.nn.functional import interpolate, normalize

from lpath_stream.errors import UsageError
from lpath_stream.features.config import EmbeddingConfig
from lpath_stream.features.pretrained.hub import model_folder
from lpath_stream.features.pretrained.tiling import DEPTHS
from lpath_stream.features.vae.network import to_images
from lpath_stream.features.weights import Weights
from lpath_stream.inputs.patch_grid import PLAIN_PATCH_SIDE

# Only classes that transformers itself ships, so that no file can bring code along.
MODEL_CLASSES = {
    "dinov2": "Dinov2Model",
    "dinov2_with_registers": "Dinov2WithRegistersModel",
    "resnet": "ResNetModel",
    "vit": "ViTModel",
}
FILES = ("config.json", "preprocessor_config.json", "model.safetensors")


class Embedding(nn.Module):
    pixel_mean: Tensor
    pixel_spread: Tensor

    def __init__(self, config: EmbeddingConfig, weights: Weights) -> None:
        """Loads the model. The weights keep the publisher's names, which every release of transformers can map."""
        super().__init__()
        self._config = config
        kind = _model_class(config.name, config.model_type)
        self.model, loading = kind.from_pretrained(
            None,
            config=kind.config_class(**_architecture(kind, config.architecture)),
            state_dict={name: torch.tensor(value) for name, value in weights.items()},
            dtype=torch.float32,
            ignore_mismatched_sizes=True,
            output_loading_info=True,
            **({"add_pooling_layer": False} if config.model_type == "vit" else {}),
        )
        if wrong := sorted(map(str, [*loading["missing_keys"], *loading["mismatched_keys"]])):
            raise UsageError(
                f"The weights of {config.name!r} don't match its config.json, at {wrong[0]}. Get a whole copy."
            )
        self.register_buffer("pixel_mean", torch.tensor(config.pixel_mean).view(-1, 1, 1))
        self.register_buffer("pixel_spread", torch.tensor(config.pixel_spread).view(-1, 1, 1))

    def forward(self, pictures: Tensor) -> tuple[Tensor, Tensor]:
        """Maps uint8 (B, H, W, 3) to a vector for each image, (B, D), and one for each patch, (B, patches, D)."""
        hidden = self._run(to_images(pictures)).last_hidden_state
        if hidden.ndim == 4:
            return hidden.mean(dim=(2, 3)), hidden.flatten(2).transpose(1, 2)
        patches = (self._config.size // self.model.config.patch_size) ** 2
        return hidden[:, 0], hidden[:, -patches:]

    @property
    def width(self) -> int:
        return int(self.model.config.hidden_size)

    def by_depth(self, tile: Tensor, patch_side: int) -> tuple[Tensor, Tensor]:
        """Maps uint8 (H, W, 3) to its vector, (D,), and unit vectors for its patches, (depths, rows, columns, D)."""
        images = to_images(tile[None])
        rows = tile.shape[0] // patch_side
        columns = tile.shape[1] // patch_side
        side = self.model.config.patch_size
        if patch_side != PLAIN_PATCH_SIDE:  # patch by patch, which is ten times as fast as an engine's own resizing
            matrix = resizing_matrix(patch_side, side).to(images.device)
            narrow = images.reshape(-1, patch_side) @ matrix
            images = (matrix.T @ narrow.reshape(-1, patch_side, columns * side)).reshape(1, 3, rows * side, -1)
        elif side != patch_side:
            images = interpolate(images, (rows * side, columns * side), mode="bilinear")
        output = self._run(images, output_hidden_states=True)
        blocks = len(output.hidden_states) - 1
        layers = torch.cat([output.hidden_states[math.ceil(blocks * at / 12)] for depth in DEPTHS for at in depth])
        patches = normalize(layers[:, -rows * columns :], dim=2).reshape(len(DEPTHS), 2, rows, columns, -1)
        return output.last_hidden_state[0, 0], normalize(patches.sum(dim=1), dim=3)

    def _run(self, images: Tensor, **options: bool) -> Any:
        if self._config.model_type == "vit":
            options["interpolate_pos_encoding"] = True
        return self.model((images - self.pixel_mean) / self.pixel_spread, **options)


def resizing_matrix(side: int, size: int) -> Tensor:
    """Returns the (side, size) matrix of bicubic resizing."""
    identity = Image.fromarray(np.eye(side, dtype=np.float32))
    return torch.tensor(np.asarray(identity.resize((size, side), Image.Resampling.BICUBIC)))


def fetch_embedding(name: str, size: int) -> tuple[EmbeddingConfig, Weights]:
    """Reads a model from a folder, or else from the model hub, and returns what the bundle stores of it."""
    _transformers()
    folder = model_folder(name, FILES)
    try:
        settings, preprocessing = (json.loads((folder / file).read_bytes()) for file in FILES[:2])
        tensors = safetensors.torch.load_file(folder / FILES[2])
        model_type = settings["model_type"]
        scaling = (preprocessing["image_mean"], preprocessing["image_std"])
    except (OSError, ValueError, KeyError, TypeError, SafetensorError) as error:
        raise UsageError(
            f"The embedding {name!r} can't be read ({error}). It must be an image model with {', '.join(FILES)}."
        ) from error
    config = EmbeddingConfig(name, model_type, _architecture(_model_class(name, model_type), settings), size, *scaling)
    weights = {key: (value.float() if value.is_floating_point() else value).numpy() for key, value in tensors.items()}
    Embedding(config, weights)  # a mismatch shows now, and not after the training
    return config, weights


def _model_class(name: str, model_type: str) -> Any:
    if model_type not in MODEL_CLASSES:
        raise UsageError(
            f"The embedding {name!r} is of the kind {model_type!r}. Choose one of these: {', '.join(MODEL_CLASSES)}."
        )
    return getattr(_transformers(), MODEL_CLASSES[model_type])


def _architecture(kind: Any, settings: dict[str, Any]) -> dict[str, Any]:
    """Returns only the model's own settings, because some that all models share name code to download and run."""
    specific = kind.config_class().to_dict().keys() - _transformers().PreTrainedConfig().to_dict().keys()
    return {key: value for key, value in settings.items() if key in specific}


def _transformers() -> ModuleType:
    try:
        import transformers
    except ImportError as error:
        raise UsageError(
            "The profiles semantic and inspection need the package transformers. Install lpath-stream with the "
            "extra `semantic`: in a clone, pip install '.[semantic]'."
        ) from error
    transformers.logging.set_verbosity_error()  # type: ignore[no-untyped-call]
    transformers.logging.disable_progress_bar()  # type: ignore[no-untyped-call]
    return transformers

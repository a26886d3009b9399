"""A checkpoint in the form of timm's mobilenetv4_conv_small, with random weights, for where there is no network."""

import json
from pathlib import Path

import numpy as np
import safetensors.numpy

# A plain block is (kernel, outputs). A bottleneck is (first kernel, middle kernel, expansion, outputs); 0 for none.
STAGES: list[list[tuple[int, ...]]] = [
    [(3, 32), (1, 32)],
    [(3, 96), (1, 64)],
    [(5, 5, 3, 96), *[(0, 3, 2, 96)] * 4, (3, 0, 4, 96)],
    [(3, 3, 6, 128), (5, 5, 4, 128), (0, 5, 4, 128), (0, 5, 3, 128), (0, 3, 4, 128), (0, 3, 4, 128)],
    [(1, 960)],
]
STEM, HEAD = 32, 1280


def untrained_mobilenet(folder: Path, narrowing: int = 1, most_blocks: int | None = None) -> Path:
    """At the defaults it takes as long as the real one."""
    rng, weights = np.random.default_rng(0), {}

    def layer(name: str, norm: str, inputs: int, outputs: int, side: int, gain: float = 2) -> int:
        weights[f"{name}.weight"] = rng.normal(0, (gain / inputs) ** 0.5 / side, (outputs, inputs, side, side))
        for part, value in {"weight": 1, "running_var": 1, "bias": 0.1, "running_mean": 0}.items():
            weights[f"{norm}.{part}"] = np.full(outputs, value)
        return outputs

    width = layer("conv_stem", "bn1", 3, STEM // narrowing, 3)
    for stage, blocks in enumerate(STAGES):
        for index, (*sizes, outputs) in enumerate(blocks[:most_blocks]):
            at = f"blocks.{stage}.{index}"
            if len(sizes) == 1:
                width = layer(f"{at}.conv", f"{at}.bn1", width, outputs // narrowing, sizes[0])
                continue
            first, middle, expansion = sizes
            inner = width * expansion
            shapes = {"dw_start": (1, width, first), "pw_exp": (width, inner, 1), "dw_mid": (1, inner, middle)}
            for name, shape in shapes.items():
                if shape[2]:
                    layer(f"{at}.{name}.conv", f"{at}.{name}.bn", *shape)
            width = layer(f"{at}.pw_proj.conv", f"{at}.pw_proj.bn", inner, outputs // narrowing, 1, gain=0.3)
    layer("conv_head", "norm_head", width, HEAD // narrowing, 1)
    config = {"architecture": "mobilenetv4_conv_small", "pretrained_cfg": {"mean": [0.5] * 3, "std": [0.25] * 3}}
    folder.mkdir(parents=True, exist_ok=True)
    (folder / "config.json").write_text(json.dumps(config))
    safetensors.numpy.save_file({k: v.astype(np.float32) for k, v in weights.items()}, folder / "model.safetensors")
    return folder

"""A checkpoint in the form of timm's MobileNetV4, with few channels and random weights."""

import json

import numpy as np
import safetensors.numpy


def tiny_mobilenet(folder):
    rng, weights = np.random.default_rng(0), {}

    def layer(name, norm, inputs, outputs, side):
        kernel = rng.normal(scale=(2 / (inputs * side**2)) ** 0.5, size=(outputs, inputs, side, side))
        weights[f"{name}.weight"] = kernel
        weights.update({f"{norm}.{part}": np.ones(outputs) for part in ("weight", "running_var")})
        weights.update({f"{norm}.bias": np.full(outputs, 0.1), f"{norm}.running_mean": np.zeros(outputs)})

    layer("conv_stem", "bn1", 3, 4, 3)
    for stage, (inputs, outputs) in enumerate([(4, 4), (4, 8), (8, 8), (8, 8), (8, 16)]):
        layer(f"blocks.{stage}.0.conv", f"blocks.{stage}.0.bn1", inputs, outputs, 3)
    for name, inputs, outputs, side in (("dw_start", 1, 8, 3), ("pw_exp", 8, 16, 1), ("pw_proj", 16, 8, 1)):
        layer(f"blocks.3.1.{name}.conv", f"blocks.3.1.{name}.bn", inputs, outputs, side)
    layer("conv_head", "norm_head", 16, 80, 1)
    weights["classifier.weight"] = rng.normal(size=(10, 80))
    config = {"architecture": "mobilenetv4_conv_small", "pretrained_cfg": {"mean": [0.5] * 3, "std": [0.25] * 3}}
    folder.mkdir(parents=True, exist_ok=True)
    (folder / "config.json").write_text(json.dumps(config))
    safetensors.numpy.save_file({k: v.astype(np.float32) for k, v in weights.items()}, folder / "model.safetensors")
    return str(folder)

"""Multiplies large float32 matrices through torch's private oneDNN operators.

Torch's default BLAS takes up to three times as long on an AMD CPU.
"""

import torch
from torch import Tensor
from torch.nn.functional import linear

from lpath_stream.inputs.patch_grid import USUAL_PATCHES

_HAS_ONEDNN = hasattr(torch.ops.mkldnn, "_linear_pointwise")


def packed(weight: Tensor) -> Tensor:
    """Packs a weight in oneDNN's layout, which `fast_linear` would otherwise do for every product on a CPU."""
    return torch.ops.mkldnn._reorder_linear_weight(weight, USUAL_PATCHES) if _HAS_ONEDNN else weight


def fast_linear(vectors: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor:
    if not (_HAS_ONEDNN and vectors.is_cpu) or torch.onnx.is_in_onnx_export():
        return linear(vectors, weight, bias)
    product: Tensor = torch.ops.mkldnn._linear_pointwise(vectors.contiguous(), weight, bias, "none", [], "")
    return product

"""Where the network runs."""

from collections.abc import Iterator
from contextlib import contextmanager

import torch

from lpath_stream.errors import UsageError


def choose_device(name: str = "auto") -> torch.device:
    present = ["cuda"] if torch.cuda.is_available() else []
    present += ["mps"] if torch.backends.mps.is_available() else []
    present += ["cpu"]
    if name == "auto":
        return torch.device(present[0])
    present += [f"cuda:{index}" for index in range(torch.cuda.device_count())]
    if name not in present:
        raise UsageError(
            f"The device {name!r} is not available here. Choose from auto, {', '.join(present)}; "
            "for a GPU, check its driver and that this build of torch supports it."
        )
    return torch.device(name)


@contextmanager
def full_precision() -> Iterator[None]:
    """TF32, the default for convolutions on CUDA, keeps three digits: a GPU worker would disagree with a CPU fit."""
    backends = (torch.backends.cudnn.conv, torch.backends.cuda.matmul)  # type: ignore[attr-defined]
    before = [backend.fp32_precision for backend in backends]
    for backend in backends:
        backend.fp32_precision = "ieee"
    try:
        yield
    finally:
        for backend, precision in zip(backends, before, strict=True):
            backend.fp32_precision = precision


def is_out_of_memory(error: RuntimeError) -> bool:
    """Only CUDA's allocator has an exception of its own; its libraries and MPS say it in words."""
    return isinstance(error, torch.OutOfMemoryError) or any(w in str(error) for w in ("out of memory", "ALLOC_FAILED"))

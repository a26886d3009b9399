"""Chooses the device that runs the networks, and keeps its arithmetic in full float32."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager

import torch

from lpath_stream.common.loggers import get_logger
from lpath_stream.common.machine import nvidia_driver
from lpath_stream.errors import LPathError, UsageError

log = get_logger(__name__)

LEAST_DRIVERS = {"12": 525, "13": 580}  # by CUDA's major version
FINER_THAN_TF32 = 1 + 2**-11 - 2**-14  # becomes 1 in TF32, whether that rounds or truncates
_switching = threading.RLock()  # the switches are global, so one thread must not restore them under another


def choose_device(name: str = "auto") -> torch.device:
    present = ["cuda"] if torch.cuda.is_available() else []
    present += ["mps"] if torch.backends.mps.is_available() else []
    present += ["cpu"]
    is_chosen, name = name != "auto", present[0] if name == "auto" else name
    present += [f"cuda:{index}" for index in range(torch.cuda.device_count())]
    if name not in present:
        advice = _why_no_cuda() or "For a GPU, check its driver and that this build of torch supports it."
        raise UsageError(f"The device {name!r} is not available here. Choose from auto, {', '.join(present)}. {advice}")
    cause = _why_unusable(torch.device(name)) if name.startswith("cuda") else None
    if cause and is_chosen:
        raise UsageError(f"The device {name!r} can't be used. {cause} Or use --device cpu.")
    if not is_chosen and (cause := cause or (_why_no_cuda() if name == "cpu" else None)):
        log.warning(f"The GPU can't be used, so this runs on the CPU. {cause}")
        return torch.device("cpu")
    return torch.device(name)


def _why_unusable(device: torch.device) -> str | None:
    """Torch lists a card that it has no kernels for, such as a V100, and fails only at the first operation."""
    try:
        check_precision(device)
    except RuntimeError as error:
        if is_out_of_memory(error):
            raise LPathError(f"{device} has no memory left. Free some, or use --device cpu.") from error
        said = str(error).partition("\n")[0]
        return f"This torch can't run on it ({said}). For an older card, install a build of torch for an older CUDA."
    return None


def _why_no_cuda() -> str | None:
    """Returns an explanation if the installed NVIDIA driver is too old for this torch, and otherwise None."""
    cuda = torch.version.cuda or ""
    driver = nvidia_driver()
    if driver is None or driver >= (least := LEAST_DRIVERS.get(cuda.partition(".")[0], 0)):
        return None
    return (
        f"This torch is built for CUDA {cuda}, which needs NVIDIA's driver {least} or newer, and {driver} is "
        "installed. Upgrade the driver, or install a build of torch for an older CUDA."
    )


def check_precision(device: torch.device) -> None:
    """Raises if the device multiplies in TF32.

    Torch's switches can be overridden, and some bundles' probe images don't reveal that. A product with the identity
    matrix does.
    """
    values = torch.full((8, 64, 16, 16), FINER_THAN_TF32, device=device)
    identity = torch.eye(64, device=device)
    with full_precision():
        products = (torch.conv2d(values, identity[..., None, None]), torch.mm(values.view(-1, 64), identity))
    if any((product - FINER_THAN_TF32).abs().max() > 1e-4 for product in products):
        raise LPathError(
            f"{device} multiplies in TF32 though that is turned off, which would move verdicts. "
            "Set NVIDIA_TF32_OVERRIDE=0, or use --device cpu."
        )


@contextmanager
def full_precision() -> Iterator[None]:
    """Turns TF32 off.

    It is CUDA's default for convolutions and keeps three digits, so a GPU worker would disagree with a CPU fit.
    """
    backends = (torch.backends.cudnn.conv, torch.backends.cuda.matmul)  # type: ignore[attr-defined]
    with _switching:
        before = [backend.fp32_precision for backend in backends]
        for backend in backends:
            backend.fp32_precision = "ieee"
        try:
            yield
        finally:
            for backend, precision in zip(backends, before, strict=True):
                backend.fp32_precision = precision


def is_out_of_memory(error: RuntimeError) -> bool:
    """Recognises an out-of-memory error. CUDA's libraries and MPS have no exception class for it, only a message."""
    return isinstance(error, torch.OutOfMemoryError) or any(w in str(error) for w in ("out of memory", "ALLOC_FAILED"))

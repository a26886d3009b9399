"""Chooses the fastest engine that gets a bundle's probe images right. It imports torch only where that is needed."""

import ctypes
import sys
from collections.abc import Iterable, Iterator
from functools import partial
from importlib.util import find_spec
from pathlib import Path

from lpath_stream.common.loggers import get_logger
from lpath_stream.common.stored import from_stored, part_of
from lpath_stream.errors import FULL_INSTALL, LPathError, UsageError
from lpath_stream.features.engines import GRAPHS, Engine
from lpath_stream.features.vector_model import VectorModel
from lpath_stream.model.bundle import Bundle

log = get_logger(__name__)


def engines_for(bundle: Bundle, device: str) -> Iterator[Engine]:
    """Yields the engines that could run the bundle, fastest first. Asking for the next means that the last failed."""
    if bundle.takes_vectors:
        yield from_stored(VectorModel, bundle.weights)  # on the CPU, which a GPU could not beat
        return
    if part_of(bundle.weights, GRAPHS) and _is_cpu(device):
        from lpath_stream.features.engines.onnx_engine import OnnxEngine

        try:
            engine = OnnxEngine(*bundle.networks, partial(_in_torch, bundle, "cpu"))
            cause = "it gets a probe image wrong"
            engine.rows(bundle.probes.pixels)
        except Exception as error:  # its errors have no common class
            cause = str(error)[:300]
        else:
            yield engine
        log.warning("The bundle's ONNX graph is refused; trying PyTorch", cause=cause)
    yield _in_torch(bundle, device)
    log.warning("The tuned engine gets a probe image wrong; trying plain PyTorch")
    yield _in_torch(bundle, device, tuned=False)


def first_that_agrees(bundle: Bundle, engines: Iterable[Engine]) -> Engine:
    """Returns the first engine that gets the bundle's probe images right, since speed must not change verdicts.

    An engine that runs different code for different batch sizes, as with CUDA graphs, lists them as its `batch_sizes`.
    """
    for engine in engines:
        batches = map(bundle.probes.repeated, (len(bundle.probes.pixels), *getattr(engine, "batch_sizes", ())))
        columns = (probes.worst_column(engine.rows(probes.pixels)) for probes in batches)
        if (column := next((column for column in columns if column is not None), None)) is None:
            return engine
        statistic = bundle.scorer.statistics[column] if column < len(bundle.scorer.statistics) else "embedding"
    raise LPathError(
        f"On {engine.device} the network doesn't give the {statistic} that the bundle expects of its probe images, "
        "so its verdicts can't be trusted. Try another --device, or install the locked versions of torch and NumPy."
    )


def _in_torch(bundle: Bundle, device: str, tuned: bool = True) -> Engine:
    if not find_spec("torch"):
        raise UsageError(
            "This needs torch, which the light install leaves out. That runs a bundle only on a CPU, and only if it "
            f"has an ONNX graph. An older bundle gets one if you fit it again. Use {FULL_INSTALL}."
        )
    from lpath_stream.features.engines.torch_engine import TorchEngine

    return TorchEngine(*bundle.networks, device, tuned)


def _is_cpu(device: str) -> bool:
    if device != "auto":
        return device == "cpu"
    if not find_spec("torch") or not ("torch" in sys.modules or _may_have_gpu()):
        return True
    from lpath_stream.features.devices import choose_device

    return choose_device().type == "cpu"


def _may_have_gpu() -> bool:
    """Looks for a GPU driver without importing torch, which takes seconds and hundreds of megabytes."""
    if sys.platform != "linux" or Path("/dev/kfd").exists():  # AMD's
        return True
    try:
        ctypes.CDLL("libcuda.so.1")
    except OSError:
        return False
    return True

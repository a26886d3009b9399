"""What guards a GPU's verdicts, with its faults played on the CPU."""

import threading

import pytest
import torch
from torch.overrides import TorchFunctionMode

from lpath_stream import LPathError, Monitor, UsageError
from lpath_stream.common.machine import nvidia_driver
from lpath_stream.features import devices
from lpath_stream.features.engines.cuda_graphs import GRAPH_BATCH_SIZES
from lpath_stream.features.engines.torch_engine import TorchEngine


class Tf32(TorchFunctionMode):
    """Keeps ten bits of the factors of one function."""

    def __init__(self, function):
        self.function = function

    def __torch_function__(self, function, types, arguments=(), keywords=None):
        if function is self.function:
            arguments = [((factor.view(torch.int32) + 0x1000) & ~0x1FFF).view(torch.float32) for factor in arguments]
        return function(*arguments, **keywords or {})


@pytest.mark.parametrize("function", [torch.conv2d, torch.mm])
def test_tf32_that_stays_on_is_refused(function):
    devices.check_precision(torch.device("cpu"))
    with Tf32(function), pytest.raises(LPathError, match="multiplies in TF32"):
        devices.check_precision(torch.device("cpu"))


@pytest.mark.parametrize(
    "size", GRAPH_BATCH_SIZES[:-1]
)  # the pretrained network would need too much memory for the last
def test_the_probes_find_a_fault_in_the_last_row_of_any_one_graph(monitor, monkeypatch, size):
    bundle, probes = monitor.bundle, monitor.bundle.probes
    engine = TorchEngine(bundle.preprocessing, bundle.features, bundle.weights, "cpu", tuned=False)

    def graphed(self, pixels):
        rows = probes.repeated(len(pixels)).rows
        rows[size - 1 :, 0] += len(pixels) == size
        return rows

    monkeypatch.setattr(TorchEngine, "rows", graphed)
    assert Monitor(monitor, engine=engine).engine is engine  # without graphs, no such batch is tried
    monkeypatch.setattr(TorchEngine, "uses_cuda_graphs", True)
    with pytest.raises(LPathError, match="expects of its probe images"):
        Monitor(monitor, engine=engine)


def test_a_driver_that_is_too_old_is_named(tmp_path, monkeypatch, caplog):
    assert nvidia_driver(tmp_path) is None
    (file := tmp_path / "proc/driver/nvidia/version").parent.mkdir(parents=True)
    file.write_text("NVRM version: NVIDIA UNIX x86_64 Kernel Module  570.86.15  Thu Jan 23\nGCC version:  12.2.0\n")
    monkeypatch.setattr(devices, "nvidia_driver", lambda: nvidia_driver(tmp_path))
    monkeypatch.setattr(torch.version, "cuda", "13.2")
    for backend in (torch.cuda, torch.backends.mps):
        monkeypatch.setattr(backend, "is_available", lambda: False)
    assert devices.choose_device().type == "cpu"
    assert "driver 580 or newer, and 570 is installed" in caplog.text
    with pytest.raises(UsageError, match="driver 580 or newer"):
        devices.choose_device("cuda")


def test_a_card_that_torch_has_no_kernels_for_is_named(monkeypatch, caplog):
    def fail(device):
        raise torch.AcceleratorError("CUDA error: no kernel image is available for execution on the device\nmore")

    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    monkeypatch.setattr(devices, "check_precision", fail)
    assert devices.choose_device().type == "cpu"
    assert "no kernel image" in caplog.text
    with pytest.raises(UsageError, match="torch for an older CUDA"):
        devices.choose_device("cuda")


def test_one_thread_does_not_turn_tf32_on_under_another():
    switch, has_entered, seen = torch.backends.cudnn.conv, threading.Event(), []

    def batch():
        with devices.full_precision():
            has_entered.set()
            has_left.wait(5)
            seen.append(switch.fp32_precision)

    has_left, before = threading.Event(), switch.fp32_precision
    with devices.full_precision():
        (thread := threading.Thread(target=batch)).start()
        has_entered.wait(0.1)
    has_left.set()
    thread.join()
    assert (seen, switch.fp32_precision) == (["ieee"], before)

"""Reads and limits the number of CPU threads that an engine uses, without importing torch or ONNX Runtime."""

import os
import sys

from lpath_stream.common.machine import usable_cores

VARIABLE = "OMP_NUM_THREADS"  # torch reads it when it is imported


def limit_threads(count: int) -> None:
    os.environ[VARIABLE] = str(count)
    if torch := sys.modules.get("torch"):
        torch.set_num_threads(count)


def thread_count() -> int:
    if torch := sys.modules.get("torch"):
        return int(torch.get_num_threads())
    asked = os.environ.get(VARIABLE, "")
    return int(asked) if asked.isdecimal() and int(asked) else usable_cores()

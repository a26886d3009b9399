"""How many CPU threads the network takes, whichever library runs it. Asking imports none of them."""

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

"""How much of this machine the process may use, and how it holds and passes its memory."""

import ctypes
import math
import os
import platform
import re
import sys
import time
from contextlib import suppress
from pathlib import Path

M_TRIM_THRESHOLD, M_MMAP_THRESHOLD, M_ARENA_MAX = -1, -3, -8
PIPE_BYTES = 2**20


def usable_cores(root: Path = Path("/")) -> int:
    """A container sees all of its host's cores, and threads past its quota only get it throttled."""
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    groups, cgroup = root / "sys/fs/cgroup", Path()
    with suppress(OSError):
        cgroup = Path((root / "proc/self/cgroup").read_text().rpartition("0::/")[2].strip())
    limits = [[groups / folder / "cpu.max"] for folder in (cgroup, *cgroup.parents)]
    for files in [*limits, [groups / "cpu/cpu.cfs_quota_us", groups / "cpu/cpu.cfs_period_us"]]:
        with suppress(OSError, ValueError):  # no such file, or "max"
            quota, period = (int(word) for file in files for word in file.read_text().split())
            cores = min(cores, math.ceil(quota / period)) if quota > 0 else cores
    return cores


def nvidia_driver(root: Path = Path("/")) -> int | None:
    """Its major version, where one is loaded."""
    with suppress(OSError):
        if found := re.search(r"\s(\d{3,})\.\d+", (root / "proc/driver/nvidia/version").read_text()):
            return int(found[1])
    return None


def now_ms() -> int:
    return time.time_ns() // 1_000_000


def keep_freed_memory() -> None:
    """glibc returns each large array to the kernel, and faulting it in again takes a fifth of a batch's time."""
    if platform.libc_ver()[0] == "glibc":
        library = ctypes.CDLL(None)
        library.mallopt(M_MMAP_THRESHOLD, 32 * 2**20)
        library.mallopt(M_TRIM_THRESHOLD, 128 * 2**20)
        library.mallopt(M_ARENA_MAX, usable_cores() // 2 or 1)  # or each thread would keep its own


def widen_pipe(descriptor: int) -> None:
    """Through Linux's default of 64 KiB, a batch takes hundreds of switches between the two processes."""
    if sys.platform == "linux":
        import fcntl

        with suppress(OSError):  # the user's allowance is used up
            fcntl.fcntl(descriptor, fcntl.F_SETPIPE_SZ, PIPE_BYTES)

"""How much of this machine the process may use, and how it holds and passes its memory."""

import ctypes
import math
import mmap
import os
import platform
import re
import sys
import time
from contextlib import suppress
from pathlib import Path

M_TRIM_THRESHOLD, M_MMAP_THRESHOLD, M_ARENA_MAX = -1, -3, -8
_STEADY_OFFSET_MS = (time.time_ns() - time.monotonic_ns()) // 10**6
PIPE_BYTES, STACK_BYTES = 2**20, 2**19


def usable_cores(root: Path = Path("/")) -> int:
    """Counts the cores within the process's affinity and CPU quota.

    A container sees all of its host's cores, and threads past its quota only get it throttled.
    """
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    groups, cgroup = root / "sys/fs/cgroup", Path()
    with suppress(OSError):
        cgroup = Path((root / "proc/self/cgroup").read_text().rpartition("0::/")[2].strip())
    limits = [[groups / folder / "cpu.max"] for folder in (cgroup, *cgroup.parents)]
    for files in [*limits, [groups / "cpu/cpu.cfs_quota_us", groups / "cpu/cpu.cfs_period_us"]]:
        with suppress(OSError, ValueError):  # no such file, or "max"
            quota, period = (int(word) for file in files for word in file.read_text().split())
            if quota > 0:
                cores = min(cores, math.ceil(quota / period))
    return cores


def usable_memory(root: Path = Path("/")) -> int | None:
    """Returns the lowest memory limit in bytes of the process's cgroups and the machine, or None if not on Linux."""
    try:
        lines = (root / "proc/self/cgroup").read_text().splitlines()
    except OSError:
        return None
    limits = [os.sysconf("SC_PHYS_PAGES") * mmap.PAGESIZE]
    for _, controller, path in (line.split(":", 2) for line in lines):
        if controller not in ("", "memory"):
            continue
        name = "memory.limit_in_bytes" if controller else "memory.max"
        for folder in (Path(path), *Path(path).parents):
            with suppress(OSError, ValueError):  # no such file, or "max"
                limits.append(int((root / "sys/fs/cgroup" / controller / folder.relative_to("/") / name).read_text()))
    return min(limits)


def resident_bytes(process: int | None = None) -> int:
    try:
        return int(Path(f"/proc/{process or 'self'}/statm").read_text().split()[1]) * mmap.PAGESIZE
    except OSError:
        return 0


def limit_memory(count: int) -> None:
    """Makes any allocation past `count` bytes fail before a page of it is touched. It works only on Linux."""
    import resource

    hard = resource.getrlimit(resource.RLIMIT_DATA)[1]
    resource.setrlimit(resource.RLIMIT_DATA, (count if hard == resource.RLIM_INFINITY else min(count, hard), hard))


def use_small_stacks() -> None:
    """Shrinks new threads' stacks from 8 MiB, since each whole stack counts towards `limit_memory`."""
    if platform.libc_ver()[0] == "glibc":
        library, attributes = ctypes.CDLL(None), ctypes.create_string_buffer(128)
        library.pthread_attr_init(attributes)
        library.pthread_attr_setstacksize(attributes, ctypes.c_size_t(STACK_BYTES))
        library.pthread_setattr_default_np(attributes)


def nvidia_driver(root: Path = Path("/")) -> int | None:
    """Returns the major version of the loaded NVIDIA driver, if there is one."""
    with suppress(OSError):
        if found := re.search(r"\s(\d{3,})\.\d+", (root / "proc/driver/nvidia/version").read_text()):
            return int(found[1])
    return None


def now_ms() -> int:
    return time.time_ns() // 1_000_000


def keep_freed_memory() -> None:
    """Makes glibc reuse freed memory.

    By default it returns each large array to the kernel, and faulting that in again takes a fifth of a batch's time.
    """
    if platform.libc_ver()[0] == "glibc":
        library = ctypes.CDLL(None)
        library.mallopt(M_MMAP_THRESHOLD, 32 * 2**20)
        library.mallopt(M_TRIM_THRESHOLD, 128 * 2**20)
        library.mallopt(M_ARENA_MAX, usable_cores() // 2 or 1)  # or each thread would keep its own


def release_freed_memory() -> None:
    """Returns to the kernel what a task has freed that won't come again soon, such as loading a bundle."""
    if platform.libc_ver()[0] == "glibc":
        ctypes.CDLL(None).malloc_trim(0)


def widen_pipe(descriptor: int) -> None:
    """Enlarges a pipe's buffer. With Linux's default of 64 KiB, a batch takes hundreds of context switches."""
    if sys.platform == "linux":
        import fcntl

        with suppress(OSError):  # the user's allowance is used up
            fcntl.fcntl(descriptor, fcntl.F_SETPIPE_SZ, PIPE_BYTES)


def steady_ms() -> int:
    """Returns the time in ms by a clock that began as the wall clock, and doesn't jump when that is set."""
    return _STEADY_OFFSET_MS + time.monotonic_ns() // 10**6

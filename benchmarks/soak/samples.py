"""What the worker and its decoders hold, and whether that stays flat."""

from collections.abc import Sequence
from statistics import median
from typing import NamedTuple

import psutil

WARM_UP = 0.1  # of the samples
PARTS = 9
# From the first part after the warm-up to any later one: as a share, and in a count's own unit.
ALLOWED_SHARE, ALLOWED_COUNT = 0.05, 1


class Sample(NamedTuple):
    worker_mib: float
    decoders_mib: float
    worker_threads: float
    decoders_threads: float
    worker_file_handles: float
    decoders_file_handles: float


def sample_of(worker: psutil.Process) -> Sample:
    groups = ([worker], worker.children())
    measures = (lambda p: p.memory_info().rss / 2**20, psutil.Process.num_threads, psutil.Process.num_fds)
    return Sample(*(sum(map(measure, group)) for measure in measures for group in groups))


def medians(samples: Sequence[Sample]) -> list[Sample]:
    """Of each part after the warm-up, so that one large batch is not taken for growth."""
    kept = samples[int(WARM_UP * len(samples)) :]
    parts = [kept[index * len(kept) // PARTS : (index + 1) * len(kept) // PARTS] for index in range(PARTS)]
    return [Sample(*map(median, zip(*part, strict=True))) for part in parts if part]


def growing(samples: Sequence[Sample]) -> list[str]:
    """The names of those that are not flat."""
    return [
        name
        for name, (first, *later) in zip(Sample._fields, zip(*medians(samples), strict=True), strict=True)
        if max(later) > (first * (1 + ALLOWED_SHARE) if name.endswith("mib") else first + ALLOWED_COUNT)
    ]

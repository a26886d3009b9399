"""Finds the images that a source has sent before. They are no new evidence, and many in a row open `frozen`."""

from collections.abc import Iterator
from itertools import pairwise

import numpy as np
from numpy.typing import NDArray

from lpath_stream.scoring.rows import Floats, sum_columns
from lpath_stream.stream.detectors.drift.memory import Memories

SAME_LEVELS = 2e-7  # below one pixel's least step in a channel's mean, and above float32's rounding
THAWED_AFTER = 3  # new images in a row


def steps_of(
    memories: Memories, values: Floats, owners: NDArray[np.intp], level_columns: list[int]
) -> tuple[Floats, NDArray[np.bool_]]:
    """Returns each image's distance from its source's previous one, and whether it repeats that one."""
    firsts = np.flatnonzero(np.diff(owners, prepend=-1))
    present, before = owners[firsts], np.roll(values, 1, axis=1)
    has_last = memories["has_last_signals"][present]
    before[:, firsts] = np.where(has_last, memories["last_signals"][present].T, np.inf)
    with np.errstate(invalid="ignore"):
        steps = np.abs(values - before)
    is_repeat = steps[level_columns].max(axis=0) < SAME_LEVELS
    is_repeat[firsts] |= memories["is_frozen"][present] & ~has_last
    memories["last_signals"][present] = values[:, np.append(firsts[1:], len(owners)) - 1].T
    memories["has_last_signals"][present] = True
    return steps, is_repeat


def have_come_before(named: Memories, levels: Floats, owners: NDArray[np.intp]) -> NDArray[np.bool_]:
    """Looks each image up among the latest that its source was asked about. `levels` is (statistics, images)."""
    found = np.zeros(len(owners), bool)
    for image, (owner, fingerprint) in enumerate(zip(owners.tolist(), sum_columns(levels.T).tolist(), strict=True)):
        known = named["fingerprints"][owner]
        found[image] = np.abs(known - fingerprint).min() < SAME_LEVELS
        if not found[image]:
            known[:] = np.append(known[1:], fingerprint)
    return found


def freezes(
    memories: Memories, owners: NDArray[np.intp], is_repeat: NDArray[np.bool_], after: int
) -> Iterator[tuple[int, int, bool]]:
    """Yields the source and the image of each change, and whether the source is now frozen."""
    is_active = memories["is_frozen"] | (memories["streak"] > 0)
    is_active[owners[is_repeat]] = True
    for owner, span in spans(owners, is_active):
        memory, turns = memories[owner], span.start + 1 + np.flatnonzero(np.diff(is_repeat[span]))
        for start, end in pairwise([span.start, *turns.tolist(), span.stop]):
            is_frozen = bool(memory["is_frozen"])
            lacking = max(1, (THAWED_AFTER if is_frozen else after - 1) - int(memory["streak"]))
            if is_repeat[start] == is_frozen:
                memory["streak"] = 0
            elif end - start < lacking:
                memory["streak"] += end - start
            else:
                memory["is_frozen"], memory["streak"] = not is_frozen, 0
                yield owner, start + lacking - 1, not is_frozen


def spans(owners: NDArray[np.intp], is_wanted: NDArray[np.bool_]) -> Iterator[tuple[int, slice]]:
    """Yields where the images of each wanted source lie, if it has any."""
    bounds = np.searchsorted(owners, np.arange(len(is_wanted) + 1)).tolist()
    for owner in np.flatnonzero(is_wanted).tolist():
        if bounds[owner] < bounds[owner + 1]:
            yield owner, slice(bounds[owner], bounds[owner + 1])

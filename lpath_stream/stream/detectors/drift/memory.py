"""What the drift tests remember of a source. It is one NumPy record, so that many sources are tested side by side."""

from functools import cache
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from lpath_stream.scoring.baseline import SIDE_SHARES
from lpath_stream.stream.cusum import FULL_WEIGHT
from lpath_stream.stream.detectors.drift.events import P_VALUE_TESTS

Memories: TypeAlias = NDArray[Any]  # of `layout`, a record for each source

OUTLAST_THE_MODEL = ["is_frozen", "streak", "drift_open"]
OWN_BASELINE = ["baseline_hits", "baseline_count", "is_learnt"]


@cache
def layout(signals: int) -> np.dtype[Any]:
    """Returns the type of a memory, which is also its stored format."""
    events = 2 * len(SIDE_SHARES) * signals
    fields: list[tuple[Any, ...]] = [
        ("is_frozen", "?"),
        ("drift_open", "?"),
        ("has_last_signals", "?"),
        ("has_baseline", "?"),  # one source among many is rarely like their mixture, so it learns its own
        ("is_learnt", "?"),
        ("is_inherited", "?"),  # from another model, until the open incident closes
        ("padding", "?", (2,)),
        ("streak", "<i8"),  # of repeated images; or, while frozen, of new ones
        ("seen", "<i8"),
        ("weight", "<i8"),  # how much of an independent observation each image is: see `sample_weight`
        ("chances", "<i8"),
        ("baseline_count", "<i8"),
        ("moves", "<i8", (signals,)),  # how often each signal took a whole step, with older blocks halved
        ("baseline_hits", "<i8", (events,)),  # weighted, as their count is
        ("sums", "<i8", (len(P_VALUE_TESTS) + events,)),
        ("last_signals", "<f8", (signals,)),
    ]
    return np.dtype(fields)


def signals_in(memory: bytes) -> int:
    bytes_a_signal = layout(2).itemsize - layout(1).itemsize
    return 1 + (len(memory) - layout(1).itemsize) // bytes_a_signal


def fresh_memory(signals: int, learns_baseline: bool) -> Memories:
    memory = np.zeros(1, layout(signals))
    memory["has_baseline"], memory["weight"] = learns_baseline, FULL_WEIGHT // 4
    return memory


def for_new_model(earlier: bytes, signals: int, learns_baseline: bool) -> bytes:
    """Starts a memory from that of another model, if any. An open incident must prove its recovery anew."""
    memory = fresh_memory(signals, learns_baseline)
    if earlier:
        old = np.frombuffer(earlier, layout(signals_in(earlier)))
        memory[OUTLAST_THE_MODEL] = old[OUTLAST_THE_MODEL]
        if learns_baseline and old["drift_open"][0] and old["has_baseline"][0] and old.dtype == memory.dtype:
            memory[OWN_BASELINE] = old[OWN_BASELINE]  # or the fault would be learned as the baseline
            memory["is_inherited"] = True
    return memory.tobytes()

"""What the tests remember of a source, as one NumPy record, so that a batch's sources are tested side by side."""

from functools import cache
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from lpath_stream.scoring.baseline import SIDE_SHARES
from lpath_stream.stream.cusum import FULL_WEIGHT
from lpath_stream.stream.events import P_VALUE_TESTS

Memories: TypeAlias = NDArray[Any]  # of `layout`, a record for each source

# These outlast a change of the model.
LASTING = ["dead_letter_sum", "dead_letters_open", "is_frozen", "streak", "drift_open"]


@cache
def layout(signals: int) -> np.dtype[Any]:
    """It is also the stored format."""
    events = 2 * len(SIDE_SHARES) * signals
    fields: list[tuple[Any, ...]] = [
        *((name, "?") for name in ("dead_letters_open", "is_frozen", "drift_open", "has_last_signals")),
        ("has_baseline", "?"),  # one camera among many is rarely like their mixture, so it learns its own
        ("is_learnt", "?"),
        ("is_inherited", "?"),  # from another model, until the open incident closes
        ("spare", "?"),
        ("dead_letter_sum", "<i8"),
        ("streak", "<i8"),  # of repeated images; or, while frozen, of new ones
        ("seen", "<i8"),
        ("weight", "<i8"),
        ("chances", "<i8"),
        ("baseline_count", "<i8"),
        ("moves", "<i8", (signals,)),  # how often each signal took a whole step, with older blocks halved
        ("baseline_hits", "<i8", (events,)),  # weighted, as their count is
        ("sums", "<i8", (len(P_VALUE_TESTS) + events,)),
        ("last_signals", "<f8", (signals,)),
    ]
    return np.dtype(fields)


def fresh_memory(signals: int, learns_baseline: bool) -> Memories:
    memory = np.zeros(1, layout(signals))
    memory["has_baseline"], memory["weight"] = learns_baseline, FULL_WEIGHT // 4
    return memory


def for_new_model(earlier: bytes, signals: int, learns_baseline: bool) -> bytes:
    """Another model's evidence means nothing to this one, so an open incident must prove its recovery anew."""
    memory = fresh_memory(signals, learns_baseline)
    if earlier:
        each = layout(2).itemsize - layout(1).itemsize
        old = np.frombuffer(earlier, layout(1 + (len(earlier) - layout(1).itemsize) // each))
        memory[LASTING] = old[LASTING]
        if learns_baseline and old["drift_open"][0] and old["has_baseline"][0] and old.dtype == memory.dtype:
            baseline = ["baseline_hits", "baseline_count", "is_learnt"]  # or the fault would pass for the baseline
            memory[baseline], memory["is_inherited"] = old[baseline], True
    return memory.tobytes()

"""Says in words why the drift detector opened an incident."""

import numpy as np
from numpy.typing import NDArray

from lpath_stream.common.fault_names import OTHER, STREAM_WORDS, only_names_a_fault
from lpath_stream.common.wording import percent
from lpath_stream.scoring.baseline import MEANS
from lpath_stream.scoring.reasons import MAX_REASONS, Reason, distinct
from lpath_stream.scoring.scorer import Scorer
from lpath_stream.stream.cusum import Evidence
from lpath_stream.stream.detectors.drift.events import P_VALUE_TESTS
from lpath_stream.stream.incidents import STREAM_VIEW, Extent

ALL_FROM, MOST_FROM = 0.9, 0.55


def frozen(images: int, opens: bool) -> tuple[Reason, ...]:
    return (Reason(STREAM_VIEW, "repeats", "high", f"the same image {images} times in a row"),) if opens else ()


def drifted(
    scorer: Scorer, cause: str, extent: Extent, row: NDArray[np.float32], lacking: Evidence | None, threshold: int
) -> tuple[Reason, ...]:
    """Says how many images have the cause. For `other`, it also names the statistics that have moved.

    `lacking` is how far each general test was from the threshold when `row` took one across it.
    """
    summary = Reason(STREAM_VIEW, "share", "high", f"{_how_many(extent)} {STREAM_WORDS[cause]}")
    if cause != OTHER or lacking is None:
        return (summary,)
    tests = len(P_VALUE_TESTS)
    by_signals = lacking[tests:].reshape(scorer.baseline.limits.shape).min(axis=0)  # (sides, signals)
    nearest = np.argsort(by_signals, axis=None, kind="stable")[: (by_signals < threshold / 2).sum()]
    moved = [_moved(scorer, *divmod(event, by_signals.shape[1])) for event in nearest.tolist()]
    # Where the p-values set it off, the images may be odd in no one statistic, and the last is an unusual one.
    (last,) = scorer.diagnose(row[None], lacking[:tests].min(keepdims=True) <= 0)
    # Any change moves the odds of many faults, and the named tests have just declined to blame one.
    telling = [reason for reason in (*moved, *last.reasons) if not only_names_a_fault(reason.statistic)]
    return (summary, *distinct(telling)[:MAX_REASONS])


def _how_many(extent: Extent) -> str:
    assert extent.share is not None
    if extent.share >= MOST_FROM:
        return "all images" if extent.share >= ALL_FROM else "most images"
    if extent.share_range[1] == 1 and extent.share_range[0] >= 0.01:
        return f"at least {extent.share_range[0]:.0%} of images"
    return f"about {extent.share:.0%} of images" if extent.share >= 0.01 else f"about {percent(extent.share)} of images"


def _moved(scorer: Scorer, side: int, signal: int) -> Reason:
    direction = ("low", "high")[side]
    if signal < len(scorer.statistics):
        name = scorer.statistics[signal]
        return Reason(scorer.view_of(name), name, direction, f"{scorer.wording[name][direction]} than normal")
    name = MEANS[signal - len(scorer.statistics)]
    text = f"{('less', 'more')[side]} {name.removeprefix('mean_')} against the other colours than normal"
    return Reason(scorer.view_of(name), name, direction, text)

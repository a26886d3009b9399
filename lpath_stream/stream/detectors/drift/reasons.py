"""Says in words why the drift detector opened an incident."""

import numpy as np
from numpy.typing import NDArray

from lpath_stream.common.fault_names import OTHER, only_names_a_fault
from lpath_stream.scoring.baseline import MEANS
from lpath_stream.scoring.causes import likeliest_faults
from lpath_stream.scoring.reasons import MAX_REASONS, Reason, distinct
from lpath_stream.scoring.scorer import Scorer
from lpath_stream.stream.cusum import Evidence
from lpath_stream.stream.detectors.drift.events import P_VALUE_TESTS
from lpath_stream.stream.incidents import STREAM_VIEW

TELLING_RATE = 0.01
OTHER_IMAGES = Reason(
    STREAM_VIEW, "statistics", "high", "the images differ from the normal ones, in no way that has a name"
)
UNUSUAL_IMAGES = Reason(STREAM_VIEW, "p_value", "low", "more unusual images than normal")


def frozen(images: int) -> Reason:
    return Reason(STREAM_VIEW, "repeats", "high", f"the same image {images} times in a row")


def drifted(scorer: Scorer, row: NDArray[np.float32], lacking: Evidence, threshold: int) -> tuple[Reason, ...]:
    """Names what has moved. `lacking` is how far each test was from the threshold when `row` took one across it."""
    tests = len(P_VALUE_TESTS)
    by_signals = lacking[tests:].reshape(scorer.baseline.limits.shape).min(axis=0)  # (sides, signals)
    nearest = np.argsort(by_signals, axis=None, kind="stable")[: (by_signals < threshold / 2).sum()]
    moved = [_moved(scorer, *divmod(event, by_signals.shape[1])) for event in nearest.tolist()]
    # Where the p-values set it off, the images may be odd in no one statistic, and the last is an unusual one.
    # Otherwise the last may look normal, and its cause would be a guess.
    by_p_values = lacking[:tests].min() <= 0
    (last,) = scorer.diagnose(row[None], by_p_values | scorer.judge(row[None], TELLING_RATE).is_ood)
    if last.cause in (None, OTHER):
        reasons = distinct([*_telling(moved, scorer, row), *(last.reasons if by_p_values else ())])[:MAX_REASONS]
    else:
        reasons = list(last.reasons)
    return (*reasons, UNUSUAL_IMAGES) if by_p_values else tuple(reasons) or (OTHER_IMAGES,)


def _telling(moved: list[Reason], scorer: Scorer, row: NDArray[np.float32]) -> list[Reason]:
    """Any change moves the odds of many faults. Only the last image's likeliest is worth naming, and comes first."""
    faults = likeliest_faults(dict(zip(scorer.statistics, row.tolist(), strict=True)))
    likeliest = [(reason.statistic, reason.direction) for *_, reason in faults[:1]]
    named = [reason for reason in moved if (reason.statistic, reason.direction) in likeliest]
    return named + [reason for reason in moved if not only_names_a_fault(reason.statistic)]


def _moved(scorer: Scorer, side: int, signal: int) -> Reason:
    direction = ("low", "high")[side]
    if signal < len(scorer.statistics):
        name = scorer.statistics[signal]
        return Reason(scorer.view_of(name), name, direction, f"{scorer.wording[name][direction]} than normal")
    name = MEANS[signal - len(scorer.statistics)]
    text = f"{('less', 'more')[side]} {name.removeprefix('mean_')} against the other colours than normal"
    return Reason(scorer.view_of(name), name, direction, text)

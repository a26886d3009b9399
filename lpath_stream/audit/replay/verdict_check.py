"""Scores logged rows again, and compares the results with the logged verdicts."""

from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from lpath_stream.audit.replay.findings import MAX_EXAMPLES, Findings, keep_example
from lpath_stream.log.columns import floats
from lpath_stream.scoring.rows import in_any_order
from lpath_stream.scoring.scorer import MAX_SCORE
from lpath_stream.stream.batch import Batch
from lpath_stream.stream.detectors.protocol import Detector

SCORE_TOLERANCE = 1e-9
ROWS_IN_CACHE = 4096


def check_verdicts(detector: Detector, rows: pa.Table, batch: Batch, found: Findings) -> NDArray[np.bool_]:
    """Checks the columns that depend on a row alone. Returns which rows alert at the rate that was asked for."""
    names = detector.score_columns
    with in_any_order():
        parts = [detector.score(batch[start : start + ROWS_IN_CACHE]) for start in range(0, len(batch), ROWS_IN_CACHE)]
    replayed = {name: np.concatenate([part[name] for part in parts]) for name in names}
    doubtful = _differing([floats(rows, name) for name in names], list(replayed.values()))
    if len(doubtful):  # score these again with exactly the worker's arithmetic
        for name, exact in detector.score(batch.take(doubtful)).items():
            replayed[name][doubtful] = exact
    count_mismatches(rows, replayed, found)

    verdicts = {name: floats(rows, name) for name in detector.history_columns} | replayed
    alerts = verdicts["is_ood"] > 0
    if found.false_alarm_rate is not None:
        if not detector.is_adaptive:  # an adaptive detector can keep any rate
            detector.scorer.check_rate(found.false_alarm_rate)
        alerts = (verdicts["p_value"] <= found.false_alarm_rate) | (verdicts["score"] == MAX_SCORE)
    found.alerts += int(alerts.sum())
    return np.asarray(alerts)


def count_mismatches(rows: pa.Table, replayed: dict[str, NDArray[Any]], found: Findings, stream: str = "") -> None:
    """Compares logged columns with `replayed`. `stream` is the rows' topic/partition, where they lack those columns."""
    wrong = _differing([floats(rows, name) for name in replayed], list(replayed.values()))
    found.mismatches += len(wrong)
    for index in wrong[:MAX_EXAMPLES].tolist():
        ours = {name: column[index].item() for name, column in replayed.items()}
        theirs = {name: json_safe(_like(ours[name], rows[name][index].as_py())) for name in ours}
        place = stream or f"{rows['topic'][index]}/{rows['partition'][index]}"
        example = {"id": f"{place}/{rows['offset'][index]}", "logged": theirs, "replayed": ours}
        keep_example(found.mismatch_examples, example)


def agrees(rows: pa.Table, replayed: dict[str, NDArray[Any]]) -> NDArray[np.bool_]:
    wrong = _differing([floats(rows, name) for name in replayed], list(replayed.values()))
    return np.isin(np.arange(len(rows)), wrong, invert=True)


def json_safe(value: Any) -> Any:
    return str(value) if isinstance(value, float) and not np.isfinite(value) else value


def _like(replayed: Any, logged: Any) -> Any:
    """Turns a flag that was kept as a number back into a flag."""
    return bool(logged) if isinstance(replayed, bool) and logged in (0, 1) else logged


def _differing(logged: list[NDArray[Any]], replayed: list[NDArray[Any]]) -> NDArray[np.intp]:
    close = [
        np.abs(theirs - ours) <= SCORE_TOLERANCE * np.abs(ours) for theirs, ours in zip(logged, replayed, strict=True)
    ]
    return np.flatnonzero(~np.logical_and.reduce(close))

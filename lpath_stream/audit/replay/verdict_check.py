"""Scores logged rows again, and compares."""

from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from lpath_stream.audit.replay.findings import MAX_EXAMPLES, Findings, keep_example
from lpath_stream.log.columns import floats, sources_of
from lpath_stream.scoring.rows import in_any_order
from lpath_stream.scoring.scorer import MAX_SCORE, Scorer

SCORE_TOLERANCE = 1e-9
ROWS_IN_CACHE = 4096


def check_verdicts(
    scorer: Scorer, rows: pa.Table, statistics: NDArray[np.float32], found: Findings
) -> NDArray[np.bool_]:
    """Verdicts are checked at the rate that was in force. Returns which rows alert at the rate that was asked for."""
    rates, sources = floats(rows, "false_alarm_rate"), sources_of(rows) if scorer.by_source else None
    # A camera's own verdicts depend on its earlier rows, and are checked with its incidents.
    names = ("bundle_score",) if scorer.known_cameras else ("score", "p_value", "is_ood")
    logged = [floats(rows, name) for name in names]

    def judge(part: Any) -> tuple[NDArray[Any], ...]:
        verdicts = scorer.judge(statistics[part], rates[part], sources and list(np.array(sources, object)[part]))
        return verdicts[: len(names)]

    with in_any_order():
        parts = [judge(slice(start, start + ROWS_IN_CACHE)) for start in range(0, len(rows), ROWS_IN_CACHE)]
    replayed = [np.concatenate(column) for column in zip(*parts, strict=True)]
    if len(doubtful := _differing(logged, replayed)):  # the worker's own arithmetic has the last word
        for column, exact in zip(replayed, judge(doubtful), strict=True):
            column[doubtful] = exact
    count_mismatches(rows, dict(zip(names, replayed, strict=True)), found)
    if scorer.known_cameras:
        replayed = [floats(rows, "score"), floats(rows, "p_value"), floats(rows, "is_ood") > 0]
    scores, p_values, alerts = replayed
    if found.false_alarm_rate is not None:
        scorer.check_rate(found.false_alarm_rate)
        alerts = (p_values <= found.false_alarm_rate) | (scores == MAX_SCORE)
    found.alerts += int(alerts.sum())
    return np.asarray(alerts)


def count_mismatches(rows: pa.Table, replayed: dict[str, NDArray[Any]], found: Findings, stream: str = "") -> None:
    """`stream` is the rows' topic/partition, where they lack those columns."""
    wrong = _differing([floats(rows, name) for name in replayed], list(replayed.values()))
    found.mismatches += len(wrong)
    for index in wrong[:MAX_EXAMPLES].tolist():
        ours = {name: column[index].item() for name, column in replayed.items()}
        theirs = {name: json_safe(rows[name][index].as_py()) for name in ours}
        place = stream or f"{rows['topic'][index]}/{rows['partition'][index]}"
        example = {"id": f"{place}/{rows['offset'][index]}", "logged": theirs, "replayed": ours}
        keep_example(found.mismatch_examples, example)


def json_safe(value: Any) -> Any:
    return str(value) if isinstance(value, float) and not np.isfinite(value) else value


def _differing(logged: list[NDArray[Any]], replayed: list[NDArray[Any]]) -> NDArray[np.intp]:
    close = [
        np.abs(theirs - ours) <= SCORE_TOLERANCE * np.abs(ours) for theirs, ours in zip(logged, replayed, strict=True)
    ]
    return np.flatnonzero(~np.logical_and.reduce(close))

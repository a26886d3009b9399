"""Scores the logged rows again, and compares. It needs the log and the bundles, and nothing else."""

from collections import Counter
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from lpath_stream.audit.log_sources import Damage, Log
from lpath_stream.errors import LPathError, UsageError
from lpath_stream.model.bundle import Bundle
from lpath_stream.model.bundle_files import MANIFEST, is_bundle
from lpath_stream.scoring.calibration import images_needed
from lpath_stream.scoring.scorer import Scorer

SCORE_TOLERANCE = 1e-9
MAX_EXAMPLES = 10


@dataclass
class ReplayResult:
    rows: int = 0
    mismatches: int = 0
    alerts: int = 0  # at `false_alarm_rate`, or else at each row's own rate
    logged_alerts: int = 0
    false_alarm_rate: float | None = None
    models: Counter[str] = field(default_factory=Counter)
    unknown_models: Counter[str] = field(default_factory=Counter)
    damaged: list[dict[str, str]] = field(default_factory=list)
    mismatch_examples: list[dict[str, Any]] = field(default_factory=list)

    @property
    def verified(self) -> bool:
        return not (self.mismatches or self.unknown_models or self.damaged)


def load_scorers(path: Path) -> dict[str, Scorer]:
    """By model id, from a bundle or from a folder of bundles."""
    inside = [found.parent for found in sorted(path.glob(f"[!.]*/{MANIFEST}")) if is_bundle(found.parent)]
    bundles = map(Bundle.load, inside or [path])
    return {bundle.model_id: bundle.scorer for bundle in bundles}


def replay(scorers: dict[str, Scorer], log: Log, false_alarm_rate: float | None = None) -> ReplayResult:
    """Verdicts are always checked at the rate that was in force. `false_alarm_rate` only recounts alerts."""
    if false_alarm_rate is not None:
        images_needed(false_alarm_rate)
    result = ReplayResult(false_alarm_rate=false_alarm_rate)
    for part in log:
        if isinstance(part, Damage):
            result.damaged.append(part._asdict())
            continue
        model_ids = part["model_id"].cast(pa.string()).fill_null("")
        for model_id in model_ids.unique().to_pylist():
            rows = part.filter(pc.equal(model_ids, model_id))
            result.rows += len(rows)
            result.logged_alerts += pc.sum(rows["is_ood"], min_count=0).as_py()
            if model_id in scorers:
                result.models[model_id] += len(rows)
                _verify(scorers[model_id], rows, result)
            else:
                result.unknown_models[model_id] += len(rows)
    if not result.rows and not result.damaged:
        raise LPathError("The log has no feature rows, so nothing was verified. Check its path or its topic.")
    return result


def _verify(scorer: Scorer, rows: pa.Table, result: ReplayResult) -> None:
    if missing := [name for name in scorer.statistics if name not in rows.column_names]:
        raise UsageError(f"The log lacks the column {missing[0]!r}. Replay the files as they were archived.")
    features = np.stack([_column(rows, name, np.float32) for name in scorer.statistics], axis=1)
    verdicts = scorer.judge(features, _column(rows, "false_alarm_rate"))
    agree = (
        np.isclose(_column(rows, "score"), verdicts.scores, rtol=SCORE_TOLERANCE, atol=0)
        & np.isclose(_column(rows, "p_value"), verdicts.p_values, rtol=SCORE_TOLERANCE, atol=0)
        & (_column(rows, "is_ood") == verdicts.is_ood)
    )
    wrong = np.flatnonzero(~agree)
    result.mismatches += len(wrong)
    for index in wrong[: MAX_EXAMPLES - len(result.mismatch_examples)].tolist():
        replayed = dict(zip(("score", "p_value", "is_ood"), (v[index].item() for v in verdicts), strict=True))
        logged = {name: _json_safe(rows[name][index].as_py()) for name in replayed}
        result.mismatch_examples.append({"id": rows["id"][index].as_py(), "logged": logged, "replayed": replayed})
    if result.false_alarm_rate is None:
        result.alerts += int(verdicts.is_ood.sum())
    else:
        scorer.calibration.check_rate(result.false_alarm_rate)
        result.alerts += int((verdicts.p_values <= result.false_alarm_rate).sum())


def _column(rows: pa.Table, name: str, dtype: type = np.float64) -> NDArray[Any]:
    """A null becomes NaN, which agrees with nothing."""
    return np.asarray(rows[name].cast(pa.from_numpy_dtype(dtype), safe=False).to_numpy())


def _json_safe(value: Any) -> Any:
    return str(value) if isinstance(value, float) and not np.isfinite(value) else value

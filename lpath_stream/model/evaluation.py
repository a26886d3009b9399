"""Measures how well a monitor separates known OOD images from normal ones."""

from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple

import numpy as np
from sklearn.metrics import roc_auc_score, roc_curve
from tqdm import tqdm

from lpath_stream.common.loggers import get_logger
from lpath_stream.errors import UsageError
from lpath_stream.inputs.sources.reading import Source
from lpath_stream.model.monitor import AnyBundle, Unreadable, Verdict, as_monitor

log = get_logger(__name__)


class _Scored(NamedTuple):
    scores: list[float]
    flagged_share: float
    unreadable: int


def evaluate(monitor: AnyBundle, normal: Source, ood: Mapping[str, Source]) -> dict[str, Any]:
    """Scores a normal set and each named OOD set, and returns the detection metrics.

    `false_alarm_rate` is the share of `normal` that was flagged, and `caught` is that of an OOD set.
    """
    monitor = as_monitor(monitor)
    scans = {name: monitor.scan(source) for name, source in ood.items()}  # a wrong path fails before the work
    baseline = _score("normal", monitor.scan(normal))
    return {
        "model_id": monitor.model_id,
        "false_alarm_rate": baseline.flagged_share,
        "false_alarm_rate_set": monitor.false_alarm_rate,
        "normal_images": len(baseline.scores),
        "normal_unreadable": baseline.unreadable,
        "ood": {name: _compare(baseline, _score(name, scan)) for name, scan in scans.items()},
    }


def separation(normal_scores: list[float], ood_scores: list[float]) -> dict[str, float]:
    labels = np.repeat([0, 1], [len(normal_scores), len(ood_scores)])
    scores = normal_scores + ood_scores
    false_rates, true_rates, _ = roc_curve(labels, scores, drop_intermediate=False)
    return {
        "auroc": float(roc_auc_score(labels, scores)),
        "tpr_at_1pct_fpr": float(true_rates[false_rates <= 0.01].max()),
    }


def _compare(normal: _Scored, ood: _Scored) -> dict[str, Any]:
    counts = {"caught": ood.flagged_share, "images": len(ood.scores), "unreadable": ood.unreadable}
    return {**separation(normal.scores, ood.scores), **counts}


def _score(name: str, results: Iterable[Verdict | Unreadable]) -> _Scored:
    scores, flagged, unreadable = [], 0, 0
    for result in tqdm(results, name, unit=" images", leave=False, disable=None, delay=1):
        if isinstance(result, Unreadable):
            unreadable += 1
            log.warning(f"Skipped {result.id!r}: {result.message}", error=result.error)
        else:
            scores.append(result.score)
            flagged += result.is_ood
    if not scores:
        raise UsageError(f"The set {name!r} has no image that can be read. Check its path and its files.")
    return _Scored(scores, flagged / len(scores), unreadable)

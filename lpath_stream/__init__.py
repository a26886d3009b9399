"""A streaming out-of-distribution monitor for image pipelines.

The names here are the Python API, and stay from release to release. The modules below are free to change.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from lpath_stream import errors
from lpath_stream.errors import BundleError, ImageError, LPathError, NewerReleaseError, UsageError

if TYPE_CHECKING:
    from lpath_stream.audit.accuracy import Accuracy
    from lpath_stream.audit.erasure.service import Erasure, erase
    from lpath_stream.audit.explanation import Explanation, explain
    from lpath_stream.audit.replay.findings import Findings
    from lpath_stream.audit.service import read_labels, read_log, recalibrate, replay, report
    from lpath_stream.inputs.regions import Region
    from lpath_stream.log.labels import Label
    from lpath_stream.log.notices import Alert, Incident
    from lpath_stream.model.bundle import Bundle
    from lpath_stream.model.evaluation import evaluate
    from lpath_stream.model.monitor import Monitor, Unreadable, Verdict
    from lpath_stream.operations.accept import accept
    from lpath_stream.operations.alerts import read_alerts
    from lpath_stream.operations.archive import archive
    from lpath_stream.operations.backtest import Backtest, BacktestIncident, backtest
    from lpath_stream.operations.doctor.diagnosis import Check, Diagnosis
    from lpath_stream.operations.doctor.doctor import doctor
    from lpath_stream.operations.fit import fit
    from lpath_stream.operations.send import Sent, send
    from lpath_stream.review.export import Exported, export
    from lpath_stream.review.refit import refit
    from lpath_stream.review.service import Review
    from lpath_stream.review.true_classes import Imported, accuracy, label
    from lpath_stream.scoring.reasons import Reason
    from lpath_stream.worker.service import Worker

__version__ = "0.2.0"
__all__ = [
    "Accuracy",
    "Alert",
    "Backtest",
    "BacktestIncident",
    "Bundle",
    "BundleError",
    "Check",
    "Diagnosis",
    "Erasure",
    "Explanation",
    "Exported",
    "Findings",
    "ImageError",
    "Imported",
    "Incident",
    "LPathError",
    "Label",
    "Monitor",
    "NewerReleaseError",
    "Reason",
    "Region",
    "Review",
    "Sent",
    "Unreadable",
    "UsageError",
    "Verdict",
    "Worker",
    "accept",
    "accuracy",
    "archive",
    "backtest",
    "doctor",
    "erase",
    "evaluate",
    "explain",
    "export",
    "fit",
    "label",
    "read_alerts",
    "read_labels",
    "read_log",
    "recalibrate",
    "refit",
    "replay",
    "report",
    "send",
]

# Loaded on first use, so that a program pays only for what it calls.
_HOMES = {
    "audit.explanation": "Explanation explain",
    "audit.replay.findings": "Findings",
    "operations.accept": "accept",
    "operations.alerts": "read_alerts",
    "operations.archive": "archive",
    "audit.service": "read_labels read_log recalibrate replay report",
    "operations.backtest": "Backtest BacktestIncident backtest",
    "operations.doctor.diagnosis": "Check Diagnosis",
    "operations.doctor.doctor": "doctor",
    "operations.fit": "fit",
    "audit.accuracy": "Accuracy",
    "audit.erasure.service": "Erasure erase",
    "review.export": "Exported export",
    "review.true_classes": "Imported accuracy label",
    "review.refit": "refit",
    "operations.send": "Sent send",
    "inputs.regions": "Region",
    "log.labels": "Label",
    "log.notices": "Alert Incident",
    "model.bundle": "Bundle",
    "model.evaluation": "evaluate",
    "model.monitor": "Monitor Unreadable Verdict",
    "review.service": "Review",
    "scoring.reasons": "Reason",
    "worker.service": "Worker",
}


def _load(name: str) -> Any:
    for module, names in _HOMES.items():
        if name in names.split():
            with errors.naming_missing_packages():
                return globals().setdefault(name, getattr(import_module(f"{__name__}.{module}"), name))
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


if not TYPE_CHECKING:  # a type checker that saw this would accept any misspelt name
    __getattr__ = _load


def __dir__() -> list[str]:
    return __all__

"""A streaming out-of-distribution monitor for image pipelines.

The names here are the Python API, and stay from release to release. The modules below are free to change.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from lpath_stream import errors
from lpath_stream.errors import BundleError, ImageError, LPathError, NewerReleaseError, UsageError

if TYPE_CHECKING:
    from lpath_stream.audit.explanation import Explanation, explain
    from lpath_stream.audit.replay.findings import Findings
    from lpath_stream.clients.accepting import accept
    from lpath_stream.clients.alerts import read_alerts
    from lpath_stream.clients.archiving import archive
    from lpath_stream.clients.auditing import read_labels, read_log, recalibrate, replay, report
    from lpath_stream.clients.backtesting import Backtest, BacktestIncident, backtest
    from lpath_stream.clients.checkup.diagnosis import Check, Diagnosis
    from lpath_stream.clients.checkup.doctor import doctor
    from lpath_stream.clients.fitting import fit
    from lpath_stream.clients.refitting import refit
    from lpath_stream.clients.sending import Sent, send
    from lpath_stream.images.regions import Region
    from lpath_stream.log.labels import Label
    from lpath_stream.log.notices import Alert, Incident
    from lpath_stream.model.bundle import Bundle
    from lpath_stream.model.evaluation import evaluate
    from lpath_stream.model.monitor import Monitor, Unreadable, Verdict
    from lpath_stream.review.service import Review
    from lpath_stream.scoring.reasons import Reason
    from lpath_stream.worker.service import Worker

__version__ = "0.2.0"
__all__ = [
    "Alert",
    "Backtest",
    "BacktestIncident",
    "Bundle",
    "BundleError",
    "Check",
    "Diagnosis",
    "Explanation",
    "Findings",
    "ImageError",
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
    "archive",
    "backtest",
    "doctor",
    "evaluate",
    "explain",
    "fit",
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
    "clients.accepting": "accept",
    "clients.alerts": "read_alerts",
    "clients.archiving": "archive",
    "clients.auditing": "read_labels read_log recalibrate replay report",
    "clients.backtesting": "Backtest BacktestIncident backtest",
    "clients.checkup.diagnosis": "Check Diagnosis",
    "clients.checkup.doctor": "doctor",
    "clients.fitting": "fit",
    "clients.refitting": "refit",
    "clients.sending": "Sent send",
    "images.regions": "Region",
    "log.labels": "Label",
    "log.notices": "Alert Incident",
    "model.bundle": "Bundle",
    "model.evaluation": "evaluate",
    "model.monitor": "Monitor Unreadable Verdict",
    "review.service": "Review",
    "scoring.reasons": "Reason",
    "worker.service": "Worker",
}


def __getattr__(name: str) -> Any:
    for module, names in _HOMES.items():
        if name in names.split():
            with errors.naming_missing_packages():
                return globals().setdefault(name, getattr(import_module(f"{__name__}.{module}"), name))
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


def __dir__() -> list[str]:
    return __all__

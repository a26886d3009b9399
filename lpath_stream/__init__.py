"""A streaming out-of-distribution monitor for image pipelines."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from lpath_stream.errors import BundleError, ImageError, LPathError, UsageError

if TYPE_CHECKING:
    from lpath_stream.model.evaluation import evaluate
    from lpath_stream.model.fitting import fit
    from lpath_stream.model.monitor import Monitor, Unreadable, Verdict

__version__ = "0.1.0"
__all__ = [
    "BundleError",
    "ImageError",
    "LPathError",
    "Monitor",
    "Unreadable",
    "UsageError",
    "Verdict",
    "evaluate",
    "fit",
]

# Loaded on first use, so that the commands that need no network start without torch.
_HOMES = {
    "Monitor": "monitor",
    "Unreadable": "monitor",
    "Verdict": "monitor",
    "evaluate": "evaluation",
    "fit": "fitting",
}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"lpath_stream.model.{_HOMES[name]}"), name)

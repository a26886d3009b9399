"""The settings that decide when incidents open. This imports no NumPy, since --help needs it."""

from dataclasses import dataclass
from types import SimpleNamespace
from typing import Self

# Raise it when the same records would give other incidents, and tell `audit/replay/earlier_rules.py` which.
RULES_VERSION = 2
SETTLING_FRAMES = 12  # in which a source learns after `accept`


@dataclass(frozen=True)
class IncidentRules:
    images_between_false_incidents: float = 1e10  # four months at 1,000 images a second
    frozen_after: int = 20  # images; 0 for never
    silent_after: float = 60.0  # seconds; 0 for never
    max_sources: int = 256  # in a stream
    expects_names: bool = False  # the worker was told where to find each record's source
    # The stream merges partitions, any of which may lag. So only a control event can tell that a source is silent.
    is_merged: bool = False

    @classmethod
    def of(cls, settings: SimpleNamespace) -> Self:
        given = {name: value for name, value in vars(settings).items() if name in cls.__annotations__}
        return cls(**given, expects_names=getattr(settings, "source_from", None) not in (None, "partition"))

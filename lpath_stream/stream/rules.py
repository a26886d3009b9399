"""The settings of the incident tests. Apart, so that the command line can show them without importing NumPy."""

from dataclasses import dataclass
from types import SimpleNamespace
from typing import Self

from lpath_stream.stream.detectors.camera.findings import FROZEN_AFTER


@dataclass(frozen=True)
class IncidentRules:
    images_between_false_incidents: float = 1e10  # four months at 1,000 images a second
    frozen_after: int = FROZEN_AFTER  # images; 0 for never
    silent_after: float = 60.0  # seconds; 0 for never
    max_sources: int = 256  # in a partition

    @classmethod
    def of(cls, settings: SimpleNamespace) -> Self:
        return cls(**{name: value for name, value in vars(settings).items() if name in cls.__annotations__})

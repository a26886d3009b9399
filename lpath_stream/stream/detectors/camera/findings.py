"""Defines the results of judging one frame."""

from dataclasses import dataclass

KINDS = ("moved", "obstructed", "blurred", "colour", "exposure", "frozen", "drift")
HEALTHY = 0.7  # between this level and 1 a frame counts for neither side


@dataclass(frozen=True)
class Finding:
    statistic: str
    value: float
    words: str


@dataclass(frozen=True)
class Reading:
    """Holds the result of one check. A level of 1 or more makes the frame suspect."""

    level: float
    finding: Finding
    weight: float = 1  # the frames that it counts for towards an incident, where little else looks like the fault


@dataclass(frozen=True)
class Change:
    """Records that an incident opens or closes."""

    kind: str
    opens: bool
    reasons: tuple[Finding, ...]
    frames: int  # since the fault or the repair began, this frame included


@dataclass(frozen=True)
class Observation:
    score: float
    p_value: float
    is_ood: bool
    reasons: tuple[Finding, ...]  # strongest first; none unless `is_ood`
    is_learning: bool
    changes: tuple[Change, ...]

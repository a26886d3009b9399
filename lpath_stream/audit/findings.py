"""What replay found."""

from collections import Counter
from dataclasses import dataclass, field
from typing import Any

MAX_EXAMPLES = 10


@dataclass
class Findings:
    rows: int = 0
    dead_letters: int = 0
    mismatches: int = 0
    alerts: int = 0  # at `false_alarm_rate`, or else at each row's own rate
    logged_alerts: int = 0
    false_alarm_rate: float | None = None
    missing: int = 0  # offsets
    doubled: int = 0
    incidents: int = 0  # messages: an opening and its closing are two
    incident_mismatches: int = 0
    unchecked_incidents: int = 0
    is_extract: bool = False
    models: Counter[str] = field(default_factory=Counter)
    unknown_models: Counter[str] = field(default_factory=Counter)
    damaged: list[dict[str, str]] = field(default_factory=list)
    mismatch_examples: list[dict[str, Any]] = field(default_factory=list)
    missing_examples: list[dict[str, Any]] = field(default_factory=list)
    doubled_examples: list[str] = field(default_factory=list)
    incident_examples: list[dict[str, Any]] = field(default_factory=list)
    late_starts: list[str] = field(default_factory=list)  # a partition's first row, where records came before it

    @property
    def verified(self) -> bool:
        faults = (self.mismatches, self.missing, self.doubled, self.incident_mismatches)
        return not (any(faults) or self.unknown_models or self.damaged)


def keep_example(examples: list[Any], example: Any) -> None:
    if len(examples) < MAX_EXAMPLES:
        examples.append(example)

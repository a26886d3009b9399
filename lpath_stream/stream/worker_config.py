"""The worker's settings. It imports no client, so the command line can show its defaults."""

from dataclasses import dataclass
from typing import Literal

from lpath_stream.stream.topic_names import Topics


@dataclass(frozen=True)
class BatchLimits:
    """A batch closes at whichever of these it reaches first."""

    images: int = 256
    bytes: int = 32 * 2**20
    wait_ms: int = 20


@dataclass(frozen=True)
class Labels:
    """What the outputs copy from an input record, besides its key."""

    headers: tuple[str, ...] = ()
    source: str | None = None  # "key" or "header:NAME"


@dataclass(frozen=True)
class WorkerConfig:
    topics: Topics
    group: str
    delivery: Literal["exactly-once", "at-least-once"] = "exactly-once"
    batch: BatchLimits = BatchLimits()
    labels: Labels = Labels()
    exit_when_idle: float | None = None
    take_over: bool = False

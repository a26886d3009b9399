"""The worker's settings."""

from dataclasses import dataclass, field
from typing import Literal

from lpath_stream.images.message_format import MessageFormat
from lpath_stream.stream.batch_limits import BatchLimits
from lpath_stream.stream.topic_names import Topics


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
    batch: BatchLimits = field(default_factory=BatchLimits)
    labels: Labels = Labels()
    messages: MessageFormat = field(default_factory=MessageFormat)
    session_timeout: int = 10
    exit_when_idle: float | None = None
    take_over: bool = False

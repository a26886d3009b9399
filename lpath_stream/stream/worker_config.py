"""The worker's settings."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal

from lpath_stream.images.message_format import MessageFormat
from lpath_stream.scoring.incidents.rules import IncidentRules
from lpath_stream.stream.batch_limits import BatchLimits
from lpath_stream.stream.topic_names import Topics


@dataclass(frozen=True)
class Labels:
    """What the outputs copy from an input record, besides its key."""

    headers: tuple[str, ...] = ()
    source: str | None = None  # "key" or "header:NAME"


@dataclass(frozen=True)
class BundlePlace:
    """Where to look for a new bundle, and how to run it."""

    path: Path
    false_alarm_rate: float | None = None


@dataclass(frozen=True)
class Oversight:
    metrics_port: int | None = None
    metrics_host: str = "127.0.0.1"
    stuck_after: float = 180  # longer than the decoder can take to convict one image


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
    incidents: IncidentRules = field(default_factory=IncidentRules)
    thumbnails: bool = False
    decoders: int = 1
    reload_from: BundlePlace | None = None
    oversight: Oversight = Oversight()

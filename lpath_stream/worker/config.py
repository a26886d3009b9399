"""The worker's settings, as its parts take them."""

from dataclasses import dataclass, field
from pathlib import Path
from types import SimpleNamespace
from typing import Literal, Self

from lpath_stream.common.machine import usable_cores
from lpath_stream.inputs.messages.message_format import MessageFormat
from lpath_stream.log.signing import SigningKey, load_signing_key
from lpath_stream.log.topic_names import Topics
from lpath_stream.model.bundle_files import file_stamps
from lpath_stream.stream.rules import IncidentRules
from lpath_stream.worker.settings import DEFAULT_DELIVERY, DEFAULT_SESSION_TIMEOUT, BatchLimits, HealthConfig

MOST_DECODERS = 16  # unless told otherwise; past it, more workers do better than a wider one


@dataclass(frozen=True)
class Labels:
    """What the outputs copy from an input record, besides its key."""

    headers: tuple[str, ...] = ()
    source: str | None = None  # "key", "header:NAME" or "partition"


@dataclass(frozen=True)
class BundlePlace:
    """Where to look for a new bundle, and how to run it."""

    path: Path
    false_alarm_rate: float | None = None
    stamps: list[object] | None = None  # of its files, from before the running bundle was read


@dataclass(frozen=True)
class WorkerConfig:
    topics: Topics
    group: str
    delivery: Literal["exactly-once", "at-least-once"] = DEFAULT_DELIVERY
    batch: BatchLimits = field(default_factory=BatchLimits)
    labels: Labels = Labels()
    messages: MessageFormat = field(default_factory=MessageFormat)
    session_timeout: int = DEFAULT_SESSION_TIMEOUT
    exit_when_idle: float | None = None
    take_over: bool = False
    incidents: IncidentRules = field(default_factory=IncidentRules)
    thumbnails: bool = False
    evidence_bytes_an_hour: float = 0  # 0 for no evidence
    decoders: int = 1
    reload_from: BundlePlace | None = None
    health: HealthConfig = field(default_factory=HealthConfig)
    key: SigningKey | None = None

    @property
    def kept_bytes(self) -> int:
        """Returns how many bytes of fetched images each decoder may keep for drawing. A batch may exceed its limit."""
        return 2 * self.batch.bytes if self.thumbnails or self.evidence_bytes_an_hour else 0

    @classmethod
    def of(cls, settings: SimpleNamespace, bundle: Path | None) -> Self:
        topics = Topics(settings.topic, settings.output_prefix)
        place = BundlePlace(bundle, settings.false_alarm_rate, file_stamps(bundle)) if bundle else None
        return cls(
            topics,
            group=settings.group or topics.default_group,
            delivery=settings.delivery,
            batch=BatchLimits(settings.batch_size, settings.batch_bytes, settings.batch_wait_ms),
            labels=Labels(settings.headers or (), settings.source_from),
            messages=MessageFormat.of(settings),
            session_timeout=settings.session_timeout,
            exit_when_idle=settings.exit_when_idle,
            take_over=settings.take_over,
            incidents=IncidentRules.of(settings),
            thumbnails=settings.thumbnails,
            evidence_bytes_an_hour=1e6 * settings.evidence_budget if settings.evidence else 0,
            decoders=settings.decoders or min(usable_cores(), MOST_DECODERS),
            reload_from=place if settings.reload else None,
            health=HealthConfig(
                settings.metrics_port, settings.metrics_host, settings.stuck_after, settings.source_metrics
            ),
            key=settings.signing_key and load_signing_key(settings.signing_key),
        )

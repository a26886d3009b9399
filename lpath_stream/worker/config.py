"""The worker's settings, as its parts take them."""

from dataclasses import dataclass, field
from datetime import timedelta
from pathlib import Path
from types import SimpleNamespace
from typing import Literal, Self

from lpath_stream.common.field_names import CONFIDENCE
from lpath_stream.common.machine import usable_cores
from lpath_stream.errors import UsageError, did_you_mean
from lpath_stream.inputs.fields import FieldSpec
from lpath_stream.inputs.messages.message_format import MessageFormat
from lpath_stream.log.fields import check_names
from lpath_stream.log.signing import SigningKey, load_signing_key
from lpath_stream.log.topic_names import Topics
from lpath_stream.model.bundle import Bundle
from lpath_stream.model.bundle_files import file_stamps
from lpath_stream.settings import parsers as kind
from lpath_stream.stream.rules import IncidentRules
from lpath_stream.worker.settings import (
    DEFAULT_DELIVERY,
    DEFAULT_SESSION_TIMEOUT,
    BatchLimits,
    HealthConfig,
)

MOST_DECODERS = 16  # unless told otherwise; past it, more workers do better than a wider one


@dataclass(frozen=True)
class Labels:
    """What the outputs copy from an input record, besides its key."""

    headers: tuple[str, ...] = ()
    source: str | None = None  # "key", "header:NAME", "field:NAME" or "partition"
    fields: tuple[FieldSpec, ...] = ()

    def __post_init__(self) -> None:
        names = [spec.name for spec in self.fields]
        check_names(names, ())
        if (name := self.source_field) and name not in names:
            cure = did_you_mean(name, names) or f" Add --field {name}=PATH."
            raise UsageError(f"--source-from names the field {name!r}, and there is none.{cure}")

    @property
    def source_field(self) -> str | None:
        kind, _, name = (self.source or "").partition(":")
        return name if kind == "field" else None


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
    forward: bool = False
    retention: timedelta | None = None  # of the topics of the log that it creates
    evidence_retention: timedelta = timedelta(days=14)

    def check_bundle(self, bundle: Bundle) -> None:
        check_names((spec.name for spec in self.labels.fields), bundle.scorer.statistics)
        if self.messages.vector_field and not bundle.takes_vectors:
            raise UsageError(
                f"--vector-field needs a bundle of the profile vectors, and this is of {bundle.profile}. "
                "Fit one on the vectors, or leave that setting out to score the images."
            )

    def takes_requests(self, is_adaptive: bool) -> bool:
        """Tells whether the worker learns anything from the stream, which `accept` could have it learn anew."""
        return is_adaptive or any(spec.name == CONFIDENCE for spec in self.labels.fields)

    @property
    def kept_bytes(self) -> int:
        """Returns how many bytes of fetched images each decoder may keep for drawing. A batch may exceed its limit."""
        return 2 * self.batch.bytes if self.thumbnails or self.evidence_bytes_an_hour else 0

    @classmethod
    def of(cls, settings: SimpleNamespace, bundle: Path | None) -> Self:
        topics = Topics(settings.topic, settings.output_prefix)
        place = BundlePlace(bundle, settings.false_alarm_rate, file_stamps(bundle)) if bundle else None
        fields = FieldSpec.all_of(settings.field or {})
        return cls(
            topics,
            group=settings.group or topics.default_group,
            delivery=settings.delivery,
            batch=BatchLimits(settings.batch_size or BatchLimits.images, settings.batch_bytes, settings.batch_wait_ms),
            labels=Labels(settings.headers or (), settings.source_from, fields),
            messages=MessageFormat.of(settings, (spec.path for spec in fields if spec.header is None)),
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
            forward=settings.forward,
            retention=settings.retention,
            evidence_retention=kind.duration(settings.evidence_retention),
        )

"""The worker's settings, as keywords and flags. It imports no NumPy, so that --help is instant."""

from dataclasses import dataclass
from typing import Final

from lpath_stream.inputs.messages.settings import MESSAGES
from lpath_stream.kafka.settings import CONNECTION
from lpath_stream.settings import parsers as kind
from lpath_stream.settings.options import DEVICE, OTHER_RATE, PREFIX, TOPIC, Option, in_section, switch
from lpath_stream.settings.parsers import Choice, Number
from lpath_stream.stream.rules import IncidentRules

VECTOR_BATCH_SIZE = 4096  # a vector costs so little that a batch's own cost would dominate
WIDE_FROM, WIDE_WAIT_MS = 32, 100  # with more input partitions than this, a batch waits so long to fill


@dataclass(frozen=True)
class BatchLimits:
    """A batch closes at whichever of these it reaches first."""

    images: int = 512
    bytes: int = 32 * 2**20
    wait_ms: int | None = None

    def wait_ms_for(self, partitions: int) -> int:
        """Returns how long a batch may wait to fill.

        Usually it needn't wait, since what arrives while one batch is scored makes the next. But each partition in a
        batch costs a Parquet file, so a topic with many partitions needs fuller batches.
        """
        if self.wait_ms is not None:
            return self.wait_ms
        return WIDE_WAIT_MS if partitions > WIDE_FROM else 0


@dataclass(frozen=True)
class HealthConfig:
    metrics_port: int | None = None
    metrics_host: str = "127.0.0.1"
    stuck_after: float = 180  # longer than the decoder can take to find the image that crashes it
    source_metrics: int = 0  # by default none, since a source's name may be a customer's


DEFAULT_DELIVERY: Final = "exactly-once"
DEFAULT_SESSION_TIMEOUT = 10
DELIVERIES = Choice(("exactly-once", "at-least-once"))
LARGE = Number(float, 100, 1e30, "a number from 100 to 1e30, such as 1e10")
_COMMON = (
    TOPIC,
    Option("field", kind.named_paths, "NAME=PATH", "copy a value of the message, or header:NAME, into rows and alerts"),
    Option(
        "source_from",
        kind.source_rule,
        "RULE",
        "what names the camera or feed: key, header:NAME, field:NAME or partition",
    ),
    switch("forward", "copy each input record to T.normal or T.flagged, with its verdict in headers"),
    OTHER_RATE,
    switch("thumbnails", "put a thumbnail and a heat map into each alert and its row"),
    switch("evidence", "keep pictures of flagged images, of incidents and of a few normal images, for `review`"),
    Option("metrics_port", Number(int, 0, 65535), "N", "serve /metrics, /healthz and /readyz; 0 picks a port"),
    Option("exit_when_idle", kind.seconds, "SECONDS", "exit after so long in the group with no input"),
    DEVICE,
)
INCIDENT_RULES = in_section(
    "incidents",
    Option(
        "images_between_false_incidents",
        LARGE,
        "N",
        "at least so many, on average",
        IncidentRules.images_between_false_incidents,
    ),
    Option("frozen_after", Number(int, 0), "N", "equal images in a row; 0 for never", IncidentRules.frozen_after),
    Option("silent_after", kind.seconds, "SECONDS", "without a record; 0 for never", IncidentRules.silent_after),
    Option(
        "max_sources",
        Number(int, 0, 100_000),
        "N",
        "that are tracked separately, except with the profile camera",
        IncidentRules.max_sources,
    ),
)
_DELIVERY = in_section(
    "outputs and delivery",
    PREFIX,
    Option("signing_key", kind.path, "FILE", "sign the log with this private key, which `keygen` makes"),
    Option("headers", kind.names, "NAME,...", "input headers to copy into the outputs"),
    Option("group", kind.text, "G", "the consumer group (default: lpath-stream.T)"),
    Option("delivery", DELIVERIES, "MODE", "the guarantee (at-least-once needs no transactions)", DEFAULT_DELIVERY),
    Option(
        "session_timeout",
        Number(int, 1, 240),
        "SECONDS",
        "a dead worker keeps its partitions so long",
        DEFAULT_SESSION_TIMEOUT,
    ),
    Option("evidence_budget", Number(float, 1, 1e6), "MB", "the most evidence that a worker writes an hour", 100),
    Option("evidence_retention", kind.duration, "DURATION", "how long a new topic of evidence keeps pictures", "14d"),
    Option("retention", kind.duration, "DURATION", "how long new topics keep the log (default: for ever)"),
    switch("take_over", "start even if it may double or split the feature log, or forget the sources"),
)
_BATCHES = in_section(
    "speed",
    Option(
        "batch_size",
        Number(int, 1),
        "N",
        f"most records in a batch (default: {BatchLimits.images}; {VECTOR_BATCH_SIZE} vectors)",
    ),
    Option("batch_bytes", Number(int, 1), "N", "most input bytes in a batch", BatchLimits.bytes),
    Option(
        "batch_wait_ms",
        Number(int, 0, 60_000),
        "MS",
        f"longest wait to fill one (default: 0; {WIDE_WAIT_MS} past {WIDE_FROM} partitions)",
    ),
    Option("decoders", Number(int, 1, 256), "N", "processes that decode images (default: one a core, up to 16)"),
)
_OPERATIONS = in_section(
    "operations",
    Option("source_metrics", Number(int, 0, 10_000), "N", "serve metrics for up to so many sources, by name", 0),
    Option("metrics_host", kind.text, "ADDRESS", "where to serve the metrics", HealthConfig.metrics_host),
    Option(
        "stuck_after", kind.positive_number, "SECONDS", "in one step, before /healthz fails", HealthConfig.stuck_after
    ),
    switch("reload", "take a new bundle at BUNDLE into use; --no-reload keeps the first", default=True),
)
WORKER = (*_COMMON, *INCIDENT_RULES, *MESSAGES, *_DELIVERY, *_BATCHES, *_OPERATIONS, *CONNECTION)

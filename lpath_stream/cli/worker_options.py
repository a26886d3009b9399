"""The settings that only `run` has."""

from lpath_stream.cli import options as kind
from lpath_stream.cli.connection_options import MESSAGES
from lpath_stream.cli.options import Option, switch
from lpath_stream.scoring.incidents.rules import IncidentRules
from lpath_stream.stream.batch_limits import BatchLimits

_DELIVERY = (
    Option("group", kind.text, "G", "the consumer group (default: lpath-stream.T)"),
    Option(
        "delivery",
        kind.one_of("exactly-once", "at-least-once"),
        "MODE",
        "exactly-once, or at-least-once for a broker without transactions",
        "exactly-once",
    ),
    Option("session_timeout", kind.whole_number(1, 240), "SECONDS", "a dead worker keeps its partitions so long", 10),
    Option("exit_when_idle", kind.seconds, "SECONDS", "exit after so long in the group with no input"),
    switch("take_over", "start even if it may double or split the feature log"),
)
_BATCHES = (
    Option("batch_size", kind.whole_number(1), "N", "most images in a batch", BatchLimits.images),
    Option("batch_bytes", kind.whole_number(1), "N", "most input bytes in a batch", BatchLimits.bytes),
    Option("batch_wait_ms", kind.whole_number(0, 60_000), "MS", "longest wait to fill one", BatchLimits.wait_ms),
    Option("decoders", kind.whole_number(1, 256), "N", "processes that decode images (default: one a core, up to 16)"),
)
_OUTPUTS = (
    Option("headers", kind.names, "NAME,...", "input headers to copy into the outputs"),
    Option("source_from", kind.source_rule, "RULE", "what names the camera or feed: key or header:NAME"),
    switch("thumbnails", "put a thumbnail and a heat map into each alert and its row"),
)
_INCIDENTS = (
    Option(
        "images_between_false_incidents",
        kind.large_number,
        "N",
        "at least so many, on average",
        IncidentRules.images_between_false_incidents,
    ),
    Option("frozen_after", kind.whole_number(0), "N", "equal images in a row; 0 for never", IncidentRules.frozen_after),
    Option(
        "silent_after", kind.seconds, "SECONDS", "without a source's records; 0 for never", IncidentRules.silent_after
    ),
    Option(
        "max_sources",
        kind.whole_number(0, 10_000),
        "N",
        "with tests of their own, a partition",
        IncidentRules.max_sources,
    ),
)
_OPERATIONS = (
    Option("metrics_port", kind.whole_number(0, 65535), "N", "serve /metrics, /healthz and /readyz; 0 picks a port"),
    Option("metrics_host", kind.text, "ADDRESS", "where to serve them", "127.0.0.1"),
    Option("stuck_after", kind.positive_number, "SECONDS", "in one step, before /healthz fails", 180),
    switch("reload", "take a new bundle at BUNDLE into use; --no-reload keeps the first", default=True),
)
WORKER = (*_DELIVERY, *_BATCHES, *MESSAGES, *_OUTPUTS, *_INCIDENTS, *_OPERATIONS)

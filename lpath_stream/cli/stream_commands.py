"""`broker`, `send`, `run` and `alerts`."""

import sys
import tempfile
from argparse import Namespace
from contextlib import closing
from pathlib import Path

from lpath_stream.cli import printing
from lpath_stream.cli.connection import cluster_of, message_format_of
from lpath_stream.cli.signals import stop_on_signal
from lpath_stream.cli.webhook import forward
from lpath_stream.errors import UsageError
from lpath_stream.machine import usable_cores
from lpath_stream.scoring.incidents.rules import IncidentRules
from lpath_stream.stream.batch_limits import BatchLimits
from lpath_stream.stream.cluster import explain_kafka_errors
from lpath_stream.stream.local_broker import LocalBroker
from lpath_stream.stream.outputs import Subscription, read_alerts
from lpath_stream.stream.topic_names import Topics
from lpath_stream.stream.worker_config import BundlePlace, Labels, Oversight, WorkerConfig
from lpath_stream.wording import count

# Unless told otherwise. Past these, more workers do better than a wider one.
MOST_DECODERS, MOST_THREADS = 16, 4
# A commit passes between threads a dozen times, and by default each pass may wait 5 ms for the interpreter lock.
SWITCH_SECONDS = 0.0005


def broker(settings: Namespace) -> int:
    stop = stop_on_signal()
    with (
        tempfile.TemporaryDirectory(prefix="lpath-broker-") as scratch,
        LocalBroker(settings.data_dir or Path(scratch), settings.port) as local,
    ):
        print(f"ready {local.address}")
        while not stop.wait(0.2):
            if not local.running:
                raise local.failure("stopped by itself")
    return 0


@explain_kafka_errors()
def send(settings: Namespace) -> int:
    from lpath_stream.images.sources import read_source
    from lpath_stream.stream.sending import send_images

    counts = send_images(
        cluster_of(settings),
        Topics(settings.topic).input,
        read_source(settings.source),
        partitions=settings.partitions,
        key=settings.key,
        per_second=settings.images_per_second,
    )
    skipped = f"; {counts['skipped']:,} could not be sent" if counts["skipped"] else ""
    print(f"Sent {count(counts['sent'], 'image')} to {settings.topic}{skipped}")
    return 1 if skipped else 0


@explain_kafka_errors()
def run(settings: Namespace) -> int:
    stop = stop_on_signal()
    topics = Topics(settings.topic, settings.output_prefix)
    config = WorkerConfig(
        topics,
        group=settings.group or topics.default_group,
        delivery=settings.delivery,
        batch=BatchLimits(settings.batch_size, settings.batch_bytes, settings.batch_wait_ms),
        labels=Labels(settings.headers or (), settings.source_from),
        messages=message_format_of(settings),
        session_timeout=settings.session_timeout,
        exit_when_idle=settings.exit_when_idle,
        take_over=settings.take_over,
        incidents=IncidentRules(
            settings.images_between_false_incidents, settings.frozen_after, settings.silent_after, settings.max_sources
        ),
        thumbnails=settings.thumbnails,
        decoders=settings.decoders or min(usable_cores(), MOST_DECODERS),
        reload_from=BundlePlace(settings.bundle, settings.false_alarm_rate) if settings.reload else None,
        oversight=Oversight(settings.metrics_port, settings.metrics_host, settings.stuck_after),
    )
    settings.threads = settings.threads or max(1, min(usable_cores() // 2, MOST_THREADS))  # the decoders need the rest
    from lpath_stream.cli.model_commands import load_monitor

    monitor = load_monitor(settings)
    from lpath_stream.stream.worker import run_worker

    sys.setswitchinterval(SWITCH_SECONDS)
    run_worker(monitor, cluster_of(settings), config, stop)
    return 0


@explain_kafka_errors()
def alerts(settings: Namespace) -> int:
    topics, stop = Topics(settings.topic, settings.output_prefix), stop_on_signal()
    if settings.webhook_url and settings.only == "alerts":
        raise UsageError("The webhook gets incidents, and --only alerts reads none. Leave one of them out.")
    names = [getattr(topics, kind) for kind in ("alerts", "incidents") if settings.only in (kind, None)]
    wanted = Subscription(names, settings.from_beginning, settings.follow, settings.bookmark)
    with closing(read_alerts(cluster_of(settings), wanted, stop)) as messages:
        for message in messages:
            is_incident = "incident_id" in message
            printing.print_result(
                message, printing.incident_line if is_incident else printing.alert_line, settings.json
            )
            if is_incident and settings.webhook_url:
                forward(settings.webhook_url, message, settings.follow, stop)
    return 0

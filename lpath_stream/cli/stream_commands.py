"""`broker`, `send`, `run` and `alerts`."""

import tempfile
from argparse import Namespace
from pathlib import Path

from lpath_stream.cli import printing
from lpath_stream.cli.connection import cluster_of, message_format_of
from lpath_stream.cli.signals import stop_on_signal
from lpath_stream.stream.batch_limits import BatchLimits
from lpath_stream.stream.cluster import explain_kafka_errors
from lpath_stream.stream.local_broker import LocalBroker
from lpath_stream.stream.outputs import read_alerts
from lpath_stream.stream.topic_names import Topics
from lpath_stream.stream.worker_config import Labels, WorkerConfig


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
    print(f"Sent {printing.count(counts['sent'], 'image')} to {settings.topic}{skipped}")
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
    )
    from lpath_stream.cli.model_commands import load_monitor

    monitor = load_monitor(settings)
    from lpath_stream.stream.worker import run_worker

    run_worker(monitor, cluster_of(settings), config, stop)
    return 0


@explain_kafka_errors()
def alerts(settings: Namespace) -> int:
    cluster, topics = cluster_of(settings), Topics(settings.topic, settings.output_prefix)
    for alert in read_alerts(cluster, topics, settings.from_beginning, settings.follow, stop_on_signal()):
        printing.print_result(alert, printing.alert_line, settings.json)
    return 0

"""`demo`: fit, stream, alert, archive, replay and report, with nothing set up."""

import logging
import shlex
import shutil
import signal
import sys
import tempfile
import threading
from argparse import Namespace
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

from lpath_stream.audit.log_sources import log_from_folder
from lpath_stream.audit.replay import load_scorers
from lpath_stream.audit.replay_summary import replay_summary
from lpath_stream.audit.report.page import write_report
from lpath_stream.audit.selection import Selection
from lpath_stream.cli.demo_stream import stream_images
from lpath_stream.errors import UsageError
from lpath_stream.features.devices import limit_threads
from lpath_stream.images.demo_images import FAULTY, NORMAL, write_demo_images
from lpath_stream.images.faults import FAULTS
from lpath_stream.model.fitting import fit
from lpath_stream.stream.archiving import archive_topics
from lpath_stream.stream.cluster import Cluster, explain_kafka_errors
from lpath_stream.stream.embedded_cluster import embedded_cluster
from lpath_stream.stream.kafka_jars import KafkaUnavailableError
from lpath_stream.stream.local_broker import LocalBroker
from lpath_stream.stream.topic_admin import TopicAdmin
from lpath_stream.stream.topic_names import Topics
from lpath_stream.stream.worker_config import WorkerConfig
from lpath_stream.wording import count, percent

TOPICS = Topics("camera")
CONFIG = WorkerConfig(TOPICS, TOPICS.default_group, thumbnails=True)
EPOCHS = 6


@explain_kafka_errors()
def demo(settings: Namespace) -> int:
    if settings.fault not in FAULTS:
        raise UsageError(f"There is no fault {settings.fault!r}. Choose from {', '.join(FAULTS)}.")
    folder = _new_folder(settings.out)
    limit_threads(1)  # the broker needs a core too, and threads that must share one slow each other badly
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # unwinds as Ctrl-C does
    if settings.log_level == "info":  # the demo tells its own story, but a download needs saying
        logging.getLogger("lpath_stream").setLevel(logging.WARNING)
        logging.getLogger("lpath_stream.stream.activity").setLevel(logging.ERROR)
        logging.getLogger("lpath_stream.stream.kafka_jars").setLevel(logging.INFO)

    print("1. Fitting a small monitor on the handwritten digits that scikit-learn ships.")
    write_demo_images(folder, settings.fault)
    monitor = fit(folder / "train", epochs=EPOCHS)
    monitor.save(folder / "bundle")

    print("2. Starting a broker.")
    with _start_cluster(settings.embedded) as (cluster, config):
        print(f"3. Streaming images through the topic {TOPICS.input!r}.")
        alerts = stream_images(monitor, cluster, config, folder)
        print("4. Archiving the feature log, and replaying it without the images.")
        added = archive_topics(cluster, TOPICS, folder / "log", False, 60, threading.Event())
    result = write_report(
        load_scorers(folder / "bundle"), log_from_folder(folder / "log"), Selection(), folder / "report.html"
    )
    print(*(f"   {line}" for line in replay_summary(result)), sep="\n")
    print(f"5. The report is ready: {(folder / 'report.html').as_uri()}")

    print(
        f"\nCaught {alerts['faulty']} of {FAULTY} images with the fault {settings.fault!r}. "
        f"Flagged {alerts['normal']} of {NORMAL} normal images, at a false-alarm rate of "
        f"{percent(monitor.false_alarm_rate)}. {count(added['dead_letters'], 'dead letter')}."
    )
    print(_next_steps(folder))
    return 0 if result.verified and result.rows >= NORMAL + FAULTY else 1


def _new_folder(chosen: Path | None) -> Path:
    if chosen is None:
        return Path(tempfile.mkdtemp(prefix="lpath-demo-"))
    if chosen.exists() and (not chosen.is_dir() or any(chosen.iterdir())):
        raise UsageError(f"{str(chosen)!r} is not empty. Give the demo a new folder with --out.")
    return chosen.absolute()


@contextmanager
def _start_cluster(embedded: bool) -> Iterator[tuple[Cluster, WorkerConfig]]:
    with tempfile.TemporaryDirectory(prefix="lpath-broker-") as scratch:
        try:
            broker = None if embedded else LocalBroker(Path(scratch))
        except KafkaUnavailableError as error:
            broker = None
            print(f"   {error}")
        if broker is None:
            with embedded_cluster([TOPICS.input, *TOPICS.outputs]) as cluster:
                print("   Using librdkafka's embedded cluster. It has no transactions: delivery is at least once.")
                yield cluster, replace(CONFIG, delivery="at-least-once")
        else:
            with broker:
                print(f"   Apache Kafka is ready at {broker.address}. Delivery is exactly once.")
                cluster = Cluster(broker.address)
                with TopicAdmin(cluster) as admin:
                    for topic in (TOPICS.input, *TOPICS.outputs):
                        admin.ensure(topic, partitions=1)
                yield cluster, CONFIG


def _next_steps(folder: Path) -> str:
    program = "lpath-stream" if shutil.which("lpath-stream") else f"{shlex.quote(sys.executable)} -m lpath_stream"
    return f"""
The images, the bundle and the log are kept. Try next:
  cd {shlex.quote(str(folder))}
  {program} inspect bundle
  {program} evaluate bundle --normal normal --ood faulty=faulty
  {program} explain bundle faulty --out why.png
  {program} replay bundle log --false-alarm-rate 0.05
  {program} demo --fault dark
  {program} fit YOUR_IMAGES --out your-bundle"""

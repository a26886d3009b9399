"""Runs the `demo` command: fit, stream, alert, archive, replay and report, with no setup."""

import shlex
import shutil
import sys
import tempfile
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

from lpath_stream.audit.service import report
from lpath_stream.common.wording import count
from lpath_stream.demo.picture import draw_incidents
from lpath_stream.demo.script import DEMO_FAULTS, KNOCKED, NEW, SMEARED, streamed, write_frames
from lpath_stream.demo.streaming import stream_frames
from lpath_stream.errors import UsageError
from lpath_stream.features.threads import limit_threads
from lpath_stream.kafka.cluster import Cluster
from lpath_stream.kafka.local.broker import LocalBroker
from lpath_stream.kafka.local.embedded import embedded_cluster
from lpath_stream.kafka.local.jars import KafkaUnavailableError
from lpath_stream.kafka.topic_admin import TopicAdmin
from lpath_stream.log.topic_names import Topics
from lpath_stream.model.fitting.steps import fit
from lpath_stream.operations.archive import Copying, archive_topics
from lpath_stream.worker.config import Labels, WorkerConfig
from lpath_stream.worker.preflight import output_configs

TOPICS = Topics("cameras")
CONFIG = WorkerConfig(TOPICS, TOPICS.default_group, labels=Labels(source="key"), evidence_bytes_an_hour=1e8)
EPOCHS = 4


def run_demo(out: Path | None, fault: str, embedded: bool) -> bool:
    """Runs the demo, and returns whether replay verified the log of every frame."""
    if fault not in DEMO_FAULTS:
        raise UsageError(f"There is no fault {fault!r}. Choose from {', '.join(DEMO_FAULTS)}.")
    folder = _new_folder(out)
    limit_threads(1)  # the broker needs a core too, and threads that must share one slow each other badly

    print(f"1. Fitting on two days of two cameras, {KNOCKED} and {SMEARED}, made from scikit-learn's photographs.")
    write_frames(folder, fault)
    monitor = fit(folder / "train", "camera", epochs=EPOCHS)
    frames = streamed(folder)
    monitor.save(folder / "bundle")

    print("2. Starting a broker.")
    with start_cluster(embedded) as (cluster, config):
        print(f"3. Streaming two more days. A third camera, {NEW}, is new, and learns what it looks like by itself.")
        opened = stream_frames(monitor, cluster, config, frames)
        print("4. Archiving the log, and replaying it without the images.")
        archive_topics(cluster, TOPICS, folder / "log", Copying(), threading.Event())
    result = report(folder / "bundle", folder / "log", out=folder / "report.html")
    print(*(f"   {line}" for line in str(result).splitlines()), sep="\n")

    print(f"\n{count(len(frames), 'frame')} gave {count(len(opened), 'incident')}:")
    for incident, frame in opened:
        print(f"  {incident.source}, {incident.kind}: {incident.reasons[0].text} ({frame.relative_to(folder)})")
    if opened:
        draw_incidents(opened, folder / "incidents.png")
        print(f"Their pictures: {(folder / 'incidents.png').as_uri()}")
    print(f"The report: {(folder / 'report.html').as_uri()}\n{_next_steps(folder)}")
    return result.verified and result.rows >= len(frames)


def _new_folder(chosen: Path | None) -> Path:
    if chosen is None:
        return Path(tempfile.mkdtemp(prefix="lpath-demo-"))
    if chosen.exists() and (not chosen.is_dir() or any(chosen.iterdir())):
        raise UsageError(f"{str(chosen)!r} is not empty. Give the demo a new folder with --out.")
    return chosen.absolute()


@contextmanager
def start_cluster(embedded: bool) -> Iterator[tuple[Cluster, WorkerConfig]]:
    with tempfile.TemporaryDirectory(prefix="lpath-broker-") as scratch:
        try:
            broker = None if embedded else LocalBroker(Path(scratch))
        except KafkaUnavailableError as error:
            broker = None
            print(f"   {error}")
        if broker is None:
            with embedded_cluster([TOPICS.input, *TOPICS.outputs, TOPICS.control, TOPICS.evidence]) as cluster:
                print("   Using librdkafka's embedded cluster. It has no transactions: delivery is at least once.")
                yield cluster, replace(CONFIG, delivery="at-least-once")
        else:
            with broker:
                print(f"   Apache Kafka is ready at {broker.address}. Delivery is exactly once.")
                cluster = Cluster(broker.address)
                with TopicAdmin(cluster) as admin:
                    admin.ensure(TOPICS.input, partitions=1)
                    for topic, configs in output_configs(admin, CONFIG).items():
                        admin.ensure(topic, 1, configs)
                yield cluster, CONFIG


def _next_steps(folder: Path) -> str:
    program = "lpath-stream" if shutil.which("lpath-stream") else f"{shlex.quote(sys.executable)} -m lpath_stream"
    return f"""
The images, the bundle and the log are kept. Try next:
  cd {shlex.quote(str(folder))}
  {program} review bundle log
  {program} inspect bundle
  {program} backtest bundle stream/{KNOCKED}
  {program} replay bundle log
  {program} demo --fault swapped-channels
  {program} fit YOUR_FRAMES --profile camera --out your-bundle"""

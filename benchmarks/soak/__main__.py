"""One worker's memory, threads and file handles over many images. Exits 1 if they grow, or an output is wrong.

python -m benchmarks.soak [--images 10000000] [--minutes 45]

SIGTERM or Ctrl-C ends the input early, and the checks still run.
"""

import argparse
import shutil
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from contextlib import closing
from pathlib import Path

import psutil

import lpath_stream as api
from benchmarks.figures import print_table
from benchmarks.soak.samples import PARTS, Sample, growing, medians, sample_of
from benchmarks.soak.traffic import PARTITIONS, Traffic, normal_images
from lpath_stream.cli.logging_setup import set_up_logging
from lpath_stream.cli.signals import stop_on_signal
from lpath_stream.features.threads import limit_threads
from lpath_stream.kafka.cluster import Cluster
from lpath_stream.kafka.local import exit_with_parent
from lpath_stream.kafka.local.broker import LocalBroker
from lpath_stream.kafka.topic_admin import TopicAdmin
from lpath_stream.log.topic_names import Topics

TOPICS = Topics("images")
RETENTION = {"log.retention.bytes": 2**27, "log.segment.bytes": 2**25, "log.retention.check.interval.ms": 10_000}
BACKLOG = 20_000
SAMPLES = 1000
PATIENCE_SECONDS, TELL_SECONDS = 180, 30


def soak(traffic: Traffic, worker: psutil.Process, images: int, is_over: Callable[[], bool]) -> list[Sample]:
    """Samples are taken evenly over the records, and not over the time."""
    samples: list[Sample] = []
    began = moved_at = told_at = time.monotonic()
    while traffic.done < (traffic.sent if is_over() else images):
        traffic.send(0 if is_over() else traffic.done + BACKLOG - traffic.sent)
        if traffic.read(0.25):
            moved_at = time.monotonic()
        elif time.monotonic() - moved_at > PATIENCE_SECONDS:
            print("The worker has stalled.")
            break
        if traffic.done * SAMPLES > len(samples) * images:
            samples.append(sample_of(worker))
        if time.monotonic() - told_at > TELL_SECONDS and samples:
            told_at, held = time.monotonic(), " ".join(f"{value:.0f}" for value in samples[-1])
            print(f"{told_at - began:6.0f} s  {traffic.done:,} records; MiB, threads, handles: {held}", file=sys.stderr)
    return samples


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--images", type=int, default=10_000_000)
    parser.add_argument("--minutes", type=float, default=float("inf"), help="end the input after so long")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--profile", default="paper-1m")
    parser.add_argument("--batch-size", type=int, default=2048)
    arguments = parser.parse_args()
    began, stop, folder = time.monotonic(), stop_on_signal(), Path(tempfile.mkdtemp(prefix="lpath-soak-"))
    print(f"The worker's log goes to {folder}", file=sys.stderr)
    set_up_logging("error", as_json=False)
    limit_threads(1)
    images = normal_images(5000, arguments.seed)
    small = api.fit(images, arguments.profile, false_alarm_rate=0.002, width=1, latent=4, epochs=2, independent=True)
    small.save(folder / "bundle")

    def is_over() -> bool:
        return stop.is_set() or time.monotonic() - began > 60 * arguments.minutes

    with LocalBroker(folder / "broker", settings=RETENTION) as broker, (folder / "worker.log").open("w") as log:
        with TopicAdmin(Cluster(broker.address)) as admin:
            admin.ensure(TOPICS.input, PARTITIONS)
            flags = ["--topic", TOPICS.input, "--bootstrap-servers", broker.address, "--source-from", "key"]
            flags += ["--threads", "1", "--decoders", "2", "--batch-size", str(arguments.batch_size)]
            run = [sys.executable, "-m", "lpath_stream", "run", str(folder / "bundle"), *flags, "--metrics-port", "0"]
            line = [sys.executable, "-I", exit_with_parent.__file__, *run]
            owner = subprocess.Popen(line, stdin=subprocess.PIPE, stderr=log, start_new_session=True)
            admin.wait_for(TOPICS.state, stop, PATIENCE_SECONDS)  # the last that the worker creates
        with owner, closing(Traffic(broker.address, TOPICS, arguments.images, arguments.seed)) as traffic:
            (worker,) = psutil.Process(owner.pid).children()
            samples = soak(traffic, worker, arguments.images, is_over)
            seconds = sum(sum(process.cpu_times()[:2]) for process in (worker, *worker.children()))
            owner.communicate()
            while traffic.read(2):  # the last alerts, and anything doubled
                pass
    violations = traffic.violations() | {"the worker's exit status": owner.returncode}
    if not report(traffic, samples, seconds, violations):
        print(f"FAILED. The worker's log is in {folder}.")
        return 1
    shutil.rmtree(folder)
    return 0


def report(traffic: Traffic, samples: list[Sample], cpu_seconds: float, violations: dict[str, int]) -> bool:
    print(f"{traffic.sent:,} records, at {1e6 * cpu_seconds / max(1, traffic.sent):.0f} µs of the worker's CPU each.")
    print(f"Found: {traffic.found}\nViolations: {violations}")
    if len(samples) < 2 * PARTS:
        print("That is too few to tell whether anything grows.")
        return False
    rows = [(f"{tenth}", *(f"{value:.0f}" for value in part)) for tenth, part in enumerate(medians(samples), 2)]
    rows.append(("highest sample", *(f"{max(values):.0f}" for values in zip(*samples, strict=True))))
    print_table("Medians", ["tenth of the run", *(name.replace("_", " ") for name in Sample._fields)], rows)
    print(f"\nNot flat: {', '.join(names)}" if (names := growing(samples)) else "\nAll are flat.")
    return not (names or any(violations.values()))


if __name__ == "__main__":
    sys.exit(main())

"""Makes every alert rule fire by a real fault of a real worker, and runs every query of the dashboard.

    python -m benchmarks.deploy.alerting

It needs `prometheus` on the PATH, and takes about six minutes, since the rules' durations are divided by 15.
"""

import io
import re
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager, suppress
from pathlib import Path

import numpy as np
from PIL import Image

import lpath_stream
from benchmarks.deploy.prometheus import RULES, Prometheus, scraping
from lpath_stream import LPathError
from lpath_stream.common import web
from lpath_stream.kafka.cluster import Cluster
from lpath_stream.kafka.local.broker import HOST, LocalBroker, free_port
from lpath_stream.kafka.topic_admin import TopicAdmin

TOPIC, CALM_SECONDS, MAX_SOURCES = "images", 45, 4
RANDOM = np.random.default_rng(0)


def picture(cells: int = 4) -> bytes:
    """Smooth, or with 32 cells a side, static."""
    values, file = RANDOM.integers(0, 256, (cells, cells, 3), np.uint8), io.BytesIO()
    Image.fromarray(values).resize((32, 32)).save(file, "PNG")
    return file.getvalue()


class Rig:
    def __init__(self, folder: Path, stack: ExitStack) -> None:
        self.folder, self._port, self.fired = folder, free_port(0), set[str]()
        self.broker = stack.enter_context(LocalBroker(folder / "broker"))
        with TopicAdmin(cluster := Cluster(self.broker.address)) as admin:
            admin.ensure(TOPIC, 2)
        self._producer = stack.enter_context(closing(cluster.producer(2**20)))
        self.prometheus: Prometheus

    def send(self, values: list[bytes], partition: int = 0, source: str = "camera") -> None:
        for sent in [self._producer.send(TOPIC, value, source.encode(), partition=partition) for value in values]:
            sent.get(30)

    @contextmanager
    def worker(self) -> Iterator[str]:
        """Yields the address of its metrics. It ends as in a crash."""
        line = f"run live --topic {TOPIC} --bootstrap-servers {self.broker.address} --metrics-port {self._port}"
        line += f" --fetch-from frames --source-from key --max-sources {MAX_SOURCES}"
        program = [sys.executable, "-m", "lpath_stream", *line.split()]
        with subprocess.Popen(program, cwd=self.folder, stderr=subprocess.DEVNULL) as process:
            try:
                yield f"{HOST}:{self._port}"
            finally:
                process.kill()

    @contextmanager
    def cameras(self, *partitions: int) -> Iterator[None]:
        def film() -> None:
            while not stop.wait(0.5):
                for partition in partitions:
                    self.send([picture()], partition)

        stop, thread = threading.Event(), threading.Thread(target=film)
        thread.start()
        try:
            yield
        finally:
            stop.set()
            thread.join()

    @contextmanager
    def fault(self, what: str, *alerts: str) -> Iterator[None]:
        """The alerts must be quiet before the block, and fire after it."""
        if early := self.prometheus.firing() & set(alerts):
            raise SystemExit(f"Firing before their fault: {early}")
        yield
        for alert in alerts:
            self.prometheus.wait_for(f'ALERTS{{alertname="{alert}", alertstate="firing"}}')
            self.fired.add(alert)
            print(f"| `{alert}` | {what} |", flush=True)


def wait_until_ready(address: str) -> None:
    for _ in range(300):
        with suppress(LPathError):
            web.request("The worker", f"http://{address}/readyz")
            return
        time.sleep(1)
    raise SystemExit("The worker did not start.")


def calm(rig: Rig) -> None:
    with rig.cameras(0, 1):
        rig.prometheus.wait_for("lpath_images_total > 0")
        time.sleep(CALM_SECONDS)
        queries, firing = rig.prometheus.dashboard(), rig.prometheus.query("count_over_time(ALERTS[1h])")
    if faults := [*firing, *(query for query, has_data in queries.items() if not has_data)]:
        raise SystemExit(f"On a healthy worker, these fire or have no data: {faults}")
    print(f"On a healthy worker no rule fires, and all {len(queries)} queries of the dashboard give data.\n")


def faults_of_the_stream(rig: Rig) -> None:
    live, frames = rig.folder / "live", rig.folder / "frames"
    with rig.fault("One of two partitions gets no more images", "LPathPartitionSilent"), rig.cameras(0):
        with rig.fault("A camera sends static", "LPathIncidentOpen"):
            rig.send([picture(32) for _ in range(50)], source="broken")
        with rig.fault("A partition has more sources than `--max-sources`", "LPathPastLimit"):
            for index in range(MAX_SOURCES):
                rig.send([picture()], source=f"new-{index}")
        with rig.fault("The bundle's link is taken away", "LPathBundleRefused"):
            live.rename(rig.folder / "aside")
        (rig.folder / "aside").rename(live)
        rig.prometheus.wait_for('ALERTS{alertname="LPathPartitionSilent"}')
    outage = "The `--fetch-from` folder is gone, with 2,000 records waiting"
    with rig.fault(outage, "LPathCommitsFailing", "LPathFallingBehind", "LPathNoImages"):
        frames.rmdir()
        rig.send([bytes(frames / "0.png"), *[picture()] * 2000])
    frames.mkdir()


def main() -> None:
    with tempfile.TemporaryDirectory() as temporary, ExitStack() as stack:
        (folder := Path(temporary).resolve()).joinpath("frames").mkdir()
        lpath_stream.fit([picture() for _ in range(600)], epochs=2).save(folder / "bundle")
        (folder / "live").symlink_to("bundle")
        rig = Rig(folder, stack)
        with ExitStack() as first_run:
            wait_until_ready(target := first_run.enter_context(rig.worker()))  # a start is not shortened
            rig.prometheus = prometheus = stack.enter_context(scraping(target, folder))
            calm(rig)
            print("| rule | the fault that made it fire |\n| --- | --- |")
            faults_of_the_stream(rig)
            with rig.fault("The broker is killed", "LPathWorkerNotReady"):
                rig.broker.kill()
            with rig.fault("The worker is killed", "LPathWorkerDown"):
                first_run.close()
        rig.broker.start()
        with rig.fault("The worker is killed each time that it has started", "LPathWorkerRestarting"):
            for _ in range(10):  # on a busy machine, three starts may not fit into the shortened window
                if "LPathWorkerRestarting" in prometheus.firing():
                    break
                began = time.time()
                with rig.worker():
                    prometheus.wait_for(f"process_start_time_seconds{{job='lpath-stream'}} > {began - 2}")
    if silent := set(re.findall(r"alert: (\w+)", RULES)) - rig.fired:
        raise SystemExit(f"No fault here makes these fire: {silent}")


if __name__ == "__main__":
    main()

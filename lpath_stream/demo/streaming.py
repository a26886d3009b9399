"""Runs the demo's worker, producer and alert subscriber as threads that end with the demo."""

import threading
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from itertools import pairwise
from pathlib import Path

from lpath_stream.common.machine import now_ms
from lpath_stream.demo.script import FAULTS_FROM, FRAME_MS, KNOCKED, SMEARED, STREAMED_FRAMES
from lpath_stream.errors import LPathError
from lpath_stream.kafka.cluster import Cluster
from lpath_stream.kafka.producers import StreamProducer
from lpath_stream.log.messages import time_text
from lpath_stream.log.notices import Alert, Incident
from lpath_stream.model.monitor import Monitor
from lpath_stream.operations.alerts import follow_notices
from lpath_stream.settings.commands import ALERTS
from lpath_stream.settings.options import with_defaults
from lpath_stream.worker.config import WorkerConfig
from lpath_stream.worker.startup import run_worker

WAIT_SECONDS = 60
NARRATION = {
    0: "Night falls, and day comes again. That is no fault.",
    FAULTS_FROM[KNOCKED]: f"Something knocks {KNOCKED}.",
    FAULTS_FROM[SMEARED]: f"Something happens to the lens of {SMEARED}.",
}


def stream_frames(
    monitor: Monitor, cluster: Cluster, config: WorkerConfig, frames: list[Path]
) -> list[tuple[Incident, Path]]:
    """Sends the frames with timestamps from the last few days.

    Returns each incident that opens, with the frame that opened it.
    """
    stop = threading.Event()
    totals = Counter[str]()
    notices = list[Alert | Incident]()
    cameras = len(frames) // STREAMED_FRAMES
    first_noon = (now_ms() // 86_400_000 - 3) * 86_400_000 + 43_200_000
    sent = [(frame.parent.name, first_noon + index // cameras * FRAME_MS) for index, frame in enumerate(frames)]

    def subscribe() -> None:
        wanted = with_defaults("demo", ALERTS, {"topic": config.topics.input, "from_beginning": True})
        for notice in follow_notices(cluster, wanted, stop):
            if isinstance(notice, Incident):
                what = f"{notice.source}, {notice.kind}: {notice.reasons[0].text}"
                print(f"     INCIDENT {notice.state.upper()}  {notice.timestamp:%a %H:%M}  {what}")
            notices.append(notice)

    def catch_up(records: int) -> None:
        deadline = time.monotonic() + WAIT_SECONDS
        while totals["records"] < records or totals["alerts"] + totals["incidents"] > sum(
            isinstance(notice, Alert) or notice.state == "open" for notice in notices
        ):
            for task in running:
                if task.done():
                    task.result()  # raises what ended it
            if time.monotonic() > deadline:
                raise LPathError("The demo's worker has stalled. Run it with --log-level debug to see why.")
            time.sleep(0.05)

    with ThreadPoolExecutor() as threads, closing(StreamProducer(cluster, 2**20)) as producer:
        running = [threads.submit(run_worker, monitor, cluster, config, stop, totals), threads.submit(subscribe)]
        try:
            for start, end in pairwise([*NARRATION, STREAMED_FRAMES]):
                print(f"   {NARRATION[start]}")
                for index in range(start * cameras, end * cameras):
                    camera, taken_at = sent[index]
                    producer.send(config.topics.input, camera.encode(), frames[index].read_bytes(), taken_at)
                producer.flush()
                catch_up(end * cameras)
        finally:
            stop.set()
    opened = [notice for notice in notices if isinstance(notice, Incident) and notice.state == "open"]
    by_origin = {(camera, time_text(taken_at)): frame for (camera, taken_at), frame in zip(sent, frames, strict=True)}
    return [(one, by_origin[str(one.source), one.message["timestamp"]]) for one in opened]

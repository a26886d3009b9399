"""`Worker`, with which a Python program runs the worker."""

import os
import threading
from collections import Counter
from concurrent.futures import Future
from dataclasses import replace
from pathlib import Path
from typing import Self, Unpack

from lpath_stream.common.loggers import get_logger
from lpath_stream.errors import UsageError
from lpath_stream.kafka.cluster import Cluster
from lpath_stream.model.monitor import AnyBundle, as_monitor
from lpath_stream.settings.keywords import WorkerKeywords
from lpath_stream.settings.options import with_defaults
from lpath_stream.worker.config import WorkerConfig
from lpath_stream.worker.settings import VECTOR_BATCH_SIZE, WORKER
from lpath_stream.worker.startup import run_worker

log = get_logger(__name__)


class Worker:
    """Scores a topic with a bundle. The keywords are the flags of `lpath-stream run`.

    As a context manager it starts and stops. `totals` counts the records, alerts and so on that it has committed.
    """

    def __init__(self, bundle: AnyBundle, topic: str, **keywords: Unpack[WorkerKeywords]) -> None:
        settings = with_defaults("Worker", WORKER, {"topic": topic, **keywords})
        path = Path(bundle) if isinstance(bundle, str | os.PathLike) else None
        self.cluster, self.config = Cluster.of(settings), WorkerConfig.of(settings, path)
        self.monitor, self.totals = as_monitor(bundle, settings.device, settings.false_alarm_rate), Counter[str]()
        if self.monitor.bundle.takes_vectors and not settings.batch_size:
            self.config = replace(self.config, batch=replace(self.config.batch, images=VECTOR_BATCH_SIZE))
        self._stop, self._started = threading.Event(), threading.Event()
        self._outcome: Future[None] | None = None

    def run(self, stop: threading.Event | None = None) -> None:
        """Runs in this thread, until `stop` is set or the worker has been idle for `exit_when_idle` seconds."""
        run_worker(self.monitor, self.cluster, self.config, stop or self._stop, self.totals, self._started.set)

    def start(self) -> Self:
        """Runs in a new thread. It returns once the topics are checked, or raises what is wrong with them."""
        if self.running:
            raise UsageError("This worker is running already. Stop it first, or make a second Worker.")
        self._stop, self._started, self._outcome = threading.Event(), threading.Event(), Future()
        threading.Thread(target=self._run_to, args=[self._outcome], name="worker", daemon=True).start()
        self._started.wait()
        return self if self.running else self.wait()

    @property
    def running(self) -> bool:
        return self._outcome is not None and not self._outcome.done()

    def wait(self, timeout: float | None = None) -> Self:
        """Waits until the worker has ended. It raises the error that ended it, or `TimeoutError`."""
        if self._outcome:
            self._outcome.result(timeout)
        return self

    def stop(self) -> None:
        """Commits the batches in progress, and leaves the group."""
        self._stop.set()
        self.wait()

    def __enter__(self) -> Self:
        return self.start()

    def __exit__(self, *error: object) -> None:
        self.stop()

    def _run_to(self, outcome: Future[None]) -> None:
        try:
            self.run()
            outcome.set_result(None)
        except BaseException as error:
            log.error("The worker has stopped", cause=str(error))  # nobody may be waiting for it
            outcome.set_exception(error)
        self._started.set()

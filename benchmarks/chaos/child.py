"""What runs in a child process: the real command, which can be caught and held at a chosen step of a commit."""

import multiprocessing
import os
import signal
import sys
import threading
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from kafka import KafkaConsumer, KafkaProducer

from lpath_stream.cli.main import main
from lpath_stream.kafka import cluster
from lpath_stream.worker import batch_reader, reloading
from lpath_stream.worker.changelog import Changelog
from lpath_stream.worker.encoding import Encoder

# A worker is held right after the method has returned. Its batch is then not committed yet.
STEPS = {
    "scored": (Encoder, "encode"),
    "begun": (KafkaProducer, "begin_transaction"),
    "first output queued": (KafkaProducer, "send"),
    "outputs written": (KafkaProducer, "flush"),
    "offsets sent": (KafkaProducer, "send_offsets_to_transaction"),
}
GUARDS = ("fencing", "transactions", "offsets-last", "state")


@dataclass(frozen=True)
class Setup:
    folder: Path
    session_timeout: int = 3
    poll_interval: int = 6  # in place of five minutes
    without: tuple[str, ...] = ()  # of GUARDS
    is_spread: bool = False  # each source is in a header, and its records are in every partition


def client_id(pid: int | None) -> str:
    return f"worker{pid}"


def run_command(setup: Setup, arguments: list[str]) -> None:
    os.setsid()  # Ctrl-C is for the benchmark, which needs its workers to finish
    signal.signal(signal.SIGTERM, signal.SIG_DFL)
    threading.Thread(target=_exit_with_parent, daemon=True).start()
    sys.stdout = sys.stderr = (setup.folder / f"{os.getpid()}.log").open("w", buffering=1)
    batch_reader.POLL_INTERVAL_MS = setup.poll_interval * 1000
    cluster.METADATA_AGE_MS = setup.session_timeout * 1000
    reloading.LOOK_SECONDS = 0.2
    for client in (KafkaConsumer, KafkaProducer):
        client.__init__ = _named(client.__init__)
    for step, (owner, name) in STEPS.items():
        setattr(owner, name, _with_trap(getattr(owner, name), setup.folder / step))
    _take_out(setup.without)
    sys.exit(main(arguments))


def _exit_with_parent() -> None:
    if parent := multiprocessing.parent_process():
        parent.join()
        os._exit(1)


def _named(construct: Callable[..., None]) -> Callable[..., None]:
    """So that the proxies can tell one worker's connections from another's."""
    return lambda client, **settings: construct(client, **settings | {"client_id": client_id(os.getpid())})


def _with_trap(method: Callable[..., Any], trap: Path) -> Callable[..., Any]:
    def trapped(*arguments: Any, **keywords: Any) -> Any:
        result = method(*arguments, **keywords)
        if sys._getframe(1).f_globals["__name__"].startswith("lpath_stream"):  # `close` flushes too
            hold = trap.with_name(f"{os.getpid()}.{time.monotonic_ns()}.held")
            try:
                trap.rename(hold)  # only one worker can
            except FileNotFoundError:
                return result
            while hold.exists():
                time.sleep(0.003)
        return result

    return trapped


def _take_out(guards: tuple[str, ...]) -> None:
    if "fencing" in guards:
        send = KafkaProducer.send_offsets_to_transaction
        KafkaProducer.send_offsets_to_transaction = lambda self, offsets, member: send(self, offsets, member.group_id)
    if "offsets-last" in guards:  # as a consumer's auto-commit may
        next_batch = batch_reader.BatchReader.next_batch

        def read_and_commit(self: batch_reader.BatchReader, *arguments: Any) -> batch_reader.InputBatch | None:
            if batch := next_batch(self, *arguments):
                self.member.client.commit()
            return batch

        batch_reader.BatchReader.next_batch = read_and_commit  # type: ignore[method-assign, assignment]
    if "state" in guards:
        restore = Changelog.restore
        Changelog.restore = lambda self, streams, committed: restore(self, streams, dict.fromkeys(committed))  # type: ignore[method-assign]

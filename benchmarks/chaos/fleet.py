"""Real `run` and `archive` processes, and their supervisor."""

import multiprocessing
import multiprocessing.forkserver
import os
import re
import signal
import time
from collections.abc import Callable
from contextlib import suppress
from multiprocessing.process import BaseProcess
from pathlib import Path
from typing import NamedTuple, TypeVar

from benchmarks.chaos import child
from benchmarks.chaos.child import Setup
from benchmarks.chaos.feed import CONFIDENCE_HEADER, SOURCE_HEADER
from lpath_stream import Bundle
from lpath_stream.log.signing import make_keys

T = TypeVar("T")
PATIENCE_SECONDS = 180
# Imported once, and not by each worker.
PRELOADED = [child.__name__, "lpath_stream.worker.service", "lpath_stream.features.engines.onnx_engine"]
PRELOADED += ["lpath_stream.cli.commands.model", "lpath_stream.operations.archive"]
RUN_FLAGS = (
    *("--threads", "1", "--decoders", "1", "--batch-size", "64"),
    *("--images-between-false-incidents", "100"),  # for many incidents
    *("--forward", "--field", f"confidence=header:{CONFIDENCE_HEADER}"),
    *("--silent-after", "0"),  # silence goes by the clock, so a calm run would rightly differ
)


class Victim(NamedTuple):
    process: BaseProcess
    hold: Path

    def release(self) -> None:
        self.hold.unlink(missing_ok=True)

    def signal(self, number: int) -> None:
        if self.process.pid and self.process.is_alive():
            with suppress(ProcessLookupError):
                os.kill(self.process.pid, number)


def start_fork_server() -> None:
    multiprocessing.set_forkserver_preload(PRELOADED)
    handler = signal.signal(signal.SIGTERM, signal.SIG_IGN)  # it is inherited, and the server must outlast that signal
    multiprocessing.forkserver.ensure_running()
    signal.signal(signal.SIGTERM, handler)


class Fleet:
    def __init__(self, setup: Setup, address: str, topic: str, bundle: Bundle) -> None:
        setup.folder.mkdir(parents=True)
        self.setup, self._kafka = setup, ["--topic", topic, "--bootstrap-servers", address]
        self._commands: dict[BaseProcess, list[str]] = {}
        self._holds: set[Path] = set()
        self.leaving: set[BaseProcess] = set()
        self.public_key, _ = make_keys(key := setup.folder / "key")
        self.worker_flags = ["--session-timeout", str(setup.session_timeout), "--signing-key", str(key)]
        self.worker_flags += ["--delivery", "at-least-once"] * ("transactions" in setup.without)
        self.failed_starts: list[str] = []
        self.unexpected_exits: list[str] = []
        self.serve(bundle)

    @property
    def workers(self) -> list[BaseProcess]:
        return [each for each, command in self._commands.items() if command[0] == "run" and each not in self.leaving]

    def serve(self, bundle: Bundle) -> None:
        bundle.save(self.setup.folder / "bundle", overwrite=True)

    def add_worker(self) -> BaseProcess:
        flags = [*RUN_FLAGS, "--source-from", f"header:{SOURCE_HEADER}" if self.setup.is_spread else "key"]
        return self._start(["run", str(self.setup.folder / "bundle"), *self._kafka, *flags, *self.worker_flags])

    def add_archiver(self, out: Path) -> None:
        self._start(["archive", *self._kafka, "--out", str(out), "--follow", "--flush-seconds", "20"])

    def kill(self, process: BaseProcess) -> None:
        del self._commands[process]
        process.kill()
        process.join()

    def dismiss(self, process: BaseProcess) -> None:
        if process not in self.leaving:  # a second signal would end it at once
            self.leaving.add(process)
            process.terminate()

    def dismiss_all(self) -> None:
        self.wait(lambda: all(map(self.model_of, self.workers)), "the last starts")
        for process in self._commands:
            self.dismiss(process)
        self.wait(lambda: not self._commands, "the workers' exits")

    def model_of(self, worker: BaseProcess) -> str | None:
        """None until it has started."""
        found = re.findall(r'^(?=.*"(?:Started|A new bundle is live)").*"model_id": "(\w+)"', self._said(worker), re.M)
        return found[-1] if found else None

    def caught(self) -> Victim | None:
        for hold in set(self.setup.folder.glob("*.held")) - self._holds:
            self._holds.add(hold)
            for worker in self.workers:
                if hold.name.startswith(f"{worker.pid}.") and worker.is_alive():
                    return Victim(worker, hold)
            hold.unlink()
        return None

    def wait(self, condition: Callable[[], T | None], what: object, pause: float = 0.1) -> T:
        deadline = time.monotonic() + PATIENCE_SECONDS
        while not (result := condition()):
            if time.monotonic() > deadline:
                raise TimeoutError(f"Stalled at {what}. The logs are in {self.setup.folder}.")
            self._tend()
            time.sleep(pause)
        return result

    def close(self) -> None:
        for process in list(self._commands):
            self.kill(process)

    def _start(self, command: list[str]) -> BaseProcess:
        process = multiprocessing.get_context("forkserver").Process(
            target=child.run_command, args=(self.setup, command)
        )
        process.start()
        self._commands[process] = command
        return process

    def _tend(self) -> None:
        """Replaces a process that has ended unasked. A fault may fail a start-up, which ends it by design."""
        for process in [process for process in self._commands if not process.is_alive()]:
            command = self._commands.pop(process)
            if process.exitcode or process not in self.leaving:
                has_started = self.model_of(process) or '"rows"' in self._said(process)
                last_words = "".join(self._said(process).splitlines()[-1:])
                exits = self.unexpected_exits if has_started else self.failed_starts
                exits.append(f"{command[0]} {process.pid}, status {process.exitcode}: {last_words}")
            if process not in self.leaving:
                self._start(command)

    def _said(self, process: BaseProcess) -> str:
        log = self.setup.folder / f"{process.pid}.log"
        return log.read_text() if log.exists() else ""

"""Runs one Java process of the local cluster, a broker that is also a controller, and finds ports for it."""

import os
import signal
import socket
import subprocess
import sys
import time
from collections.abc import Mapping
from pathlib import Path

from lpath_stream.errors import LPathError
from lpath_stream.kafka.local import exit_with_parent
from lpath_stream.kafka.local.jars import ClassArchive, KafkaInstall

START_SECONDS = 120
READY_LINE = "Kafka Server started"
JAVA_OPTIONS = ("-Xmx1g", "-XX:+UseSerialGC", "-XX:TieredStopAtLevel=1", "-XX:-UsePerfData", "-Djava.awt.headless=true")
LOG4J = """\
appender.out.type=Console
appender.out.name=out
appender.out.layout.type=PatternLayout
appender.out.layout.pattern=%d %p %m (%c)%n
rootLogger.level=WARN
rootLogger.appenderRef.out.ref=out
logger.start.name=kafka.server.KafkaRaftServer
logger.start.level=INFO
"""

HOST = "127.0.0.1"


class Node:
    def __init__(self, kafka: KafkaInstall, number: int, folder: Path, port: int) -> None:
        self.number = number
        self.folder = folder
        self.port = port
        self.log = folder / "broker.log"
        self._kafka = kafka
        self._process: subprocess.Popen[bytes] | None = None

    @property
    def address(self) -> str:
        return f"{HOST}:{self.port}"

    @property
    def running(self) -> bool:
        return self._process is not None and self._process.poll() is None

    @property
    def group(self) -> int:
        """Returns the id of its process group, which holds Java and the `exit_with_parent` wrapper."""
        assert self._process is not None
        return self._process.pid

    def prepare(self, settings: Mapping[str, object], cluster_id: str) -> None:
        self.folder.mkdir(exist_ok=True)
        (self.folder / "server.properties").write_text("".join(f"{k}={v}\n" for k, v in settings.items()))
        (self.folder / "log4j2.properties").write_text(LOG4J)
        if not (self.folder / "topics" / "meta.properties").exists():
            arguments = ("format", f"--cluster-id={cluster_id}", "--config=server.properties")
            self._spawn("kafka.tools.StorageTool", *arguments)

    def wait_until_prepared(self) -> None:
        if self._process is not None and self._process.wait():
            raise self.failure("could not format its folder")
        self.stop()

    def launch(self) -> None:
        self._spawn("kafka.Kafka", "server.properties")

    def is_ready(self) -> bool:
        """Returns whether the broker has started. Raises if it has exited or timed out."""
        if READY_LINE in self.log.read_text(errors="replace"):
            return True
        if not self.running:
            raise self.failure("stopped while starting")
        if time.monotonic() > self._deadline:
            raise self.failure(f"did not start within {START_SECONDS} s")
        return False

    def ask_to_stop(self) -> None:
        if self._process is not None and self._process.stdin:
            self._process.stdin.close()  # `exit_with_parent` waits on it

    def stop(self) -> None:
        self.ask_to_stop()
        if self._process is not None:
            self._process.wait()
            self._process = None

    def kill(self) -> None:
        """Kills the broker without a clean shutdown, as a crash would."""
        if self.running:
            os.killpg(self.group, signal.SIGKILL)
            deadline = time.monotonic() + 10  # Java is not our child, and frees its port a moment later
            while is_taken(self.port) and time.monotonic() < deadline:
                time.sleep(0.05)
        self.stop()

    def failure(self, what: str) -> LPathError:
        lines = self.log.read_text(errors="replace").splitlines()
        last = "\n".join([line for line in lines if not line.startswith("\t")][-5:])
        return LPathError(f"Apache Kafka {what}. It needs version 4, and about 1 GB of memory a node. It said:\n{last}")

    def _spawn(self, main_class: str, *arguments: str) -> None:
        shared = ClassArchive(self._kafka).java_options()
        options = (*JAVA_OPTIONS, *shared, "-Dlog4j2.configurationFile=log4j2.properties")
        command = self._kafka.command(main_class, *arguments, java_options=options)
        self._deadline = time.monotonic() + START_SECONDS
        with self.log.open("wb") as log:
            self._process = subprocess.Popen(
                [sys.executable, "-I", exit_with_parent.__file__, *command],
                cwd=self.folder,
                stdin=subprocess.PIPE,
                stdout=log,
                stderr=log,
                start_new_session=True,  # Ctrl-C is for the owner, who may still need the broker to finish
            )


def reserve(wanted: int) -> socket.socket:
    """Binds the port, or a free one for 0, and holds it until the returned socket is closed."""
    holder = socket.socket()
    if os.name == "posix":  # as Java does, or a port that was just closed would look taken
        holder.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
    try:
        holder.bind((HOST, wanted))
    except (OSError, OverflowError) as error:
        holder.close()
        cause = error.strerror if isinstance(error, OSError) else "There is no such port"
        raise LPathError(
            f"Can't listen on {HOST}:{wanted}: {cause}. Choose another --port, or 0 for a free one."
        ) from error
    return holder


def free_port(wanted: int) -> int:
    with reserve(wanted) as holder:
        return int(holder.getsockname()[1])


def is_taken(port: int) -> bool:
    try:
        free_port(port)
    except LPathError:
        return True
    return False

"""Runs Apache Kafka on loopback, as one node or as a replicated cluster."""

import base64
import json
import time
import uuid
from collections.abc import Callable, Mapping
from contextlib import ExitStack
from pathlib import Path
from typing import Self

from filelock import FileLock, Timeout

from lpath_stream.common.durable import write_durably
from lpath_stream.common.wording import count
from lpath_stream.errors import UsageError
from lpath_stream.kafka.local.jars import ClassArchive, find_kafka
from lpath_stream.kafka.local.node import HOST, JAVA_OPTIONS, Node, free_port, reserve

__all__ = ["HOST", "JAVA_OPTIONS", "LocalBroker", "free_port"]

EVERY_NODE = {
    "process.roles": "broker,controller",
    "controller.listener.names": "CONTROLLER",
    "log.dirs": "topics",  # relative, since a properties file would mangle commas and accents
    "offsets.topic.num.partitions": 1,
    "transaction.state.log.num.partitions": 1,
    "transaction.abort.timed.out.transaction.cleanup.interval.ms": 1000,
    "group.initial.rebalance.delay.ms": 0,
    "group.min.session.timeout.ms": 1000,
    "message.max.bytes": 64 * 2**20,
    "log.cleaner.dedupe.buffer.size": 16 * 2**20,
}
REPLICATED = ("default", "offsets.topic", "transaction.state.log", "share.coordinator.state.topic")
IN_SYNC = ("min.insync.replicas", "transaction.state.log.min.isr", "share.coordinator.state.topic.min.isr")


class LocalBroker:
    """Runs nodes that listen on `port` and the ports after it, or on free ones for 0. Topics are kept in `data_dir`.

    `settings` add to each node's own, and so do the listeners that they name. `advertise` takes a node's number
    and one of its ports, and returns the port at which clients and the other nodes are to reach that one.
    """

    def __init__(
        self,
        data_dir: Path,
        port: int = 0,
        settings: Mapping[str, object] | None = None,
        nodes: int = 1,
        advertise: Callable[[int, int], int] = lambda number, port: port,
    ) -> None:
        self.kafka = find_kafka()
        self._folder = data_dir.absolute()
        self._settings = settings or {}
        self._advertise = advertise
        folders = [self._folder / f"node-{index + 1}" for index in range(nodes)] if nodes > 1 else [self._folder]
        self.nodes = [Node(self.kafka, i + 1, folder, port + i if port else 0) for i, folder in enumerate(folders)]
        self._lock = FileLock(self._folder / "broker.lock", timeout=0, thread_local=False)

    @property
    def address(self) -> str:
        """Returns the addresses of all nodes, in the form that --bootstrap-servers takes."""
        return ",".join(node.address for node in self.nodes)

    @property
    def running(self) -> bool:
        """Returns whether a majority of the nodes is running, which the controller quorum needs."""
        return 2 * sum(node.running for node in self.nodes) > len(self.nodes)

    def __enter__(self) -> Self:
        self.start()
        return self

    def __exit__(self, *error: object) -> None:
        self.stop()

    def start(self) -> None:
        self._folder.mkdir(parents=True, exist_ok=True)
        try:
            self._lock.acquire()
        except Timeout:
            raise UsageError(
                f"Another broker is using {str(self._folder)!r}. Stop it, or choose another --data-dir."
            ) from None
        try:
            settings, cluster_id = self._settings_of_nodes(), self._cluster_id()
            for node, own in zip(self.nodes, settings, strict=True):
                node.prepare(own, cluster_id)
            for node in self.nodes:
                node.wait_until_prepared()
            for node in self.nodes:
                node.launch()
            while sum(node.is_ready() for node in self.nodes) < len(self.nodes):
                time.sleep(0.1)
            ClassArchive(self.kafka).make_once(self.nodes[0].folder)
        except BaseException:
            self.stop()
            raise

    def stop(self) -> None:
        for node in self.nodes:  # together: a node that is left alone waits in vain for a controller
            node.ask_to_stop()
        for node in self.nodes:
            node.stop()
        self._lock.release()

    def kill(self) -> None:
        """Kills every node without a clean shutdown, as a crash would."""
        for node in self.nodes:
            node.kill()
        self.stop()

    def _cluster_id(self) -> str:
        note = self._folder / "cluster.json"
        if not note.exists():
            is_used = (self._folder / "topics").exists()  # by a release that kept no note, and had one node
            name = base64.urlsafe_b64encode(uuid.uuid4().bytes).decode().rstrip("=")
            write_durably(note, json.dumps({"id": name, "nodes": 1 if is_used else len(self.nodes)}).encode())
        found = json.loads(note.read_bytes())
        if found["nodes"] != len(self.nodes):
            raise UsageError(
                f"{str(self._folder)!r} holds the topics of a cluster of {count(found['nodes'], 'node')}, which can't "
                f"start with {len(self.nodes)}. Pass --nodes {found['nodes']}, or choose another --data-dir."
            )
        return str(found["id"])

    def _settings_of_nodes(self) -> list[dict[str, object]]:
        with ExitStack() as held:  # or a free port could be picked twice

            def take(port: int) -> int:
                return int(held.enter_context(reserve(port)).getsockname()[1])

            for node in self.nodes:
                node.port = take(node.port)
            own = {node.number: (node.port, take(0)) for node in self.nodes}
            advertised = {number: [self._advertise(number, port) for port in ports] for number, ports in own.items()}
        replicas = min(len(self.nodes), 3)
        in_sync = 2 if len(self.nodes) >= 3 else 1
        shared = {
            **EVERY_NODE,
            **{f"{topics}.replication.factor": replicas for topics in REPLICATED},
            **dict.fromkeys(IN_SYNC, in_sync),
            # A static quorum: a dynamic one would store the controllers' ports, which change at each start.
            "controller.quorum.voters": ",".join(f"{n}@{HOST}:{ports[1]}" for n, ports in advertised.items()),
            **self._settings,
        }

        def with_ours(name: str, ours: str) -> dict[str, str]:
            return {name: f"{ours},{shared[name]}" if name in shared else ours}

        listeners = f"PLAINTEXT://{HOST}:{{}},CONTROLLER://{HOST}:{{}}"
        return [
            {
                **shared,
                "node.id": number,
                **with_ours("listeners", listeners.format(*own[number])),
                **with_ours("advertised.listeners", listeners.format(*advertised[number])),
                **with_ours("listener.security.protocol.map", "PLAINTEXT:PLAINTEXT,CONTROLLER:PLAINTEXT"),
            }
            for number in own
        ]

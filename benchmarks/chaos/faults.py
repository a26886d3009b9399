"""The faults. Each strikes while its victim is held inside a commit, and heals while later ones strike.

A fault is a generator. It strikes before its first `yield`, or returns if it can't. It yields what it waits for: a
number of seconds, or a condition.
"""

import itertools
import random
import signal
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import TypeAlias

import psutil

from benchmarks.chaos.child import client_id
from benchmarks.chaos.feed import Feed
from benchmarks.chaos.fleet import Fleet, Victim
from benchmarks.chaos.network import node_name
from benchmarks.chaos.stage import NODE_SESSION_SECONDS, NODES, Stage
from lpath_stream import Bundle
from lpath_stream.kafka.local.node import Node

Course: TypeAlias = Iterator[float | Callable[[], object]]
# In a thousand. A start of Java costs ten times the CPU of most other faults.
WORKER_FAULTS = {
    "answers lost": 292,
    "requests delayed": 190,
    "worker paused": 130,
    "worker frozen": 60,
    "worker isolated": 50,
    "worker cut off from a node": 60,
    "worker killed": 60,
    "worker replaced": 25,
    "slow batch": 15,
    "bundle swapped": 12,
}
# These wait until every replica is in sync again, since the cluster can bear only one node's loss.
CLUSTER_FAULTS = {
    "leader killed": 14,
    "transaction coordinator killed": 14,
    "group coordinator killed": 10,
    "controller killed": 6,
    "rolling restart": 12,  # a node each
    "node frozen": 22,
    "node isolated": 24,
    "partition added": 4,
}
KINDS = WORKER_FAULTS | CLUSTER_FAULTS


@dataclass
class Faults:
    stage: Stage
    fleet: Fleet
    feed: Feed
    bundles: Iterator[Bundle]
    rng: random.Random

    def __post_init__(self) -> None:
        self._restarts = itertools.cycle(self.stage.broker.nodes)

    def strike(self, kind: str, victim: Victim) -> Course:
        course: Course = getattr(self, "_" + kind.replace(" ", "_"))(victim)
        return course

    def _answers_lost(self, victim: Victim) -> Course:
        """The brokers act on its requests, but its connections are cut before it hears so."""
        name = client_id(victim.process.pid)
        broken = self.stage.network.sever(lambda link: link.caller == name, answers_only=True)
        victim.release()
        yield self.rng.uniform(0.1, 0.5)
        self.stage.network.mend(broken, cut=True)

    def _requests_delayed(self, victim: Victim) -> Course:
        """For less than its session, and then they arrive or are lost."""
        return self._sever_worker(victim, None, self.rng.uniform(0.1, 0.8))

    def _worker_isolated(self, victim: Victim) -> Course:
        return self._sever_worker(victim, None, self._past_session())

    def _worker_cut_off_from_a_node(self, victim: Victim) -> Course:
        return self._sever_worker(victim, node_name(self.rng.randint(1, NODES)), self._past_session())

    def _worker_paused(self, victim: Victim) -> Course:
        return self._stop_worker(victim, self.rng.uniform(0.1, 0.8))

    def _worker_frozen(self, victim: Victim) -> Course:
        return self._stop_worker(victim, self._past_session())

    def _worker_killed(self, victim: Victim) -> Course:
        self._perhaps_inside_next_step(victim)
        self.fleet.kill(victim.process)
        self.fleet.add_worker()
        yield 0

    def _worker_replaced(self, victim: Victim) -> Course:
        self.fleet.dismiss(victim.process)
        victim.release()
        self.fleet.add_worker()
        yield 0

    def _slow_batch(self, victim: Victim) -> Course:
        yield self.fleet.setup.poll_interval * self.rng.uniform(1.1, 1.4)
        victim.release()

    def _bundle_swapped(self, victim: Victim) -> Course:
        self.fleet.serve(next(self.bundles))
        victim.release()
        yield 0

    def _partition_added(self, victim: Victim) -> Course:
        if self.feed.add_partition():
            victim.release()
            yield 0

    def _leader_killed(self, victim: Victim) -> Course:
        topic = self.rng.choice([self.feed.topics.input, self.feed.topics.features, self.feed.topics.state])
        return self._kill_node(victim, self.stage.leader(topic, self.rng.randrange(self.feed.partitions)))

    def _transaction_coordinator_killed(self, victim: Victim) -> Course:
        return self._kill_node(victim, self.stage.leader("__transaction_state", 0))  # its only partition

    def _group_coordinator_killed(self, victim: Victim) -> Course:
        return self._kill_node(victim, self.stage.leader("__consumer_offsets", 0))

    def _controller_killed(self, victim: Victim) -> Course:
        return self._kill_node(victim, self.stage.controller())

    def _rolling_restart(self, victim: Victim) -> Course:
        node = next(self._restarts)
        node.ask_to_stop()
        yield self.rng.uniform(0, 0.3)  # it takes a moment to hand over what it leads
        victim.release()
        yield lambda: not node.running
        yield from self._bring_back(node)

    def _node_frozen(self, victim: Victim) -> Course:
        (java,) = psutil.Process(self.rng.choice(self.stage.broker.nodes).group).children()
        self._perhaps_inside_next_step(victim)
        java.suspend()
        victim.release()
        yield NODE_SESSION_SECONDS * self.rng.uniform(1.2, 3)
        java.resume()
        yield from self._recover()

    def _node_isolated(self, victim: Victim) -> Course:
        """From the other nodes. Workers still reach it, and it believes for a while that it leads."""
        name = node_name(self.rng.randint(1, NODES))
        broken = self.stage.network.sever(
            lambda link: link.caller.startswith("node") and (link.caller == name) != (link.node == name)
        )
        victim.release()
        yield NODE_SESSION_SECONDS * self.rng.uniform(1.2, 3)
        self.stage.network.mend(broken, cut=self.rng.random() < 0.5)
        yield from self._recover()

    def _sever_worker(self, victim: Victim, node: str | None, seconds: float) -> Course:
        name = client_id(victim.process.pid)
        broken = self.stage.network.sever(lambda link: link.caller == name and node in (None, link.node))
        victim.release()
        yield seconds
        self.stage.network.mend(broken, cut=self.rng.random() < 0.5)

    def _stop_worker(self, victim: Victim, seconds: float) -> Course:
        victim.signal(signal.SIGSTOP)
        victim.release()
        yield seconds
        victim.signal(signal.SIGCONT)

    def _kill_node(self, victim: Victim, node: Node | None) -> Course:
        if node:
            self._perhaps_inside_next_step(victim)
            node.kill()
            victim.release()
            yield 0.5
            yield from self._bring_back(node)

    def _bring_back(self, node: Node) -> Course:
        node.stop()
        node.launch()
        yield node.is_ready
        yield from self._recover()

    def _recover(self) -> Course:
        yield 1  # a node that was away tells of the replicas as they were
        while not self.stage.is_in_sync():
            yield 0.5

    def _perhaps_inside_next_step(self, victim: Victim) -> None:
        if self.rng.random() < 0.5:
            victim.release()
            time.sleep(self.rng.uniform(0, 0.008))

    def _past_session(self) -> float:
        return self.fleet.setup.session_timeout * self.rng.uniform(1.1, 1.6)

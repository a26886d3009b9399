"""The one owner of commits: a batch's outputs and its offsets leave through here, in that order."""

import re
import threading
import uuid
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

from lpath_stream.errors import LPathError
from lpath_stream.kafka.cluster import Cluster
from lpath_stream.kafka.consumer import Commit, GroupMember, Partition
from lpath_stream.kafka.failures import BrokerError
from lpath_stream.kafka.producers import BatchProducer
from lpath_stream.log.messages import MERGED
from lpath_stream.worker.config import WorkerConfig
from lpath_stream.worker.group_settings import GroupSettings


@dataclass(frozen=True)
class OffsetMetadata:
    """What the worker writes beside a committed offset."""

    prefix: str  # tells a starting worker where this group writes
    head_at: tuple[int, int] | None = None  # the partition and offset of the state's head
    snapshot_at: int | None = None  # the offset of that state's latest snapshot
    chain: str | None = None  # the end of the log's hash chain
    watch: str | None = None  # a `GroupSettings`

    def __str__(self) -> str:
        state = self.head_at and "{}:{}".format(*self.head_at)
        noted = {"state": state, "from": self.snapshot_at, "chain": self.chain, "watch": self.watch}
        return self.prefix + "".join(f" {name}={value}" for name, value in noted.items() if value is not None)

    @classmethod
    def parse(cls, text: str | None) -> "OffsetMetadata":
        patterns = (r" state=(\d+):(\d+)", r" from=(\d+)", r" chain=(\S+)", r" watch=(\S+)")
        place, start, chain, watch = (re.search(pattern, text or "") for pattern in patterns)
        return cls(
            (text or "").partition(" ")[0],
            (int(place[1]), int(place[2])) if place else None,
            int(start[1]) if start else None,
            chain[1] if chain else None,
            watch[1] if watch else None,
        )


class Output(NamedTuple):
    topic: str
    key: bytes | None
    value: bytes | None
    partition: int | None = None  # left out, the key decides
    headers: Sequence[tuple[str, bytes | None]] = ()
    timestamp: int | None = None  # left out, now
    is_compressed: bool | None = None  # left out, as the producer does by itself
    # The commit of that input partition notes where this message lies.
    head_of: int | None = None
    snapshot_of: int | None = None  # it is the first message of a snapshot


class Transaction(NamedTuple):
    outputs: list[Output]
    next_offsets: dict[Partition, int]
    chain_ends: dict[int, str]  # of the hash chains, by partition
    membership: object


class Committer:
    """Commits transactions. After `commit` has raised, nothing is known of the batch: call `connect`, then rewind."""

    def __init__(
        self,
        cluster: Cluster,
        member: GroupMember,
        config: WorkerConfig,
        max_message_bytes: int,
        watch: GroupSettings | None = None,
    ) -> None:
        self._member, self._topics, self._watch = member, config.topics, watch and str(watch)
        self.last_to_merge: int | None = None  # the offset of the latest message that it has committed for merging
        # The group's generation fences other workers, so the id only has to differ from theirs.
        self._transactional_id = f"{config.group}.{uuid.uuid4().hex}" if config.delivery == "exactly-once" else None
        timeout = config.session_timeout  # how long a killed worker's transaction holds up its readers
        self._new_producer = partial(BatchProducer, cluster, max_message_bytes, self._transactional_id, timeout)
        self._producer: BatchProducer | None = None
        self._was_fenced = False
        self._snapshots: dict[int | None, int | None] = {}  # the offset of each input partition's latest

    @property
    def connected(self) -> bool:
        return self._producer is not None

    @property
    def needs_consumer(self) -> bool:
        return self._transactional_id is None

    def connect(self) -> None:
        """Starts a producer. Under the same id, that settles the last producer's transaction and fences it."""
        self._was_fenced, self._producer = False, self._new_producer()
        if self._transactional_id:
            with self._or_discard_producer() as producer:
                producer.init_transactions()

    def restore(self, committed: dict[int, Commit | None]) -> None:
        notes = {index: OffsetMetadata.parse(commit.metadata) for index, commit in committed.items() if commit}
        self._snapshots = {index: noted.snapshot_at for index, noted in notes.items()}

    def commit(self, transaction: Transaction) -> None:
        outputs, next_offsets, chain_ends, membership = transaction
        with self._or_discard_producer() as producer:
            if self._transactional_id:
                producer.begin()
            places = producer.deliver(output[:7] for output in outputs)
            placed = list(zip(outputs, places, strict=True))
            heads = {output.head_of: place for output, place in placed}
            self._snapshots |= {output.snapshot_of: offset for output, (_, offset) in placed}
            commits = {}
            for partition, offset in next_offsets.items():
                index = MERGED if partition.topic == self._topics.repartition else partition.partition
                state = (heads.get(index), self._snapshots.get(index))
                noted = OffsetMetadata(self._topics.prefix, *state, chain_ends.get(index), self._watch)
                commits[partition] = Commit(offset, str(noted))
            if self._transactional_id:
                producer.commit(commits, membership)
            else:
                self._member.commit(commits, producer.step_seconds * 1000)
        to_merge = (offset for output, (_, offset) in placed if output.topic == self._topics.repartition)
        self.last_to_merge = max(to_merge, default=self.last_to_merge)

    def close(self) -> None:
        if self._was_fenced and self._transactional_id:  # or its transaction would hold up readers until it expires
            with suppress(LPathError):
                self.connect()
        if self._producer is not None:
            self._producer.close()
            self._producer = None

    @contextmanager
    def _or_discard_producer(self) -> Iterator[BatchProducer]:
        """Discards a producer that fails, since it would slip its aborted offsets into its next transaction."""
        producer = self._producer
        assert producer is not None
        try:
            yield producer
        except BaseException as error:
            self._was_fenced, self._producer = isinstance(error, BrokerError) and error.is_fenced, None
            threading.Thread(target=producer.close, daemon=True).start()
            raise

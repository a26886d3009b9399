"""Nothing lost or doubled when things go wrong, on real Apache Kafka."""

import json
import signal
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pytest
from kafka import ConsumerRebalanceListener, KafkaConsumer, KafkaProducer, TopicPartition, errors
from kafka.admin import NewPartitions
from kafka.coordinator.assignors.cooperative_sticky import CooperativeStickyAssignor
from kafka.producer.future import FutureRecordMetadata

from lpath_stream import LPathError
from lpath_stream.kafka.cluster import Cluster
from lpath_stream.kafka.consumer import Partition
from lpath_stream.kafka.failures import BrokerError
from lpath_stream.kafka.local.broker import LocalBroker
from lpath_stream.kafka.topic_admin import TopicAdmin
from lpath_stream.log.topic_names import Topics
from lpath_stream.worker.commits import Committer, Output, Transaction
from lpath_stream.worker.config import WorkerConfig
from lpath_stream.worker.settings import BatchLimits
from lpath_stream.worker.streams import Streams
from tests.kafka_tools import (
    assert_each_once,
    command,
    consume,
    drain,
    mixed_values,
    open_batch_reader,
    produce,
    read_until,
    running_worker,
    wait_until,
    written,
)

SMALL = BatchLimits(images=10)
SIGNAL_IN_SECOND_BATCH = """
import itertools, os
from kafka import ConsumerRebalanceListener, KafkaProducer
step, calls = KafkaProducer.send_offsets_to_transaction, itertools.count(1)
def step_then_signal(*arguments):
    step(*arguments)
    if next(calls) == 2:
        os.kill(os.getpid(), {number})
KafkaProducer.send_offsets_to_transaction = step_then_signal
"""


def worker_signalled(number, bundle, cluster, topics):
    flags = (
        "--topic",
        topics.input,
        "--bootstrap-servers",
        cluster.bootstrap_servers,
        "--threads",
        1,
        "--session-timeout",
        4,
    )
    prelude = SIGNAL_IN_SECOND_BATCH.format(number=int(number))
    with command("run", bundle, *flags, "--batch-size", 10, "--batch-wait-ms", 2000, prelude=prelude) as process:
        out, err = process.communicate(timeout=120)
    return process.returncode, out, [json.loads(line) for line in err.splitlines()]


def fail_once(monkeypatch, owner, name, after_doing_it):
    """Makes the second call of a real method raise."""
    step, calls = getattr(owner, name), []

    def failing(*arguments, **keywords):
        calls.append(name)
        if len(calls) != 2 or after_doing_it:
            result = step(*arguments, **keywords)
        if len(calls) == 2:
            raise errors.KafkaTimeoutError("injected")
        return result

    monkeypatch.setattr(owner, name, failing)
    return calls


def test_sigterm_finishes_the_batch_and_a_restart_goes_on(monitor, bundle, cluster, topics):
    ids = produce(cluster, topics.input, mixed_values(200))
    status, out, events = worker_signalled(signal.SIGTERM, bundle, cluster, topics)
    found = written(cluster, topics)
    assert (status, out, events[-1]["event"]) == (0, "", "Stopped")
    assert 20 <= events[-1]["records"] == len(found.rows) + len(found.dead_letters) < 200
    drain(monitor, cluster, topics)
    assert_each_once(cluster, topics, ids)


def test_sigkill_inside_a_transaction_doubles_nothing(monitor, bundle, cluster, topics):
    ids = produce(cluster, topics.input, mixed_values(50))
    assert worker_signalled(signal.SIGKILL, bundle, cluster, topics)[0] == -signal.SIGKILL
    drain(monitor, cluster, topics)
    found = assert_each_once(cluster, topics, ids)
    assert len(written(cluster, topics, "read_uncommitted").rows) > len(found.rows)


@pytest.mark.parametrize(
    ("owner", "step", "after_doing_it"),
    [
        (FutureRecordMetadata, "get", False),
        (KafkaProducer, "send_offsets_to_transaction", False),
        (KafkaProducer, "commit_transaction", False),
        (KafkaProducer, "commit_transaction", True),
    ],
)
def test_a_failure_at_any_step_of_a_commit(monitor, cluster, topics, monkeypatch, owner, step, after_doing_it):
    ids = produce(cluster, topics.input, mixed_values(50))
    calls = fail_once(monkeypatch, owner, step, after_doing_it)
    drain(monitor, cluster, topics, batch=SMALL)
    assert len(calls) > 2
    assert_each_once(cluster, topics, ids)


def test_at_least_once_repeats_a_failed_batch_and_loses_nothing(monitor, cluster, topics, monkeypatch):
    ids = produce(cluster, topics.input, mixed_values(50))
    fail_once(monkeypatch, KafkaProducer, "flush", after_doing_it=True)
    monkeypatch.delattr(KafkaProducer, "init_transactions")
    drain(monitor, cluster, topics, batch=SMALL, delivery="at-least-once")
    found = written(cluster, topics)
    accounted = [row["id"] for row in found.rows + found.dead_letters]
    assert set(accounted) == set(ids)
    assert len(accounted) > len(ids)
    assert drain(monitor, cluster, topics, delivery="at-least-once")["records"] == 0


@pytest.mark.parametrize(
    ("configs", "message"),
    [
        ({"max.message.bytes": "100"}, "alerts' takes messages of 100 bytes"),
        ({"cleanup.policy": "compact"}, "Kafka refused the worker"),
    ],
)
def test_an_output_that_kafka_refuses_stops_the_worker_and_skips_nothing(monitor, cluster, topics, configs, message):
    with TopicAdmin(cluster) as admin:
        admin.ensure(topics.alerts, 1, configs)
    produce(cluster, topics.input, mixed_values(4)[3:], key=None)
    with pytest.raises(LPathError, match=message):
        drain(monitor, cluster, topics)
    assert written(cluster, topics) == ([], [], [])
    with closing(cluster.consumer(group_id=topics.default_group)) as consumer:
        assert consumer.committed(TopicPartition(topics.input, 0)) is None


def test_a_fault_of_the_worker_stops_it_and_makes_no_dead_letters(monitor, cluster, topics, monkeypatch):
    ids = produce(cluster, topics.input, mixed_values(6))
    with monkeypatch.context() as patch:
        patch.setattr(monitor.engine, "rows", None)
        with pytest.raises(TypeError):
            drain(monitor, cluster, topics)
    drain(monitor, cluster, topics)
    assert assert_each_once(cluster, topics, ids).dead_letters == []


def test_a_member_that_lost_its_partitions_cannot_commit_and_leaves_no_open_transaction(monitor, cluster, topics):
    ids = produce(cluster, topics.input, mixed_values(10))
    with open_batch_reader(cluster, topics, SMALL) as zombie:
        while not (batch := zombie.next_batch(threading.Event())):
            pass
    drain(monitor, cluster, topics)
    with closing(Committer(cluster, zombie.member, WorkerConfig(topics, topics.default_group), 2**20)) as committer:
        committer.connect()
        outputs = [Output(topics.alerts, None, b'{"id": "from the zombie"}')]
        with pytest.raises(BrokerError):
            committer.commit(Transaction(outputs, {Partition(topics.input, 0): 1}, {}, batch.membership))
    with closing(cluster.admin()) as admin:
        ongoing = [
            transaction
            for listed in admin.list_transactions(state_filters=["Ongoing"]).values()
            for transaction in listed
        ]
    assert not [
        transaction for transaction in ongoing if transaction.transactional_id.startswith(f"{topics.default_group}.")
    ]
    assert b"zombie" in b"".join(record.value for record in consume(cluster, topics.alerts, "read_uncommitted"))
    assert_each_once(cluster, topics, ids)


def test_a_join_that_outlasts_a_short_poll_is_taken_up_again(cluster, topics, monkeypatch):
    monkeypatch.setattr("lpath_stream.kafka.cluster.METADATA_AGE_MS", 100)
    with open_batch_reader(cluster, topics, SMALL) as reader, closing(cluster.admin()) as admin:
        reader.next_batch(threading.Event(), wait=False)
        admin.create_partitions({topics.input: NewPartitions(4)})
        wait_until(
            lambda: (
                reader.next_batch(threading.Event(), wait=False) or (reader.joined and len(reader.member.owned()) == 4)
            ),
            20,
        )


def test_a_partition_that_a_rebalance_left_without_an_owner_is_assigned(monitor, cluster, topics, monkeypatch):
    ids = produce(cluster, topics.input, mixed_values(6))
    assign, first = CooperativeStickyAssignor.assign, iter([True])

    def hold_back_once(assignor, *arguments):
        found = assign(assignor, *arguments)
        if next(first, False):
            found = {name: type(own)(assignor.version, [(topics.input, [0, 1])], b"") for name, own in found.items()}
        return found

    monkeypatch.setattr(CooperativeStickyAssignor, "assign", hold_back_once)
    monkeypatch.setattr("lpath_stream.kafka.client_fixes.FOLLOW_UP_SECONDS", 0.5)
    with running_worker(monitor, cluster, topics) as totals:
        wait_until(lambda: totals["records"] == len(ids), 30)
    assert_each_once(cluster, topics, ids)


def test_a_partition_that_no_broker_knows_yet_is_waited_for(monitor, cluster, topics, monkeypatch):
    ids = produce(cluster, topics.input, mixed_values(6))
    offsets, failures = KafkaConsumer.beginning_offsets, iter([True])

    def offsets_or_fail(client, partitions, **keywords):
        if client.config["group_id"] and next(failures, False):
            raise KeyError(partitions[0])
        return offsets(client, partitions, **keywords)

    monkeypatch.setattr(KafkaConsumer, "beginning_offsets", offsets_or_fail)
    drain(monitor, cluster, topics)
    assert next(failures, None) is None
    assert_each_once(cluster, topics, ids)


def test_a_batch_slower_than_the_poll_interval_is_not_committed_unfenced(monitor, cluster, topics, monkeypatch):
    ids = produce(cluster, topics.input, mixed_values(20))
    judge = Streams.judge
    monkeypatch.setattr("lpath_stream.worker.batch_reader.POLL_INTERVAL_MS", 3000)

    def judge_while_another_takes_over(self, *arguments):
        monkeypatch.setattr(Streams, "judge", judge)
        assert drain(monitor, cluster, topics)["records"] == 20
        return judge(self, *arguments)

    monkeypatch.setattr(Streams, "judge", judge_while_another_takes_over)
    assert drain(monitor, cluster, topics)["records"] == 0
    assert_each_once(cluster, topics, ids)


def test_a_batch_that_is_slow_to_decode_is_committed_in_parts(monitor, cluster, topics, monkeypatch):
    ids = produce(cluster, topics.input, mixed_values(8))
    monkeypatch.setattr("lpath_stream.worker.decoding.decoder.BATCH_SECONDS", 0)
    assert drain(monitor, cluster, topics, batch=BatchLimits(wait_ms=200))["batches"] == 8
    assert_each_once(cluster, topics, ids)


def test_batches_shrink_until_they_fit_the_poll_interval(monitor, cluster, topics, monkeypatch):
    ids = produce(cluster, topics.input, mixed_values(8), partition=0)
    judge = Streams.judge
    monkeypatch.setattr("lpath_stream.worker.batch_reader.POLL_INTERVAL_MS", 2000)
    monkeypatch.setattr(
        Streams, "judge", lambda *arguments: time.sleep(len(arguments[3].records) / 2) or judge(*arguments)
    )
    assert drain(monitor, cluster, topics, session_timeout=2, batch=BatchLimits(wait_ms=200))["batches"] >= 2
    assert_each_once(cluster, topics, ids)


def test_a_joining_worker_takes_only_what_it_must_and_the_rest_stay_put(cluster, topics):
    class Revoked(ConsumerRebalanceListener):
        def on_partitions_revoked(self, partitions):
            revoked.extend(partitions)

        def on_partitions_assigned(self, partitions):
            pass

    def settle(reader, counts):
        while len(reader.member.client.assignment()) not in counts or not reader.joined:
            reader.next_batch(threading.Event())

    revoked = []
    with open_batch_reader(cluster, topics, SMALL) as first, open_batch_reader(cluster, topics, SMALL) as second:
        first.member.client.subscribe([topics.input], listener=Revoked())
        settle(first, [3])
        with ThreadPoolExecutor() as threads:
            joining = threads.submit(settle, second, [1, 2])
            while not joining.done():
                first.next_batch(threading.Event())
        assert set(revoked) == second.member.client.assignment()
        assert len(first.member.client.assignment() | set(revoked)) == 3


def test_a_worker_that_hangs_says_where(monitor, cluster, topics, monkeypatch, caplog):
    produce(cluster, topics.input, mixed_values(1))
    judge = Streams.judge

    def hang_until_noticed(self, *arguments):
        wait_until(lambda: any(getattr(record, "stage", None) == "score" for record in caplog.records), 20)
        return judge(self, *arguments)

    monkeypatch.setattr("lpath_stream.worker.health.watchdog.SLOW_SECONDS", 0.3)
    monkeypatch.setattr(Streams, "judge", hang_until_noticed)
    assert drain(monitor, cluster, topics)["records"] == 1


def test_workers_join_and_leave_in_mid_stream(monitor, cluster, topics):
    values, ids = mixed_values(60), []

    def feed_until(condition):
        def feed():
            ids.extend(produce(cluster, topics.input, values))
            return condition()

        wait_until(feed)

    with running_worker(monitor, cluster, topics, batch=SMALL) as first:
        feed_until(lambda: first["records"])
        with running_worker(monitor, cluster, topics, batch=SMALL) as second:
            feed_until(lambda: second["records"])
        wait_until(lambda: first["records"] + second["records"] >= len(ids))
    assert_each_once(cluster, topics, ids)


def test_a_broker_that_crashes_inside_a_commit_and_comes_back(monitor, kafka, tmp_path, monkeypatch, caplog):
    """It fails on a broker with KAFKA-20734, which forgets the abort."""
    topics, commit = Topics("images"), KafkaProducer.commit_transaction
    # After a crash, the broker's old session must expire before it may register again.
    settings = {"broker.session.timeout.ms": 3000, "broker.heartbeat.interval.ms": 300}
    with LocalBroker(tmp_path, settings=settings) as broker:
        cluster = Cluster(broker.address)
        with TopicAdmin(cluster) as admin:
            admin.ensure(topics.input, 2)
        ids = produce(cluster, topics.input, mixed_values(40))

        def kill_the_broker_then_commit(producer):
            monkeypatch.setattr(KafkaProducer, "commit_transaction", commit)
            broker.kill()
            commit(producer)

        monkeypatch.setattr(KafkaProducer, "commit_transaction", kill_the_broker_then_commit)
        with running_worker(monitor, cluster, topics, batch=SMALL, session_timeout=3) as totals:
            wait_until(lambda: "going back to the last commit" in caplog.text and not broker.running)
            broker.start()
            wait_until(lambda: totals["records"] >= 20)
        drain(monitor, cluster, topics)
        assert_each_once(cluster, topics, ids)

        flags = ("--topic", topics.input, "--bootstrap-servers", broker.address, "--out", tmp_path / "log")
        prelude = "from lpath_stream.kafka import topic_reader; topic_reader.CHECK_SECONDS = 1"
        with command("archive", *flags, "--follow", "--flush-seconds", 0.1, prelude=prelude) as archiver:
            read_until(archiver.stderr, '"rows": 36')
            broker.stop()
            read_until(archiver.stderr, "Still trying")
            broker.start()
            produce(cluster, topics.input, mixed_values(4))
            drain(monitor, cluster, topics)
            read_until(archiver.stderr, '"rows": 40')

"""The log stays true when groups, offsets and topics change under it, on real Apache Kafka."""

import gc
import threading
import weakref
from collections import Counter
from contextlib import closing, suppress
from unittest.mock import Mock

import numpy as np
import pyarrow.parquet as pq
import pytest
from kafka import OffsetAndMetadata, TopicPartition
from kafka.errors import KafkaError, KafkaTimeoutError

from lpath_stream import LPathError, UsageError
from lpath_stream.kafka.client_fixes import current_topic_id
from lpath_stream.kafka.consumer import Commit, Consumer, Partition, TopicChangedError
from lpath_stream.kafka.failures import BrokerError
from lpath_stream.kafka.topic_admin import TopicAdmin, printed_id
from lpath_stream.kafka.topic_reader import TopicReader
from lpath_stream.log.archive.writer import Archive
from lpath_stream.log.topic_names import Topics
from lpath_stream.operations.archive import Copying, archive_topics
from lpath_stream.worker.batch_reader import BatchReader
from lpath_stream.worker.config import WorkerConfig
from lpath_stream.worker.settings import BatchLimits
from lpath_stream.worker.startup import run_worker
from tests.kafka_tools import (
    assert_each_once,
    consume,
    delete_topic,
    drain,
    in_background,
    mixed_values,
    open_batch_reader,
    produce,
    recreate,
    wait_until,
    written,
)


def wait_until_no_fetch_is_under_way(reader):
    wait_until(lambda: not reader.member.client._fetcher._nodes_with_pending_fetch_requests)


def test_a_second_group_needs_its_own_prefix(monitor, cluster, topics):
    ids = produce(cluster, topics.input, mixed_values(10))
    drain(monitor, cluster, topics)
    with pytest.raises(UsageError, match=r"would double that log.*--output-prefix"):
        drain(monitor, cluster, topics, group="canary")
    canary = Topics(topics.input, f"{topics.input}-canary")
    drain(monitor, cluster, canary, group="canary")
    assert_each_once(cluster, topics, ids)
    assert {row["group"] for row in assert_each_once(cluster, canary, ids).rows} == {"canary"}
    assert drain(monitor, cluster, topics, group="heir", take_over=True)["records"] == 10


def test_a_second_prefix_needs_its_own_group(monitor, cluster, topics):
    produce(cluster, topics.input, mixed_values(3))
    drain(monitor, cluster, topics)
    with pytest.raises(UsageError, match=r"take input away.*--group"):
        drain(monitor, cluster, Topics(topics.input, f"{topics.input}-canary"))


def test_the_state_bears_witness_when_the_offsets_and_the_log_have_both_expired(monitor, cluster, topics):
    produce(cluster, topics.input, mixed_values(10))
    alerts = drain(monitor, cluster, topics)["alerts"]
    with closing(cluster.admin()) as admin:
        admin.delete_groups([topics.default_group])
    recreate(cluster, topics.features)
    with pytest.raises(LPathError, match=r"\.state' shows that .* offsets have expired"):
        drain(monitor, cluster, topics)
    assert len(consume(cluster, topics.alerts)) == alerts > 0


def test_a_group_whose_offsets_expired_does_not_log_everything_again(monitor, cluster, topics):
    ids = produce(cluster, topics.input, mixed_values(3))
    drain(monitor, cluster, topics)
    with closing(cluster.admin()) as admin:
        admin.delete_groups([topics.default_group])
    with pytest.raises(LPathError, match="offsets have expired"):
        drain(monitor, cluster, topics)
    assert_each_once(cluster, topics, ids)


def test_a_poll_that_times_out_keeps_nothing_of_its_caller(cluster, topics):
    def poll_beside_a_batch():
        batch = np.zeros(1)
        assert consumer.poll(50) == []
        return weakref.ref(batch)

    produce(cluster, topics.input, [b""])
    with closing(Consumer(cluster)) as consumer:
        consumer.assign([partition := Partition(topics.input, 0)])
        consumer.seek(partition, 0)
        wait_until(lambda: consumer.poll(100))
        gc.disable()
        try:
            assert [poll_beside_a_batch()() for _ in range(3)] == [None] * 3
        finally:
            gc.enable()


def test_a_committed_offset_past_the_end_stops_the_worker(monitor, cluster, topics):
    produce(cluster, topics.input, mixed_values(1))
    with closing(cluster.consumer(group_id=topics.default_group)) as consumer:
        consumer.commit({TopicPartition(topics.input, 0): OffsetAndMetadata(50)})
    with pytest.raises(LPathError, match="up to offset 50, but ends at 1"):
        drain(monitor, cluster, topics)


def test_retention_that_overtakes_a_running_worker_is_reported_and_recorded(
    monitor, cluster, topics, monkeypatch, caplog
):
    produce(cluster, topics.input, mixed_values(1))
    next_batch = BatchReader.next_batch

    def read_while_retention_runs(reader, *arguments, **keywords):
        if not (batch := next_batch(reader, *arguments, **keywords)):
            return None
        monkeypatch.setattr(BatchReader, "next_batch", next_batch)
        wait_until_no_fetch_is_under_way(reader)  # it would bring the records before they are deleted
        produce(cluster, topics.input, mixed_values(3), partition=0)
        with closing(cluster.admin()) as admin:
            admin.delete_records({TopicPartition(topics.input, 0): 3})
        return batch

    monkeypatch.setattr(BatchReader, "next_batch", read_while_retention_runs)
    drain(monitor, cluster, topics)
    (report,) = [record for record in caplog.records if "Retention deleted" in record.message]
    assert (report.first, report.last) == (1, 2)
    assert [(row["offset"], row["previous_offset"]) for row in written(cluster, topics).rows] == [(0, None), (3, 2)]
    (gap,) = written(cluster, topics).dead_letters
    assert (gap["error"], gap["previous_offset"], gap["offset"]) == ("input_lost", 0, 2)


def test_input_lost_while_no_worker_ran_is_recorded_once_even_if_nothing_follows(monitor, cluster, topics):
    produce(cluster, topics.input, mixed_values(1))
    drain(monitor, cluster, topics)
    produce(cluster, topics.input, mixed_values(5), partition=0)
    with closing(cluster.admin()) as admin:
        admin.delete_records({TopicPartition(topics.input, 0): 6})
    assert [drain(monitor, cluster, topics)["dead_letters"] for _ in range(2)] == [1, 0]
    assert "offsets 1 to 5" in written(cluster, topics).dead_letters[0]["message"]


def test_no_client_of_ours_brings_a_deleted_topic_back(cluster, topics):
    """The broker creates topics in the order in which they were asked for."""
    gone, control = topics.input, f"{topics.input}-control"
    delete_topic(cluster, gone)
    with TopicAdmin(cluster) as admin:
        with closing(cluster.consumer()) as consumer, closing(cluster.producer(2**20, max_block_ms=500)) as producer:
            consumer.assign([TopicPartition(gone, 0)])
            with pytest.raises(KafkaError):
                consumer.end_offsets([TopicPartition(gone, 0)], timeout_ms=500)
            with pytest.raises(KafkaError):
                producer.partitions_for(gone)
        produce(cluster, control, [b"from a plain client, which creates its topic"])
        assert admin.find(gone) is None


def test_a_recreated_topic_stops_the_worker_and_is_then_logged_under_its_new_id(monitor, cluster, topics, monkeypatch):
    def noting_the_id(*arguments):
        known_ids.append(current_topic_id(*arguments))
        return known_ids[-1]

    known_ids = []
    monkeypatch.setattr("lpath_stream.kafka.consumer.current_topic_id", noting_the_id)
    produce(cluster, topics.input, mixed_values(3))
    totals, config = Counter(), WorkerConfig(topics, topics.default_group)
    with in_background(lambda stop: run_worker(monitor, cluster, config, stop, totals)) as worker:
        wait_until(lambda: totals["records"] == 3)
        delete_topic(cluster, topics.input)
        wait_until(lambda: printed_id(known_ids[-1]) is None)  # the worker has seen that it is gone
        with TopicAdmin(cluster) as admin:
            admin.ensure(topics.input, 3)
        produce(cluster, topics.input, mixed_values(6))
        with pytest.raises(LPathError, match="deleted and created again"):
            worker.result(60)
    drain(monitor, cluster, topics)
    rows = written(cluster, topics).rows
    assert len(rows) == len({(row["topic_id"], row["id"]) for row in rows}) == 9


def test_a_topic_that_was_recreated_between_two_polls_stops_the_worker(cluster, topics):
    def is_refused():
        try:
            reader.next_batch(threading.Event())
        except BrokerError:
            reader.rewind()  # as the worker does
        except TopicChangedError:
            return True
        return False

    produce(cluster, topics.input, [b"x"], partition=0)
    with open_batch_reader(cluster, topics, BatchLimits()) as reader:
        wait_until(lambda: reader.next_batch(threading.Event()))
        wait_until_no_fetch_is_under_way(reader)
        recreate(cluster, topics.input)
        wait_until(is_refused, 20)


@pytest.mark.parametrize("refilled_at_once", [False, True])
def test_an_archive_keeps_the_rows_of_a_recreated_log_once(
    monitor, cluster, topics, tmp_path, monkeypatch, refilled_at_once
):
    """The archive is held up meanwhile, so that it never sees the topic missing."""
    add, has_read, go_on = Archive.add, threading.Event(), threading.Event()

    def add_and_hold(archive, *arguments):
        add(archive, *arguments)
        if archive.added["rows"] == 3:
            has_read.set()
            assert go_on.wait(90)

    def log_more():
        added = produce(cluster, topics.input, mixed_values(6), partition=0)
        drain(monitor, cluster, topics, batch=BatchLimits(images=1))  # past the old log's end
        return added

    ids = produce(cluster, topics.input, mixed_values(3), partition=0)
    drain(monitor, cluster, topics)
    monkeypatch.setattr(Archive, "add", add_and_hold)
    with in_background(lambda stop: archive_topics(cluster, topics, tmp_path, Copying(True, 600), stop)) as following:
        wait_until(has_read.is_set)
        recreate(cluster, topics.features)
        ids += log_more() if refilled_at_once else []
        go_on.set()
        with pytest.raises(LPathError, match="deleted and created again"):
            following.result(60)
    ids += [] if refilled_at_once else log_more()
    archive_topics(cluster, topics, tmp_path, Copying(), threading.Event())
    assert sorted(pq.read_table(tmp_path / "features")["id"].to_pylist()) == sorted(ids)


def test_records_are_read_again_when_their_topic_could_not_be_confirmed(cluster, topics, monkeypatch):
    produce(cluster, topics.input, [b"x"] * 6)
    with TopicAdmin(cluster) as admin, TopicReader(cluster, [admin.find(topics.input)], admin) as reader:
        with monkeypatch.context() as patch:
            patch.setattr(admin, "find", Mock(side_effect=BrokerError("injected")))
            with pytest.raises(BrokerError, match="injected"):
                list(reader.until_end())
        assert sum(map(len, reader.until_end())) == 6


def test_a_rewind_does_not_trust_an_offset_request_that_timed_out(cluster, topics):
    def next_batch():
        while not (batch := reader.next_batch(threading.Event())):
            pass
        return batch

    produce(cluster, topics.input, [b"x"] * 2, partition=0)
    with open_batch_reader(cluster, topics, BatchLimits(images=1)) as reader:
        first = next_batch()
        unanswered = reader.member.client._coordinator._offset_fetch_futures
        while not unanswered:
            with suppress(KafkaTimeoutError):
                reader.member.client.committed(TopicPartition(topics.input, 0), timeout_ms=0)
        (request,) = unanswered.values()
        wait_until(lambda: request.is_done)
        reader.member.commit({Partition(topics.input, 0): Commit(first.records[0].offset + 1, "")})
        reader.rewind()
        assert next_batch().records[0].offset == 1

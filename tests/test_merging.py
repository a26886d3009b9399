"""A source is one source, however its topic is keyed; and the group's state outlasts its surroundings."""

import json
import time
from contextlib import closing
from dataclasses import replace

import pytest
from kafka import KafkaProducer
from kafka.admin import NewPartitions

import lpath_stream as api
from lpath_stream.demo.cameras import knock
from lpath_stream.errors import UsageError
from lpath_stream.kafka.consumer import GroupMember
from lpath_stream.kafka.failures import BrokerError
from lpath_stream.kafka.topic_admin import TopicAdmin
from lpath_stream.log.signing import load_signing_key, make_keys
from lpath_stream.stream.rules import IncidentRules
from lpath_stream.worker.config import Labels
from lpath_stream.worker.settings import BatchLimits
from tests.camera_streams import jpegs
from tests.kafka_tools import consume, drain, produce, recreate, running_worker, wait_until
from tests.logs import rewrite
from tests.pictures import encode, normal_images, static_images
from tests.test_golden import BUNDLES

BY_HEADER, BY_KEY = Labels(source="header:customer"), Labels(source="key")


@pytest.fixture(scope="module")
def camera():
    return api.Monitor.load(BUNDLES["camera"], device="cpu")


def send_spread(cluster, topic, images, customer):
    with KafkaProducer(bootstrap_servers=cluster.bootstrap_servers) as producer:
        count = len(producer.partitions_for(topic))
        for index, image in enumerate(images):
            headers = [("customer", customer.encode())]
            producer.send(topic, encode(image), b"request-%d" % index, headers, partition=index % count)


def incidents(cluster, topics):
    return [json.loads(record.value) for record in consume(cluster, topics.incidents)]


def told(cluster, topics):
    return [(found["source"], found["kind"], found["state"]) for found in incidents(cluster, topics)]


def replay(monitor, cluster, topics):
    found = api.replay(monitor.bundle, topic=topics.input, bootstrap_servers=cluster.bootstrap_servers)
    return found.verified, found.unchecked_incidents + found.unchecked_verdicts + found.unordered


def test_a_spread_source_pages_once_across_workers_and_restarts_and_replays(monitor, cluster, topics, tmp_path):
    public_key, _ = make_keys(tmp_path / "log.key")
    key = load_signing_key(tmp_path / "log.key")
    send_spread(cluster, topics.input, normal_images(30, seed=4), "healthy")
    drain(monitor, cluster, topics, labels=BY_HEADER, key=key)
    with (
        running_worker(monitor, cluster, topics, labels=BY_HEADER, key=key, session_timeout=3) as first,
        running_worker(monitor, cluster, topics, labels=BY_HEADER, key=key, session_timeout=3) as second,
    ):
        seeds = iter(range(100, 1000))

        def both_have_worked():
            send_spread(cluster, topics.input, normal_images(3, seed=next(seeds)), "healthy")
            time.sleep(0.3)
            return first["records"] and second["records"]

        wait_until(both_have_worked)
        send_spread(cluster, topics.input, static_images(24), "broken")  # too few for any one partition
        wait_until(lambda: first["incidents"] + second["incidents"])
    send_spread(cluster, topics.input, normal_images(900, seed=5), "broken")
    drain(monitor, cluster, topics, labels=BY_HEADER, key=key)

    opened, closed = incidents(cluster, topics)
    assert told(cluster, topics) == [("broken", "drift", "open"), ("broken", "drift", "closed")]
    assert (opened["incident_id"], opened["key"][:8], opened["share"] > 0.8) == (
        closed["incident_id"],
        "request-",
        True,
    )
    kafka = {"topic": topics.input, "bootstrap_servers": cluster.bootstrap_servers}
    examples = api.read_log(id=opened["examples"], **kafka)
    assert {(row["source"], row["is_ood"]) for row in examples.to_pylist()} == {("broken", True)}
    assert replay(monitor, cluster, topics) == (True, 0)

    api.archive(out=(log := tmp_path / "log"), **kafka)
    found = api.replay(monitor.bundle, log, public_key=[public_key])
    assert (found.verified, found.unchecked_incidents, found.unordered) == (True, 0, 0)
    rewrite(log, "incidents", lambda row: [row | {"share": 0.01, "seal": None}])
    assert api.replay(monitor.bundle, log).incident_mismatches == 2
    rewrite(log, "incidents", lambda row: [])
    found = api.replay(monitor.bundle, log, public_key=[public_key])
    assert (found.incident_mismatches, found.tampered > 0) == (2, True)
    rewrite(log, "order", lambda row: [])
    found = api.replay(monitor.bundle, log, public_key=[public_key])
    assert (found.incident_mismatches, found.lacks_order) == (0, True)


def test_a_backlog_is_merged_in_order_of_time(monitor, cluster, topics, monkeypatch):
    monkeypatch.setattr("lpath_stream.worker.batch_reader.MERGE_BACKLOG_SECONDS", 60)  # for a slow machine
    send_spread(cluster, topics.input, [*normal_images(1500, seed=4), *static_images(60)], "a")
    drain(monitor, cluster, topics, labels=BY_HEADER, batch=BatchLimits(images=520))
    assert told(cluster, topics) == [("a", "drift", "open")]
    assert replay(monitor, cluster, topics) == (True, 0)


def test_a_source_whose_partition_lags_is_not_silent(monitor, cluster, topics):
    now = int(time.time() * 1000)
    with KafkaProducer(bootstrap_servers=cluster.bootstrap_servers) as producer:
        for index, image in enumerate(normal_images(260)):
            fields = {"headers": [("customer", b"ab"[index % 2 :][:1])], "partition": index % 2}
            producer.send(topics.input, encode(image), timestamp_ms=now + 500 * (index - 260), **fields)
            if index == 59:
                producer.flush()
                drain(monitor, cluster, topics, labels=BY_HEADER)
    drain(monitor, cluster, topics, labels=BY_HEADER, batch=BatchLimits(images=100))  # a partition at a time
    assert told(cluster, topics) == []


def test_a_spread_source_falls_silent_once(monitor, cluster, topics):
    send_spread(cluster, topics.input, normal_images(90), "a")
    with running_worker(monitor, cluster, topics, labels=BY_HEADER, incidents=IncidentRules(silent_after=1)) as totals:
        wait_until(lambda: totals["incidents"])
    assert told(cluster, topics) == [("a", "silent", "open")]
    assert replay(monitor, cluster, topics) == (True, 0)


def test_changing_the_source_rule_leaves_no_incident_open(monitor, cluster, topics):
    send_spread(cluster, topics.input, static_images(30), "a")
    drain(monitor, cluster, topics, labels=BY_HEADER)
    produce(cluster, topics.input, [*map(encode, static_images(30))], partition=1)
    drain(monitor, cluster, topics, labels=BY_KEY, exit_when_idle=0.6)
    produce(cluster, topics.input, [*map(encode, normal_images(3))])
    drain(monitor, cluster, topics)
    assert sorted(told(cluster, topics)) == [
        (name, "drift", state) for name in ("a", "camera") for state in ("closed", "open")
    ]
    assert replay(monitor, cluster, topics) == (True, 0)


def test_a_topic_that_grows_from_one_partition_is_merged_from_then_on(monitor, cluster, topics, monkeypatch):
    monkeypatch.setattr("lpath_stream.kafka.cluster.METADATA_AGE_MS", 300)
    topics = replace(topics, input=f"{topics.input}-one")
    with TopicAdmin(cluster) as admin:
        admin.ensure(topics.input, 1)
        produce(cluster, topics.input, [*map(encode, normal_images(3))])
        with running_worker(monitor, cluster, topics) as totals, closing(cluster.admin()) as client:
            wait_until(lambda: totals["records"] == 3)
            client.create_partitions({topics.input: NewPartitions(4)})
            wait_until(lambda: admin.find(topics.repartition))
            send_spread(cluster, topics.input, static_images(24), "a")
            wait_until(lambda: totals["incidents"])
    assert told(cluster, topics) == [(None, "drift", "open")]


def test_a_worker_that_would_watch_otherwise_is_refused_and_loses_nothing(monitor, camera, cluster, topics):
    produce(cluster, topics.input, jpegs("pagoda", 0, 104) + jpegs("pagoda", 104, 14, knock), partition=0)
    with running_worker(camera, cluster, topics, labels=BY_KEY) as totals:
        wait_until(lambda: totals["incidents"])
        with pytest.raises(UsageError, match="have --source-from key, and this one has no --source-from"):
            drain(camera, cluster, topics)
    produce(cluster, topics.input, jpegs("pagoda", 118, 2, knock), partition=0)
    with pytest.raises(UsageError, match=r"comes from a bundle of the profile camera.*--take-over"):
        drain(monitor, cluster, topics, labels=BY_KEY)
    drain(camera, cluster, topics, labels=BY_KEY)

    recreate(cluster, topics.input)
    produce(cluster, topics.input, jpegs("pagoda", 120, 10), partition=0)
    drain(camera, cluster, topics, labels=BY_KEY)
    opened, closed = incidents(cluster, topics)
    assert (opened["kind"], closed["incident_id"]) == ("moved", opened["incident_id"])
    assert (closed["reasons"][0]["text"], closed["topic_id"] != opened["topic_id"]) == (
        "the view is back in place",
        True,
    )
    assert replay(camera, cluster, topics) == (True, 0)


def test_cameras_that_cannot_be_told_apart_or_are_spread_are_refused(camera, cluster, topics):
    with KafkaProducer(bootstrap_servers=cluster.bootstrap_servers) as producer:
        for index, frame in enumerate(jpegs("lake", 0, 60)):
            fields = {"headers": [("customer", b"door")], "partition": index % 3, "timestamp_ms": 10**12 + index}
            producer.send(topics.input, frame, b"ab"[index % 2 :][:1], **fields)
    with pytest.raises(UsageError, match=r"several keys that take turns.*--source-from key"):
        drain(camera, cluster, topics)
    with pytest.raises(UsageError, match="'door' come in several partitions at once"):
        drain(camera, cluster, topics, labels=BY_HEADER)


def test_a_folder_that_is_sent_is_one_camera_in_order_of_number(camera, cluster, topics, tmp_path):
    kafka = {"topic": f"{topics.input}-sent", "bootstrap_servers": cluster.bootstrap_servers}
    for number, frame in enumerate(jpegs("lake", 0, 100) + [encode(0 * normal_images(1)[0])] * 15, 1):
        (tmp_path / f"frame_{number}.jpg").write_bytes(frame)
    api.send(tmp_path, **kafka)
    api.Worker(camera, source_from="key", exit_when_idle=0.3, **kafka).run()
    found = [notice for notice in api.read_alerts(follow=False, **kafka) if isinstance(notice, api.Incident)]
    assert [(each.source, each.kind, each.message["offset"]) for each in found] == [(str(tmp_path), "exposure", 108)]


def test_without_transactions_a_repeated_batch_still_pages_once(monitor, cluster, topics, monkeypatch):
    send_spread(cluster, topics.input, static_images(30), "a")
    commit, failures = GroupMember.commit, iter([True, False, True])

    def commit_or_fail(*arguments):
        if next(failures, False):
            raise BrokerError("lost")
        commit(*arguments)

    monkeypatch.setattr(GroupMember, "commit", commit_or_fail)
    drain(monitor, cluster, topics, labels=BY_HEADER, delivery="at-least-once")
    assert len({found["incident_id"] for found in incidents(cluster, topics)}) == 1

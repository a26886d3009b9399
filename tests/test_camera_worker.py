"""Cameras on real Apache Kafka: their memory, `accept`, and silence when the whole topic stops."""

import signal

import pytest

import lpath_stream as api
from lpath_stream.demo.cameras import knock
from tests.camera_streams import camera_monitor, jpegs, told
from tests.kafka_tools import assert_each_once, command, produce, wait_until
from tests.pictures import normal_images

KILLED_IN_THIRD_COMMIT = """
import itertools, os, signal
from kafka import KafkaProducer
step, calls = KafkaProducer.send_offsets_to_transaction, itertools.count(1)
def step_then_die(*arguments):
    step(*arguments)
    if next(calls) == 3:
        os.kill(os.getpid(), signal.SIGKILL)
KafkaProducer.send_offsets_to_transaction = step_then_die
"""


@pytest.fixture(scope="module")
def bundles(tmp_path_factory, monitor):
    folder = tmp_path_factory.mktemp("bundles")
    camera_monitor().save(folder / "camera")
    monitor.save(folder / "default")
    return folder


@pytest.fixture
def kafka_settings(cluster, topics):
    return {"topic": topics.input, "bootstrap_servers": cluster.bootstrap_servers}


def incidents(kafka_settings):
    return list(api.read_alerts(only="incidents", follow=False, **kafka_settings))


def drain(monitor, kafka_settings, **settings):
    api.Worker(monitor, source_from="key", exit_when_idle=0.3, batch_size=8, **kafka_settings, **settings).run()


def assert_replays(bundles, kafka_settings, incident_messages):
    found = api.replay(bundles, **kafka_settings)
    assert (found.verified, found.unchecked_verdicts, found.unchecked_incidents) == (True, 0, 0), found
    assert found.incidents == incident_messages


def test_memory_survives_a_kill_and_a_rebalance(bundles, cluster, topics, kafka_settings):
    ids = produce(
        cluster, topics.input, [*jpegs("pagoda", 96, 6), *jpegs("pagoda", 102, 24, knock)], key=b"a", partition=1
    )
    flags = ["--topic", topics.input, "--bootstrap-servers", cluster.bootstrap_servers, "--source-from", "key"]
    flags += ["--batch-size", 5, "--session-timeout", 3, "--threads", 1]
    with command("run", bundles / "camera", *flags, prelude=KILLED_IN_THIRD_COMMIT) as process:
        process.communicate(timeout=120)
    assert process.returncode == -signal.SIGKILL
    with api.Worker(camera_monitor(), source_from="key", **kafka_settings) as first:
        wait_until(lambda: first.totals["records"] == 20)
        second = api.Worker(camera_monitor(), source_from="key", **kafka_settings).start()
    try:
        ids += produce(cluster, topics.input, jpegs("pagoda", 126, 10), key=b"a", partition=1)
        wait_until(lambda: second.totals["records"] == 10)
    finally:
        second.stop()
    assert_each_once(cluster, topics, ids)
    assert told(incidents(kafka_settings)) == [("a", "moved", "open"), ("a", "moved", "closed")]
    assert_replays(bundles, kafka_settings, 2)


def test_accept_makes_a_moved_camera_normal_on_the_running_worker(bundles, cli, kafka_settings, monkeypatch):
    monkeypatch.setenv("LPATH_TOPIC", kafka_settings["topic"])
    monkeypatch.setenv("LPATH_BOOTSTRAP_SERVERS", kafka_settings["bootstrap_servers"])
    assert "profile `camera`" in cli("accept", "--source", "a").err
    with api.Worker(camera_monitor(), source_from="key", **kafka_settings) as worker:
        api.send([*jpegs("pagoda", 92, 4), *jpegs("pagoda", 96, 12, knock)], key="a", **kafka_settings)
        status, out, _ = cli("accept", "--source", "a")
        assert (status, "CLOSED" in out, "moved of a: an operator accepted" in out) == (0, True, True)
        api.send(jpegs("pagoda", 108, 40, knock), key="a", **kafka_settings)
        assert told(api.accept(source="a", **kafka_settings)) == [("a", "accepted", "closed")]
        monkeypatch.setattr("lpath_stream.operations.accept.ANSWER_SECONDS", 0.5)
        status, _, err = cli("accept", "--source", "misspelt")
        assert (status, "spelled as in the incident" in err, worker.totals["incidents"]) == (1, True, 1)
    assert_replays(bundles, kafka_settings, 3)


def test_a_request_waits_for_a_worker_and_is_taken_once_at_its_place(bundles, kafka_settings):
    api.send([*jpegs("pagoda", 92, 4), *jpegs("pagoda", 96, 12, knock)], key="a", **kafka_settings)
    drain(camera_monitor(), kafka_settings)
    api.send(jpegs("pagoda", 108, 3, knock), key="a", **kafka_settings)
    assert api.accept(source="a", **kafka_settings) == []
    for start in (111, 115):
        api.send(jpegs("pagoda", start, 4, knock), key="a", **kafka_settings)
        drain(camera_monitor(), kafka_settings)
    _, closed = incidents(kafka_settings)
    assert (closed.message["trigger"], closed.message["offset"]) == ("accept", 18)
    assert_replays(bundles, kafka_settings, 2)


def test_a_topic_that_stops_is_noticed_and_that_replays(bundles, cluster, topics, kafka_settings):
    produce(cluster, topics.input, jpegs("pagoda", 96, 22), key=b"a", partition=0, timestamp_ms=0)
    with api.Worker(camera_monitor(), source_from="key", silent_after=0.5, **kafka_settings) as worker:
        wait_until(lambda: worker.totals["incidents"] == 1)
    produce(cluster, topics.input, jpegs("pagoda", 118, 1), key=b"a", partition=0, timestamp_ms=0)
    drain(camera_monitor(), kafka_settings)
    assert told(found := incidents(kafka_settings)) == [("a", "silent", "open"), ("a", "silent", "closed")]
    assert [incident.message["trigger"] for incident in found] == ["idle", "record"]
    assert_replays(bundles, kafka_settings, 2)


def test_a_lone_source_of_photos_that_stops_is_noticed_too(bundles, monitor, kafka_settings):
    api.send(normal_images(22, seed=3), key="a", **kafka_settings)
    with api.Worker(monitor, source_from="key", silent_after=0.5, **kafka_settings) as worker:
        wait_until(lambda: worker.totals["incidents"] == 1)
    api.send(normal_images(1), key="a", **kafka_settings)
    drain(monitor, kafka_settings)
    assert told(incidents(kafka_settings)) == [("a", "silent", "open"), ("a", "silent", "closed")]
    assert_replays(bundles, kafka_settings, 2)


def test_a_bundle_of_the_other_kind_that_takes_over_closes_what_was_open(bundles, monitor, kafka_settings):
    api.send([normal_images(1)[0]] * 20, key="a", **kafka_settings)
    drain(monitor, kafka_settings)
    api.send([*jpegs("pagoda", 92, 4), *jpegs("pagoda", 96, 12, knock)], key="a", **kafka_settings)
    drain(camera_monitor(), kafka_settings, take_over=True)
    api.send(normal_images(1), key="a", **kafka_settings)
    drain(monitor, kafka_settings, take_over=True)
    expected = [("a", kind, state) for kind in ("frozen", "moved") for state in ("open", "closed")]
    assert told(incidents(kafka_settings)) == expected
    assert_replays(bundles, kafka_settings, 4)

"""`doctor`, and what the worker checks of a cluster, on real Kafka. The rights are in test_security.py."""

import json
import re
import socket
import time
from contextlib import closing

import pytest
from kafka.protocol.broker_version_data import BrokerVersionData

from lpath_stream import LPathError, doctor
from lpath_stream.kafka.local.broker import free_port
from lpath_stream.kafka.topic_admin import TopicAdmin
from tests.kafka_tools import assert_each_once, drain, mixed_values, produce, running_worker, wait_until
from tests.pictures import encode, normal_images, static_images

NORMAL = [encode(image) for image in normal_images(8, seed=3)]


@pytest.fixture
def problems(monitor, cluster, topics):
    def run(bundle=monitor, topic=topics.input, **settings):
        checks = doctor(bundle, topic, **{"bootstrap_servers": cluster.bootstrap_servers, **settings}).checks
        return [f"{c.status} {c.name}: {c.message}" for c in checks if c.status != "ok" and c.name != "memory"]

    return run


def test_it_passes_with_the_settings_of_run_and_creates_nothing(cli, bundle, cluster, topics, tmp_path):
    produce(cluster, topics.input, NORMAL)
    (config := tmp_path / "a.toml").write_text(f"[run]\ntopic = '{topics.input}'\nevidence = true\n")
    call = ("doctor", bundle, "--config", config, "--bootstrap-servers", cluster.bootstrap_servers)
    status, out, _ = cli(*call, "--json")
    result = json.loads(out)
    assert (status, result["passed"]) == (0, True)
    assert {"name": "output", "status": "ok", "message": f"{topics.evidence} will be created."} in result["checks"]
    assert result["checks"][-1] == {"name": "verdicts", "status": "ok", "message": "0 of 8 images would be flagged."}
    with closing(cluster.admin()) as admin:
        assert [name for name in admin.list_topics() if name.startswith(topics.input)] == [topics.input]
        assert topics.default_group not in str(admin.list_groups()) + str(admin.list_transactions())
    status, out, _ = cli(*call, "--topic", topics.input + "x", "--device", "tpu")
    assert (status, out.count("FAILED"), f"Did you mean '{topics.input}'?" in " ".join(out.split())) == (1, 2, True)


def test_it_leaves_a_running_worker_alone_and_finds_a_second_group(problems, monitor, cluster, topics, caplog):
    ids = produce(cluster, topics.input, NORMAL)
    with running_worker(monitor, cluster, topics) as totals, closing(cluster.admin()) as admin:
        wait_until(lambda: totals["records"] == len(ids))
        wait_until(lambda: len(admin.list_group_offsets(topics.default_group)[topics.default_group]) == 4)  # merged
        time.sleep(0.6)
        before = admin.describe_groups([topics.default_group]), admin.list_group_offsets(topics.default_group)
        assert problems() == []
        (second,) = problems(group="other")
        assert (admin.describe_groups([topics.default_group]), admin.list_group_offsets(topics.default_group)) == before
        ids += produce(cluster, topics.input, NORMAL)
        wait_until(lambda: totals["records"] == len(ids))
    assert second.startswith("failed group")
    assert "--output-prefix" in second
    assert "going back to the last commit" not in caplog.text
    assert_each_once(cluster, topics, ids)


@pytest.mark.parametrize(
    ("values", "settings", "expected"),
    [
        ([], {}, "warning messages: .* has no message"),
        ([*NORMAL * 3, *[b"12345"] * 9], {}, "failed messages: 8 of .* would be dead letters.*--frame-shape"),
        (mixed_values(8), {}, "warning messages: 1 of the newest 8"),
        ([encode(image) for image in static_images(3)], {}, "warning verdicts: 3 of 3 images .* fit on images"),
        (NORMAL, {"source_from": "header:camera"}, "warning sources: 8 of them have no header:camera"),
        (NORMAL, {"message_format": "avro"}, "failed messages: .*needs --schema-registry-url"),
    ],
)
def test_the_newest_messages_are_tried(problems, cluster, topics, values, settings, expected):
    produce(cluster, topics.input, values)
    (problem,) = problems(**settings)
    assert re.match(expected, problem)


def test_outputs_that_would_lose_records_are_named(problems, cluster, topics):
    produce(cluster, topics.input, NORMAL)
    with TopicAdmin(cluster) as admin:
        admin.ensure(topics.features, 1, {"cleanup.policy": "compact", "retention.ms": "-1"})
        admin.ensure(topics.alerts, 1, {"max.message.bytes": "1000"})
        admin.ensure(topics.state, 1)
    compacted, small, state = problems()
    assert re.match("failed output: .*features has cleanup.policy=compact.* Set it to delete", compacted)
    assert re.match("warning output: .*alerts takes only 1,000 bytes", small)
    assert re.match("warning output: .*state has cleanup.policy=delete", state)


def test_a_metrics_port_that_is_taken_is_a_warning(problems, cluster, topics):
    produce(cluster, topics.input, NORMAL)
    with socket.create_server(("127.0.0.1", 0)) as taken:
        (problem,) = problems(metrics_port=taken.getsockname()[1])
    assert re.match("warning metrics: .* is in use", problem)


def test_one_failure_hides_no_other(problems, tmp_path, monkeypatch):
    monkeypatch.setattr("lpath_stream.kafka.cluster.CONNECT_SECONDS", 0.3)
    found = problems(tmp_path, signing_key=tmp_path / "key", bootstrap_servers=f"127.0.0.1:{free_port(0)}")
    names = ["failed bundle", "skipped device", "failed signing", "failed connection", "skipped messages"]
    assert [problem.partition(":")[0] for problem in found] == names


def test_a_broker_that_cant_fence_is_refused_and_one_that_may_lose_transactions_is_named(
    problems, monitor, cluster, topics, monkeypatch, caplog
):
    def answer_as(release):  # by the client's record of what that release answered
        monkeypatch.setattr("kafka.KafkaAdminClient.get_broker_version_data", lambda *_: BrokerVersionData(release))

    produce(cluster, topics.input, NORMAL)
    answer_as((2, 4))
    with pytest.raises(LPathError, match=r"before 2\.5.*--delivery at-least-once"):
        drain(monitor, cluster, topics)
    assert [problem[:14] for problem in problems()] == ["failed brokers"]
    answer_as((2, 5))
    assert problems() == []
    answer_as((4, 3))
    assert drain(monitor, cluster, topics)["records"] == len(NORMAL)
    assert "KAFKA-20734" in caplog.text


def test_a_topic_is_created_without_a_refused_tuning_but_never_without_its_policy(cluster, topics, caplog):
    with TopicAdmin(cluster) as admin:
        admin.ensure(topics.state, 1, {"cleanup.policy": "compact", "segment.bytes": "1"})
        wait_until(lambda: admin.topic_configs(topics.state).get("cleanup.policy") == "compact")
        assert "trying without segment.bytes" in caplog.text
        with pytest.raises(LPathError, match=r"Invalid value shred for configuration cleanup\.policy"):
            admin.ensure(topics.alerts, 1, {"cleanup.policy": "shred"})

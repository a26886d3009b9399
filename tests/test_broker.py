from contextlib import closing

import psutil
import pytest

from lpath_stream.kafka.cluster import Cluster
from lpath_stream.kafka.local.jars import KafkaUnavailableError, find_kafka
from lpath_stream.kafka.topic_admin import TopicAdmin
from tests.kafka_tools import command, consume, is_listening, produce, read_until, wait_until


@pytest.mark.long
def test_broker_keeps_its_topics_and_never_outlives_its_command(kafka, cli, tmp_path, monkeypatch):
    arguments = ("broker", "--port", 0, "--data-dir", tmp_path / "données, 1")
    with command(*arguments) as first:
        word, address = first.stdout.readline().split()
        assert word == "ready"
        with TopicAdmin(Cluster(address)) as admin:
            admin.ensure("kept", 1)
        produce(Cluster(address), "kept", [b"value"])
        assert "Another broker is using" in cli(*arguments).err
        assert "Choose another --port" in cli("broker", "--port", address.split(":")[1]).err
        first.terminate()
        assert first.wait(60) == 0
    assert not is_listening(address)
    assert "Pass --nodes 1" in cli(*arguments, "--nodes", 3).err

    (tmp_path / "libs").symlink_to(kafka.jars)
    monkeypatch.setenv("KAFKA_HOME", str(tmp_path))
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "unused"))
    with command(*arguments) as second:
        address = second.stdout.readline().split()[1]
        assert [record.value for record in consume(Cluster(address), "kept")] == [b"value"]
        second.kill()
    wait_until(lambda: not is_listening(address))
    assert not (tmp_path / "unused").exists()


@pytest.mark.long
def test_three_nodes_replicate_and_the_command_ends_when_two_are_lost(kafka):
    with command("broker", "--port", 0, "--nodes", 3) as broker:
        cluster = Cluster(broker.stdout.readline().split()[1])
        with TopicAdmin(cluster) as admin, closing(cluster.admin()) as client:
            admin.ensure("kept", 1)
            wait_until(lambda: client.describe_topics(["kept"])[0]["partitions"])
            (partition,) = client.describe_topics(["kept"])[0]["partitions"]
        assert sorted(partition["isr_nodes"]) == [1, 2, 3]
        first, second, _ = (node.children()[0] for node in psutil.Process(broker.pid).children())
        first.kill()
        read_until(broker.stderr, "A node has stopped, and the others go on")
        second.kill()
        read_until(broker.stderr, "has lost too many nodes")
        assert broker.wait(60) == 1
    assert not any(map(is_listening, cluster.bootstrap_servers.split(",")))


def test_a_new_topic_is_waited_for_when_another_broker_has_not_heard_of_it(cluster, topics, monkeypatch):
    find, is_behind = TopicAdmin.find, iter([True] * 3)
    monkeypatch.setattr(TopicAdmin, "find", lambda admin, name: None if next(is_behind, False) else find(admin, name))
    with TopicAdmin(cluster) as admin:
        assert admin.ensure(topics.alerts, 2).partitions == 2


def test_without_java_the_error_says_how_to_get_it(monkeypatch, tmp_path):
    monkeypatch.setenv("PATH", str(tmp_path))
    monkeypatch.delenv("JAVA_HOME", raising=False)
    with pytest.raises(KafkaUnavailableError, match=r"needs Java.*apt install"):
        find_kafka()


def test_without_maven_the_error_says_how_to_get_it(kafka, monkeypatch, tmp_path):
    monkeypatch.setattr("lpath_stream.kafka.local.jars._find_java", lambda: kafka.java)
    monkeypatch.setenv("PATH", str(tmp_path))
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    monkeypatch.delenv("KAFKA_HOME", raising=False)
    with pytest.raises(KafkaUnavailableError, match=r"fetched with Maven.*KAFKA_HOME"):
        find_kafka()


def test_a_wrong_kafka_home_is_named(kafka, monkeypatch, tmp_path):
    monkeypatch.setenv("KAFKA_HOME", str(tmp_path))
    with pytest.raises(KafkaUnavailableError, match="has no libs/"):
        find_kafka()

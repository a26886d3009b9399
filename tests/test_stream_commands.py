"""`send`, `run`, `alerts`, `archive` and `replay`, as a user runs them on real Apache Kafka."""

import json
from contextlib import closing

import numpy as np
import pyarrow.parquet as pq
import pytest

from lpath_stream.kafka.topic_admin import TopicAdmin
from lpath_stream.worker.settings import BatchLimits
from tests.kafka_tools import command, consume, drain, mixed_values, produce, read_until, wait_until
from tests.pictures import encode, normal_images, static_images, write_folder


@pytest.fixture(autouse=True)
def _kafka_settings(cluster, topics, monkeypatch):
    monkeypatch.setenv("LPATH_BOOTSTRAP_SERVERS", cluster.bootstrap_servers)
    monkeypatch.setenv("LPATH_TOPIC", topics.input)


def test_the_whole_job(cli, bundle, tmp_path):
    folder = write_folder(tmp_path / "images", normal_images(40, seed=2))
    np.save(folder / "static.npy", static_images(5))
    (folder / "broken.jpg").write_bytes(b"no image")
    scored = [json.loads(line) for line in cli("score", bundle, folder).out.splitlines()]
    flagged = sorted(line["id"] for line in scored if line.get("is_ood"))

    assert cli("send", folder, "--topic", "made-by-send").out == "Sent 46 images to made-by-send\n"
    assert cli("run", bundle, "--topic", "made-by-send", "--exit-when-idle", 0).status == 0
    alerts = cli("alerts", "--topic", "made-by-send", "--no-follow", "--json").out.splitlines()
    assert sorted(json.loads(line)["key"] for line in alerts) == flagged
    assert (
        "Added 45 feature rows and 1 dead letter"
        in cli("archive", "--topic", "made-by-send", "--out", tmp_path / "log").out
    )
    for log in ([tmp_path / "log"], ["--topic", "made-by-send"]):
        status, out, _ = cli("replay", bundle, *log, "--json")
        result = json.loads(out)
        assert (status, result["rows"], result["mismatches"], result["alerts"]) == (0, 45, 0, len(flagged))


def test_the_rate_in_force_is_logged_and_replayed(cli, bundle, cluster, topics):
    produce(cluster, topics.input, [encode(image) for image in normal_images(60, seed=4)])
    cli("run", bundle, "--exit-when-idle", 0, "--false-alarm-rate", 0.5)
    result = json.loads(cli("replay", bundle, "--json").out)
    assert result["mismatches"] == 0
    assert 15 < result["alerts"] == result["logged_alerts"]


def test_send_names_what_is_too_large_and_sends_the_rest(cli, cluster, tmp_path):
    with TopicAdmin(cluster) as admin:
        admin.ensure("small", 1, {"max.message.bytes": "5000"})
    folder = write_folder(tmp_path, [*normal_images(20), np.vstack(static_images(3))])
    status, out, err = cli("send", folder, "--topic", "small", "--key", "camera-1")
    assert (status, out) == (1, "Sent 20 images to small; 1 could not be sent\n")
    assert "0020.png" in err
    assert "max.message.bytes" in err
    records = consume(cluster, "small")
    assert [record.value for record in records] == [path.read_bytes() for path in sorted(folder.iterdir())[:20]]
    assert {record.key for record in records} == {b"camera-1"}


def test_alerts_follows_from_now_on_or_from_the_beginning(monitor, cluster, topics):
    static = [encode(static_images(1)[0])]
    produce(cluster, topics.input, static, key=b"earlier")
    drain(monitor, cluster, topics)
    with command("alerts") as new, command("alerts", "--from-beginning", "--json") as every:
        read_until(new.stderr, "Reading alerts")
        produce(cluster, topics.alerts, [b"stray", b'{"id": "x", "p_value": null}'])
        produce(cluster, topics.input, static, key=b"later")
        drain(monitor, cluster, topics)
        assert "  later  p=" in new.stdout.readline()
        assert [json.loads(every.stdout.readline())["key"] for _ in range(2)] == ["earlier", "later"]
        new.terminate()
        assert new.wait(30) == 0


def test_archive_adds_only_what_is_new(cli, monitor, cluster, topics, tmp_path):
    ids = []
    for _ in range(2):
        ids += produce(cluster, topics.input, mixed_values(20))
        drain(monitor, cluster, topics)
        assert "Added 18 feature rows and 2 dead letters" in cli("archive", "--out", tmp_path).out
    assert "Added 0 feature rows" in cli("archive", "--out", tmp_path).out
    archived = [pq.read_table(tmp_path / name)["id"].to_pylist() for name in ("features", "dead-letters")]
    assert sorted(archived[0] + archived[1]) == sorted(ids)


KILL_AT_A_FILE_OPERATION = """
import itertools, os
from lpath_stream.log.archive import checkpoint, writer as archive
archive.MAX_BUFFERED_BYTES, calls = 1, itertools.count()
def killing(step):
    return lambda *arguments: os.kill(os.getpid(), 9) if next(calls) == {1} else step(*arguments)
os.{0} = killing(os.{0})
"""
NO_ROOM = "import resource; resource.setrlimit(resource.RLIMIT_FSIZE, (3000, 3000))"


def test_archive_out_of_disk_or_killed_leaves_whole_files_and_each_row_once(cli, monitor, cluster, topics, tmp_path):
    ids = produce(cluster, topics.input, mixed_values(100))
    drain(monitor, cluster, topics, batch=BatchLimits(images=2))
    with command("archive", "--out", tmp_path, prelude=NO_ROOM) as process:
        assert "Make room" in process.communicate(timeout=60)[1]
    assert not list((tmp_path / "_drafts").iterdir())
    for operation, call, files_in_view in (
        ("fsync", 0, 0),  # while it writes a draft
        ("replace", 0, 0),  # before the checkpoint
        ("replace", 2, 1),  # after the checkpoint, when one file has been renamed into view
        ("replace", 0, 1),  # while the next run recovers
    ):
        with command("archive", "--out", tmp_path, prelude=KILL_AT_A_FILE_OPERATION.format(operation, call)) as process:
            assert process.wait(60) == -9
        tables = [pq.read_table(file) for file in tmp_path.glob("[!_]*/*/*")]
        assert len(tables) == files_in_view
        assert all(table.num_rows for table in tables)
    assert cli("archive", "--out", tmp_path).status == 0
    archived = [pq.read_table(tmp_path / name)["id"].to_pylist() for name in ("features", "dead-letters")]
    assert sorted(archived[0] + archived[1]) == sorted(ids)


def test_archive_follows_and_takes_on_added_partitions(monitor, cluster, topics, tmp_path):
    def archived():
        return len(pq.read_table(tmp_path / "features")) if any(tmp_path.glob("features/*/*")) else 0

    produce(cluster, topics.input, mixed_values(5))
    drain(monitor, cluster, topics)
    segment = consume(cluster, topics.features)[0].value
    prelude = (
        "from lpath_stream.kafka import cluster, topic_reader\n"
        "topic_reader.CHECK_SECONDS = 0.5; cluster.METADATA_AGE_MS = 500"
    )
    with command("archive", "--out", tmp_path, "--follow", "--flush-seconds", 0.2, prelude=prelude) as process:
        wait_until(lambda: archived() == 5)
        with closing(cluster.admin()) as admin:
            admin.create_partitions({topics.features: 4})
            wait_until(lambda: len(admin.describe_topics([topics.features])[0]["partitions"]) == 4)
        produce(cluster, topics.features, [segment], partition=3)
        wait_until(lambda: archived() > 5)
        process.terminate()
        assert process.wait(30) == 0
    assert archived() <= 7


def test_a_stray_message_in_the_log_fails_replay_and_is_kept_by_archive(
    cli, monitor, bundle, cluster, topics, tmp_path
):
    produce(cluster, topics.input, mixed_values(5))
    drain(monitor, cluster, topics)
    produce(cluster, topics.features, [b"stray"])
    status, out, _ = cli("replay", bundle)
    assert status == 1
    assert f"NOT VERIFIED: {topics.features}/0/" in out
    assert cli("archive", "--out", tmp_path).status == 1
    assert [path.read_bytes() for path in tmp_path.glob("_unreadable/*")] == [b"stray"]


def test_reading_before_any_worker_ran_says_so(cli, bundle, tmp_path):
    for arguments in (("replay", bundle), ("archive", "--out", tmp_path), ("alerts", "--no-follow")):
        status, _, err = cli(*arguments)
        assert status == 1
        assert "The worker creates it" in err

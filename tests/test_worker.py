"""What the worker writes, on real Apache Kafka."""

import base64
import hashlib
import json
import subprocess
import threading
import time
import tracemalloc
from pathlib import Path

import confluent_kafka
import jsonschema
import numpy as np
import pytest
from kafka import KafkaConsumer, KafkaProducer

from lpath_stream import LPathError
from lpath_stream.kafka.local.broker import JAVA_OPTIONS
from lpath_stream.kafka.topic_admin import TopicAdmin
from lpath_stream.log.segments import decode_message
from lpath_stream.log.topic_names import Topics
from lpath_stream.worker.config import Labels
from lpath_stream.worker.settings import BatchLimits
from tests.kafka_tools import assert_each_once, consume, drain, mixed_values, open_batch_reader, produce, written
from tests.pictures import encode, normal_images, static_images

STATIC = encode(static_images(1)[0])


def validate(name, message):
    schema = json.loads((Path(__file__).parents[1] / f"docs/schemas/{name}.schema.json").read_text())
    jsonschema.validate(message, schema)
    return set(message) - set(schema["properties"])


def test_every_record_gets_a_row_or_a_dead_letter_in_the_published_form(monitor, cluster, topics):
    values = mixed_values(100)
    ids = produce(cluster, topics.input, values, timestamp_ms=1_700_000_000_123)
    drain(monitor, cluster, topics, batch=BatchLimits(images=16))
    rows, alerts, dead_letters = assert_each_once(cluster, topics, ids)

    assert {letter["id"]: letter["error"] for letter in dead_letters} == dict.fromkeys(ids[7::10], "not_an_image")
    assert {alert["id"] for alert in alerts} >= set(ids[3::10])
    assert {record.key for record in consume(cluster, topics.alerts)} == {b"camera"}
    assert (alerts[0]["timestamp"], alerts[0]["model_id"]) == ("2023-11-14T22:13:20.123Z", monitor.model_id)
    assert not any(validate("alert", alert) for alert in alerts)
    assert not any(validate("dead-letter", letter) for letter in dead_letters)
    for row in rows:
        value = values[ids.index(row["id"])]
        assert row["image_sha256"] == hashlib.sha256(value).hexdigest()
        assert row["score"] == pytest.approx(monitor.score(value)[0].score, rel=1e-2)
    spelled = {"timestamp": alerts[0]["timestamp"], "key": "camera", "headers": {}}
    assert validate("feature-row", rows[0] | spelled) == set(monitor.bundle.scorer.statistics)


@pytest.mark.long
def test_kafkas_own_tools_read_the_alerts_and_agree_on_the_topic_id(monitor, kafka, cluster, topics):
    def java(tool, *arguments):
        line = kafka.command(
            f"org.apache.kafka.tools.{tool}",
            "--bootstrap-server",
            cluster.bootstrap_servers,
            *arguments,
            java_options=JAVA_OPTIONS,
        )
        return subprocess.run(line, capture_output=True, text=True, check=True, timeout=120).stdout

    ids = produce(cluster, topics.input, [STATIC] * 4)
    drain(monitor, cluster, topics)
    flags = ("--from-beginning", "--isolation-level", "read_committed", "--max-messages", "4")
    printed = java("consumer.ConsoleConsumer", "--topic", topics.alerts, *flags)
    alerts = [json.loads(line) for line in printed.splitlines() if line.startswith("{")]
    assert sorted(alert["id"] for alert in alerts) == sorted(ids)
    assert f"TopicId: {alerts[0]['topic_id']}" in java("TopicCommand", "--describe", "--topic", topics.input)


def test_odd_keys_headers_and_timestamps_do_not_stop_the_stream(monitor, cluster, topics):
    envelope = {"image": base64.b64encode(STATIC).decode()}
    headers = [("trace", b"\xff\xfe"), ("camera", "caméra 1".encode()), ("private", b"x")]
    ids = produce(cluster, topics.input, [json.dumps(envelope).encode()], key=b"\x00\xff", headers=headers)
    ids += produce(cluster, topics.input, [STATIC], key=b"\x01" * 900_000)
    ids += produce(cluster, topics.input, [STATIC], key=None)
    ids += produce(cluster, topics.input, [None])
    drain(monitor, cluster, topics, labels=Labels(("trace", "absent"), "header:camera"))
    found = assert_each_once(cluster, topics, ids)
    binary, huge, keyless = sorted(found.alerts, key=lambda alert: alert["offset"])

    assert not validate("input", envelope)
    assert not validate("alert", binary)
    assert (binary["key"], binary["headers"]) == ({"base64": "AP8="}, {"trace": {"base64": "//4="}})
    assert (binary["source"], binary["truncated"]) == ("caméra 1", False)
    assert binary["image_sha256"] == keyless["image_sha256"]
    assert (len(huge["key"]), huge["truncated"], keyless["key"], keyless["source"]) == (4096, True, None, None)
    assert [letter["error"] for letter in found.dead_letters] == ["empty"]


def test_a_timestamp_past_the_year_9999_becomes_null(monitor, cluster):
    topics = Topics("nanoseconds")
    with TopicAdmin(cluster) as admin:
        admin.ensure(topics.input, 1, {"message.timestamp.after.max.ms": str(2**63 - 1)})
    produce(cluster, topics.input, [STATIC], timestamp_ms=time.time_ns())
    drain(monitor, cluster, topics)
    assert written(cluster, topics).alerts[0]["timestamp"] is None


def test_a_header_name_that_is_not_utf8_loses_no_record(monitor, cluster, topics):
    class BadName(str):
        def encode(self, *arguments):
            return b"\xff\xfe"

    with KafkaProducer(bootstrap_servers=cluster.bootstrap_servers, linger_ms=500, batch_size=10**6) as producer:
        for name in ("fine", BadName("xx"), "fine"):
            producer.send(topics.input, STATIC, partition=0, headers=[(name, b"v")])
    drain(monitor, cluster, topics)
    assert len(assert_each_once(cluster, topics, [f"{topics.input}/0/{offset}" for offset in range(3)]).rows) == 3


def test_every_compression_codec_is_read(monitor, cluster, topics):
    ids = []
    for codec in ("gzip", "snappy", "lz4", "zstd"):
        ids += produce(cluster, topics.input, [encode(normal_images(1)[0] // 64, "BMP")], {"compression_type": codec})
    drain(monitor, cluster, topics)
    assert len(assert_each_once(cluster, topics, ids).rows) == 4


def test_what_another_client_writes_is_read_with_null_headers_and_large_records(monitor, cluster, topics):
    large = encode(np.tile(normal_images(1)[0], (50, 50, 1)), "BMP")
    for codec in ("none", "gzip", "snappy", "lz4", "zstd"):
        settings = {"bootstrap.servers": cluster.bootstrap_servers, "message.max.bytes": 2**24}
        producer = confluent_kafka.Producer({**settings, "compression.type": codec})
        producer.produce(topics.input, large, partition=0, headers=[("trace", None), ("", b"")])
        assert producer.flush(30) == 0
    drain(monitor, cluster, topics, labels=Labels(("trace",), "header:trace"))
    rows = assert_each_once(cluster, topics, [f"{topics.input}/0/{offset}" for offset in range(5)]).rows
    assert [(row["headers"], row["source"]) for row in rows] == [([("trace", None)], None)] * 5


def test_a_compressed_backlog_is_unpacked_no_faster_than_it_is_used(cluster, topics):
    produce(cluster, topics.input, [bytes(2**19)] * 200, {"compression_type": "zstd"})
    tracemalloc.start()
    try:
        with open_batch_reader(cluster, topics, BatchLimits(bytes=2**20)) as reader:
            while not reader.next_batch(threading.Event()):
                pass
        assert tracemalloc.get_traced_memory()[1] < 20 * 2**20
    finally:
        tracemalloc.stop()


def test_long_keys_and_headers_are_cut_to_fit_small_topics(monitor, cluster, topics):
    with TopicAdmin(cluster) as admin:
        for name, limit in {topics.features: 10_000, topics.alerts: 2000, topics.dead_letters: 1500}.items():
            admin.ensure(name, 1, {"max.message.bytes": str(limit)})
    noise = np.random.default_rng(0).bytes(9000)
    headers = [(str(index), noise[index * 1000 :]) for index in range(8)]
    ids = produce(cluster, topics.input, mixed_values(10), key=b"\x01" * 5000, headers=headers)
    drain(monitor, cluster, topics, labels=Labels(tuple(dict(headers))))
    assert all(entry["truncated"] for kind in assert_each_once(cluster, topics, ids) for entry in kind)


def test_an_idle_worker_waits_in_its_polls_and_commits_nothing(monitor, cluster, topics, monkeypatch):
    poll, waits = KafkaConsumer.poll, []

    def counted(self, *arguments, **keywords):
        if self.config["group_id"]:
            waits.append(keywords["timeout_ms"])
        return poll(self, *arguments, **keywords)

    monkeypatch.setattr(KafkaConsumer, "poll", counted)
    assert drain(monitor, cluster, topics, exit_when_idle=1)["batches"] == 0
    assert sum(waits) / len(waits) >= 100


def test_aborted_input_is_not_scored_and_the_chain_bridges_the_gap(monitor, cluster, topics):
    with KafkaProducer(bootstrap_servers=cluster.bootstrap_servers, transactional_id=topics.input) as producer:
        producer.init_transactions()
        for end in (producer.commit_transaction, producer.abort_transaction, producer.commit_transaction):
            producer.begin_transaction()
            producer.send(topics.input, STATIC, partition=0).get(30)
            end()
    drain(monitor, cluster, topics)
    assert_each_once(cluster, topics, [f"{topics.input}/0/0", f"{topics.input}/0/4"])


def test_segments_fit_a_feature_topic_with_a_small_limit(monitor, cluster, topics):
    with TopicAdmin(cluster) as admin:
        admin.ensure(topics.features, 1, {"max.message.bytes": "12000"})
    ids = produce(cluster, topics.input, mixed_values(250))
    drain(monitor, cluster, topics)
    assert_each_once(cluster, topics, ids)


@pytest.mark.parametrize(
    ("limits", "sizes"),
    [
        (BatchLimits(images=4, wait_ms=1000), [4, 4, 2]),
        (BatchLimits(bytes=3500, wait_ms=1000), [3, 3, 3, 1]),
        (BatchLimits(bytes=10, wait_ms=1000), [1] * 10),
        (BatchLimits(wait_ms=1000), [10]),
    ],
)
def test_a_batch_closes_by_count_bytes_or_deadline(cluster, topics, limits, sizes):
    produce(cluster, topics.input, [bytes(1000)] * 10)
    found = []
    with open_batch_reader(cluster, topics, limits) as reader:
        while sum(found) < 10:
            batch = reader.next_batch(threading.Event())
            found += [len(batch.records)] if batch else []
    assert found == sizes


def test_images_of_many_patches_make_small_batches(cluster, topics):
    produce(cluster, topics.input, [bytes(1000)] * 10)
    with open_batch_reader(cluster, topics, BatchLimits(wait_ms=5000)) as reader:
        while not (batch := reader.next_batch(threading.Event(), patches=4096)):
            pass
    assert len(batch.records) == 4


def test_a_worker_is_not_idle_while_it_holds_records_for_its_next_batch(monitor, cluster, topics):
    produce(cluster, topics.input, [STATIC] * 6, {"linger_ms": 200, "batch_size": 10**6}, partition=0)
    assert drain(monitor, cluster, topics, batch=BatchLimits(bytes=1), exit_when_idle=0)["batches"] == 6


def test_a_wrong_topic_is_named_with_the_nearest(monitor, cluster, topics, monkeypatch):
    monkeypatch.setattr("lpath_stream.worker.preflight.INPUT_WAIT_SECONDS", 0.1)
    with pytest.raises(LPathError, match=f"no topic '{topics.input}x'. Did you mean '{topics.input}'"):
        drain(monitor, cluster, Topics(f"{topics.input}x"))


def test_a_wide_topic_gets_a_narrow_feature_log_and_a_file_for_each_partition(monitor, cluster, topics):
    wide = Topics(f"{topics.input}-wide")
    with TopicAdmin(cluster) as admin:
        admin.ensure(wide.input, 33)
        ids = produce(cluster, wide.input, mixed_values(66))
        drain(monitor, cluster, wide)
        assert admin.find(wide.features).partitions == 1
    assert_each_once(cluster, wide, ids)
    for record in consume(cluster, wide.features):
        (partition,) = set(decode_message("features", record.value)["partition"].to_pylist())
        assert record.key == f"{wide.input}/{partition}".encode()

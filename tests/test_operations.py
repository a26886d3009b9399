"""Incidents, metrics, new bundles and the webhook, on real Apache Kafka."""

import base64
import io
import json
import shutil
import threading
import urllib.error
import urllib.request
from contextlib import closing

import numpy as np
import pytest
from kafka import KafkaAdminClient, KafkaProducer, OffsetAndMetadata, TopicPartition
from kafka.errors import RequestTimedOutError
from PIL import Image
from prometheus_client.parser import text_string_to_metric_families

from lpath_stream import LPathError, Monitor
from lpath_stream.kafka.local.broker import free_port
from lpath_stream.worker.config import BundlePlace, Labels
from lpath_stream.worker.health.metrics import Metrics
from lpath_stream.worker.reloading import Reloader
from lpath_stream.worker.settings import BatchLimits, HealthConfig
from lpath_stream.worker.streams import Streams
from tests.kafka_tools import assert_each_once, consume, drain, produce, running_worker, wait_until, written
from tests.logs import FORMAT_1
from tests.pictures import encode, normal_images, static_images
from tests.test_delivery import fail_once
from tests.test_worker import validate
from tests.web_server import web_server

NORMAL = [encode(image) for image in normal_images(700, seed=21)]
STATIC = [encode(image) for image in static_images(30)]
BY_KEY = Labels(source="key")


@pytest.fixture(autouse=True)
def _kafka_settings(cluster, topics, monkeypatch):
    monkeypatch.setenv("LPATH_BOOTSTRAP_SERVERS", cluster.bootstrap_servers)
    monkeypatch.setenv("LPATH_TOPIC", topics.input)


def incidents(cluster, topics):
    return [json.loads(record.value) for record in consume(cluster, topics.incidents)]


def get(port, route):
    try:
        with urllib.request.urlopen(f"http://127.0.0.1:{port}{route}", timeout=10) as answer:
            return answer.status, answer.read().decode()
    except urllib.error.HTTPError as error:
        return error.code, error.read().decode()
    except OSError:
        return None, ""


def scrape(port):
    families = text_string_to_metric_families(get(port, "/metrics")[1])
    return {
        " ".join([sample.name, *sample.labels.values()]): sample.value
        for family in families
        for sample in family.samples
    }


def test_an_incident_survives_restarts_and_a_failed_commit_and_replays(
    cli, monitor, bundle, cluster, topics, monkeypatch, tmp_path
):
    for values in (NORMAL[:100] + STATIC[:6], STATIC[6:12], STATIC[12:] + NORMAL[100:]):  # no 6 are enough
        produce(cluster, topics.input, values, partition=1)
        with monkeypatch.context() as patch:
            fail_once(patch, KafkaProducer, "commit_transaction", after_doing_it=False)
            drain(monitor, cluster, topics, labels=BY_KEY, batch=BatchLimits(images=104, wait_ms=100))
    opened, closed = incidents(cluster, topics)
    assert (opened["state"], opened["kind"], opened["source"], closed["state"]) == ("open", "drift", "camera", "closed")
    assert opened["incident_id"] == closed["incident_id"]
    assert 106 <= opened["offset"] < 130
    assert {row["incident_tests"].split()[0] for row in written(cluster, topics).rows} == {"since=0"}
    assert not validate("incident", opened)
    assert "2 incident messages" in cli("archive", "--out", tmp_path).out
    for log in ([tmp_path], []):
        result = json.loads(cli("replay", bundle, *log, "--json").out)
        assert (result["verified"], result["incidents"], result["unchecked_incidents"]) == (True, 2, 0)
    assert "INCIDENT OPEN" in cli("alerts", "--no-follow").out


def test_tests_start_afresh_and_say_so_when_the_state_is_gone(cli, monitor, bundle, cluster, topics, caplog):
    produce(cluster, topics.input, STATIC[:15], partition=0)
    drain(monitor, cluster, topics, labels=BY_KEY)
    with closing(cluster.consumer(group_id=topics.default_group)) as consumer:
        consumer.commit({TopicPartition(topics.input, 0): OffsetAndMetadata(15, f"{topics.prefix} state=0:999")})
    produce(cluster, topics.input, STATIC[15:], partition=0)
    drain(monitor, cluster, topics, labels=BY_KEY)
    assert "start afresh" in caplog.text
    result = json.loads(cli("replay", bundle, "--json").out)
    assert (result["verified"], result["incidents"], result["unchecked_incidents"]) == (True, 2, 0)


def test_alerts_carry_pictures_only_when_asked(monitor, cluster, topics):
    for thumbnails in (False, True):
        produce(cluster, topics.input, [STATIC[0], NORMAL[0]], partition=0)
        drain(monitor, cluster, topics, thumbnails=thumbnails)
    rows, (without, pictured), _ = written(cluster, topics)
    assert not {"thumbnail", "heat_map"} & without.keys()
    assert not validate("alert", pictured)
    assert [row["thumbnail"] for row in rows] == [None, None, pictured["thumbnail"], None]
    for name in ("thumbnail", "heat_map"):
        assert Image.open(io.BytesIO(base64.b64decode(pictured[name].partition(",")[2]))).size == (32, 32)


def test_metrics_count_and_the_routes_fail_while_the_loop_is_stuck(monitor, cluster, topics, monkeypatch):
    port, judge, go_on = free_port(0), Streams.judge, threading.Event()
    produce(cluster, topics.input, [*NORMAL[:10], *STATIC, b"no image"], partition=0)
    with running_worker(monitor, cluster, topics, health=HealthConfig(port, stuck_after=3)) as totals:
        wait_until(lambda: scrape(port).get("lpath_open_incidents drift") == 1 == totals["incidents"])
        expected = {"images_total": 40, "alerts_total": totals["alerts"], "dead_letters_total": 1, "batch_size_sum": 41}
        expected |= {"lag_records 0": 0, "incidents_total drift": 1, f"model_info {monitor.model_id}": 1, "ready": 1}
        assert {name: scrape(port)[f"lpath_{name}"] for name in expected} == expected
        assert 0 < scrape(port)["lpath_last_image_age_seconds 0"] < 60
        assert [get(port, route)[0] for route in ("/healthz", "/readyz", "/")] == [200, 200, 404]
        with pytest.raises(LPathError, match="Choose another --metrics-port"):
            drain(monitor, cluster, topics, health=HealthConfig(port))

        monkeypatch.setattr(Streams, "judge", lambda *arguments: go_on.wait(60) and judge(*arguments))
        produce(cluster, topics.input, NORMAL[:1])
        wait_until(lambda: get(port, "/healthz")[0] == 503)
        assert "stuck in the step score" in get(port, "/readyz")[1]
        go_on.set()
        wait_until(lambda: get(port, "/healthz")[0] == get(port, "/readyz")[0] == 200)


def test_a_new_bundle_goes_live_and_a_bad_one_does_not(cli, monitor, bundle, cluster, topics, tmp_path, monkeypatch):
    monkeypatch.setattr("lpath_stream.worker.reloading.LOOK_SECONDS", 0.05)
    port, live, ids = free_port(0), tmp_path / "live", []
    old, new = (
        shutil.copytree(path, tmp_path / "all" / name) for name, path in (("a", bundle), ("b", FORMAT_1 / "bundle"))
    )
    (shutil.copytree(new, tmp_path / "bad") / "scoring.safetensors").write_bytes(b"half")

    def point_at(target):
        (tmp_path / "next").symlink_to(target)
        (tmp_path / "next").replace(live)

    point_at(old)
    with running_worker(monitor, cluster, topics, reload_from=BundlePlace(live), health=HealthConfig(port)) as totals:
        for target, refused in ((tmp_path / "bad", 1), (new, 0)):
            point_at(target)
            wait_until(lambda refused=refused: scrape(port).get("lpath_bundle_refused") == refused)
            ids.extend(produce(cluster, topics.input, NORMAL[:5] + STATIC[:15], partition=0))
            wait_until(lambda: totals["records"] == len(ids) and totals["incidents"])
    models = [row["model_id"] for row in assert_each_once(cluster, topics, ids).rows]
    assert models == [monitor.model_id] * 20 + [Monitor.load(new).model_id] * 20
    result = json.loads(cli("replay", tmp_path / "all", "--json").out)
    assert (result["verified"], result["incidents"], result["unchecked_incidents"]) == (True, 1, 0)


def test_a_bundle_that_would_forget_the_sources_does_not_go_live(monitor, monkeypatch):
    monkeypatch.setattr("lpath_stream.worker.reloading.LOOK_SECONDS", 0)
    bundles = Reloader(monitor, BundlePlace(FORMAT_1.parent / "format-2/bundles/camera"), metrics := Metrics())
    assert bundles.current() is monitor
    assert metrics.registry.get_sample_value("lpath_bundle_refused") == 1


def test_the_webhook_is_retried_and_a_bookmark_loses_nothing(cli, monitor, cluster, topics, tmp_path, monkeypatch):
    monkeypatch.setattr("lpath_stream.operations.webhook.FIRST_WAIT_SECONDS", 0.01)
    produce(cluster, topics.input, STATIC, partition=0, key=b"<!channel> & <http://x|y>")
    drain(monitor, cluster, topics, labels=BY_KEY)
    statuses = iter([403, *[503] * 6, 500, 429, 200])
    with web_server(lambda request: (next(statuses), "ok")) as (url, requests):
        monkeypatch.setenv("LPATH_WEBHOOK_URL", f"{url}/services/secret")
        runs = [cli("alerts", "--no-follow", "--bookmark", tmp_path / "mark") for _ in range(4)]
    assert ([run.status for run in runs], len(requests), runs[-1].out) == ([1, 1, 0, 0], 10, "")
    assert not any("secret" in run.err for run in runs)
    assert requests[-1].headers["Content-Type"] == "application/json"
    assert "drift of &lt;!channel&gt; &amp; &lt;http://x|y&gt;" in json.loads(requests[-1].body)["text"]
    (card,) = [attachment["content"] for attachment in json.loads(requests[-1].body)["attachments"]]
    (run,) = card["body"][0]["inlines"]
    assert (run["type"], "drift of <!channel> & <http://x|y>" in run["text"]) == ("TextRun", True)


def test_a_passing_fault_of_the_broker_at_start_up_is_waited_out(monitor, cluster, topics, monkeypatch):
    faults, create = [RequestTimedOutError()], KafkaAdminClient.create_topics

    def flaky(*arguments, **keywords):
        if faults:
            raise faults.pop()
        return create(*arguments, **keywords)

    monkeypatch.setattr(KafkaAdminClient, "create_topics", flaky)
    produce(cluster, topics.input, NORMAL[:3])
    assert (drain(monitor, cluster, topics)["records"], faults) == (3, [])


def test_a_batch_that_several_decoders_share_keeps_its_order(monitor, cluster, topics, monkeypatch):
    monkeypatch.setattr("lpath_stream.worker.decoding.pool.LEAST_SHARE", 1)
    ids = produce(cluster, topics.input, [*NORMAL[:20], None, *STATIC[:9]], partition=0)
    drain(monitor, cluster, topics, decoders=3, batch=BatchLimits(wait_ms=200))
    scores = [row["score"] for row in assert_each_once(cluster, topics, ids).rows]
    assert scores == pytest.approx([verdict.score for verdict in monitor.score([*NORMAL[:20], *STATIC[:9]])], rel=1e-2)


def test_sources_get_metrics_of_their_own_only_when_asked_and_up_to_a_limit():
    def served(most):
        metrics = Metrics(most)
        metrics.by_source.count(["a", "b", "c", "a"], np.array([1, 1, 1, 0], bool), np.array([1, 0, 1, 0], bool))
        samples = (sample for family in metrics.registry.collect() for sample in family.samples)
        return {(s.name, s.labels["source"]): s.value for s in samples if "source" in s.labels and s.value in (1, 2)}

    assert served(0) == {}
    assert served(1) == {
        ("lpath_source_images_total", "a"): 1,
        ("lpath_source_alerts_total", "a"): 1,
        ("lpath_source_dead_letters_total", "a"): 1,
        ("lpath_source_images_total", ""): 2,
        ("lpath_source_alerts_total", ""): 1,
    }

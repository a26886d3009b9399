"""Evidence: which pictures are kept, their budget, and their way through Kafka into an archive."""

import io
import json
import shutil
from collections import Counter

import numpy as np
from kafka import KafkaProducer
from PIL import Image

import lpath_stream as api
from lpath_stream.inputs.previews import content_of
from lpath_stream.kafka.topic_admin import TopicAdmin
from lpath_stream.worker.outputs.writer import size_of
from lpath_stream.worker.pictures.rationing import HOUR_MS, Budget
from tests.kafka_tools import consume, drain, in_background, produce, wait_until
from tests.logs import outputs_for, store
from tests.pictures import encode, normal_images, static_images
from tests.test_delivery import fail_once
from tests.test_worker import validate
from tests.web_server import web_server

IMAGES = [*normal_images(200, seed=3), b"no image", *static_images(30)]
PLENTY = 1e9


def messages(outputs, topic):
    return [json.loads(output.value) for output in outputs if output.topic == topic]


def opened(uri):
    return Image.open(io.BytesIO(content_of(uri)[1]))


def test_it_has_each_alert_each_incident_and_a_few_normal_images(monitor):
    assert not messages(outputs_for(monitor, IMAGES), "t.evidence")
    outputs = outputs_for(monitor, IMAGES, batch_size=50, evidence_bytes_an_hour=PLENTY)
    evidence, alerts = ({m["offset"]: m for m in messages(outputs, f"t.{name}")} for name in ("evidence", "alerts"))
    by_role = {
        role: {at for at in evidence if evidence[at]["role"] == role} for role in ("alert", "incident", "sample")
    }
    assert by_role["incident"] == {message["offset"] for message in messages(outputs, "t.incidents")} != set()
    assert by_role["alert"] | by_role["incident"] == alerts.keys()
    assert 5 < len(by_role["sample"]) < 20
    for offset, message in evidence.items():
        assert not validate("evidence", message)
        assert np.abs(np.asarray(opened(message["picture"]), int) - IMAGES[offset]).mean() < 8
    assert opened(evidence[230]["heat_map"]).size == (32, 32)


def test_a_large_picture_is_kept_small_and_without_its_metadata(monitor):
    large = encode(Image.fromarray(static_images(1)[0]).resize((1600, 900), 0), "JPEG", comment=b"private")
    (message,) = messages(outputs_for(monitor, [large], evidence_bytes_an_hour=PLENTY), "t.evidence")
    assert opened(message["picture"]).size == (533, 300)
    assert b"private" not in content_of(message["picture"])[1]


def test_a_flood_keeps_to_the_budget_and_leaves_room_for_other_sources(monitor):
    sources = ["flood"] * 299 + ["quiet"]
    outputs = outputs_for(monitor, static_images(600), 20, sources=sources, evidence_bytes_an_hour=300_000)
    assert sum(size_of(output) for output in outputs if output.topic == "t.evidence") <= 300_000
    kept = Counter((message["source"], message["role"]) for message in messages(outputs, "t.evidence"))
    assert (kept["quiet", "alert"], kept["flood", "incident"]) == (2, 1)
    assert 5 < kept["flood", "alert"] < 50
    assert len(messages(outputs, "t.alerts")) == 600


def test_the_budget_holds_over_hours_and_comes_back():
    budget = Budget(1e6)
    spent = [10_000 * budget.take(str(now % 700), 10_000, now) for now in range(0, 5 * HOUR_MS, 3001)]
    assert 5e6 < sum(spent) <= 6e6
    assert sum(spent[-1200:]) > 0.8e6


def test_deleting_the_evidence_leaves_the_log_verified(monitor, tmp_path):
    log = store(tmp_path / "log", outputs_for(monitor, IMAGES, evidence_bytes_an_hour=PLENTY))
    assert len(api.read_log(log, "evidence")) > 30
    shutil.rmtree(log / "evidence")
    assert api.replay(monitor, log).verified
    assert len(api.read_log(log, "evidence")) == 0


def test_it_is_committed_with_its_batch_and_archived_once(monitor, cluster, topics, tmp_path, monkeypatch):
    kafka = {"bootstrap_servers": cluster.bootstrap_servers}
    produce(cluster, topics.input, [encode(IMAGES[0])], partition=0)
    drain(monitor, cluster, topics)
    with TopicAdmin(cluster) as admin:
        assert admin.find(topics.evidence) is None
    with in_background(lambda stop: api.archive(topics.input, tmp_path, stop, follow=True, flush_seconds=0.1, **kafka)):
        wait_until(lambda: (tmp_path / "features").exists())
        ids = produce(cluster, topics.input, [encode(image) for image in IMAGES[-20:]], partition=0)
        fail_once(monkeypatch, KafkaProducer, "send_offsets_to_transaction", after_doing_it=False)
        api.Worker(monitor, topics.input, evidence=True, batch_size=8, exit_when_idle=0.3, **kafka).run()
        wait_until(lambda: len(api.read_log(tmp_path, "evidence")) >= 20)
    assert len(consume(cluster, topics.evidence, "read_uncommitted")) > 20
    assert api.archive(topics.input, tmp_path, **kafka)["pictures"] == 0
    assert api.read_log(tmp_path, "evidence")["id"].to_pylist() == ids

    with web_server(lambda request: (200, "ok")) as (url, requests):
        (incident,) = api.read_alerts(topics.input, only="incidents", follow=False, webhook_url=url, **kafka)
    assert json.loads(requests[0].body)["text"].endswith(f"http://127.0.0.1:8750/#/incident/{incident.incident_id}")

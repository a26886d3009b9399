"""What commit 625aa6c stored still opens and means the same.

Its workers ran on two topics: `line` with the bundle `small-images`, and `cameras` with `camera`. `logs` and `topics`
hold what they had written when they stopped, and `resumed.json` what they then made of each topic's next records.
"""

import base64
import io
import json
import shutil
import struct
import zlib
from contextlib import closing
from dataclasses import asdict, replace
from pathlib import Path

import numpy as np
import pyarrow.parquet as pq
import pytest
from kafka import KafkaProducer, OffsetAndMetadata, TopicPartition
from PIL import Image

import lpath_stream as api
from lpath_stream.kafka.topic_admin import TopicAdmin
from tests.logs import rewrite

FORMAT_2 = Path(__file__).parent / "fixtures/format-2"
BUNDLES, LOGS, KEY = FORMAT_2 / "bundles", FORMAT_2 / "logs", FORMAT_2 / "key.pub"
VERDICTS, RESUMED = (json.loads((FORMAT_2 / f"{name}.json").read_text()) for name in ("verdicts", "resumed"))
# CPUs round differently: the networks in single precision, and the scorer in double.
MEASURED, EXACT = {"rel": 1e-4, "abs": 1e-3}, {"rel": 1e-9, "abs": 0}
SCORED = {"rel": 0.01, "abs": 0.02}  # from statistics that were measured again
LABELS = {f"line/0/{offset}": "fine" if offset < 35 else "real" for offset in range(25, 46)}  # 46 was taken back


def column(verdicts, name):
    return [verdict[name] for verdict in verdicts]


def stored(topic):
    return pq.read_table(FORMAT_2 / f"topics/{topic}.parquet").to_pylist()


def restore(cluster, topic, records):
    """Each at its offset, since commits point to offsets. Fillers stand for transactions' markers."""
    by_offset = {record["offset"]: record for record in records}
    with TopicAdmin(cluster) as admin:
        admin.ensure(topic, 1, {"retention.ms": "-1"})  # the records are old
    with KafkaProducer(bootstrap_servers=cluster.bootstrap_servers) as producer:
        for offset in range(max(by_offset) + 1):
            record = by_offset.get(offset, {"key": b"filler", "value": b"", "timestamp": records[0]["timestamp"]})
            producer.send(topic, record["value"], record["key"], timestamp_ms=record["timestamp"])


def with_topic_id(record, topic, old, new):
    """No two topics have the same id, and the state and the requests name theirs."""
    value = record["value"]
    if record["key"] == b"accept":
        value = value.replace(old.encode(), new.encode())
    elif value.startswith(b"LPS"):
        value = value[:32] + struct.pack("<I", zlib.crc32(f"{topic}/{new}/0".encode())) + value[36:]
    elif record["key"] == f"{topic}/0".encode():
        value = zlib.compress(zlib.decompress(value).replace(old.encode(), new.encode()))
    return record | {"value": value}


@pytest.mark.parametrize("name", VERDICTS)
def test_a_bundle_gives_its_verdicts_from_its_statistics_and_keeps_its_id(name):
    bundle, released = api.Bundle.load(BUNDLES / name), VERDICTS[name]
    assert (bundle.model_id, bundle.lineage) == (released["model_id"], released["lineage"])
    assert replace(bundle).model_id == bundle.model_id  # `replace` drops the stored bytes
    rows = np.array(column(released["verdicts"], "statistics"), np.float32)
    judged = bundle.scorer.judge(rows, bundle.rate_for_single_images(bundle.false_alarm_rate))
    for field, found in zip(("score", "p_value", "is_ood"), judged, strict=True):
        assert found.tolist() == pytest.approx(column(released["verdicts"], field), **EXACT)
    for source, expected in released.get("by_source", {}).items():
        judged = bundle.scorer.judge(rows, bundle.false_alarm_rate, [source] * len(rows))
        for field, found in zip(("score", "p_value", "is_ood"), judged, strict=True):
            assert found.tolist() == pytest.approx(expected[field], **EXACT)


@pytest.mark.parametrize(
    ("name", "engine"),
    [(name, "torch") for name in VERDICTS] + [(name, "onnx") for name in VERDICTS if VERDICTS[name]["has_graph"]],
)
def test_each_engine_gives_a_bundles_verdicts_on_the_images(name, engine):
    bundle, released = api.Bundle.load(BUNDLES / name), VERDICTS[name]
    if engine == "torch":
        bundle = replace(bundle, weights={k: v for k, v in bundle.weights.items() if not k.startswith("graph.")})
    monitor = api.Monitor(bundle, "cpu")
    assert engine in type(monitor.engine).__name__.lower()  # a refused graph would fall back to torch
    images = [FORMAT_2 / "judged" / image for image in column(released["verdicts"], "image")]
    for found, expected in zip(monitor.score(images), released["verdicts"], strict=True):
        statistics = dict(zip(released["statistics"], expected["statistics"], strict=True))
        assert found.statistics == pytest.approx(statistics, **MEASURED), found.id
        assert (found.score, found.p_value) == pytest.approx((expected["score"], expected["p_value"]), **SCORED)
        assert found.is_ood == expected["is_ood"], found.id
        assert (found.region and asdict(found.region)) == pytest.approx(expected["region"], abs=0.05), found.id
        if found.is_ood:  # the wording and the choice of reasons are free to change
            first, reasons = found.reasons[0], expected["reasons"]
            assert (first.statistic, first.direction) in [(r["statistic"], r["direction"]) for r in reasons], found.id


@pytest.mark.parametrize(("topic", "counts"), [("line", (62, 1, 1)), ("cameras", (40, 0, 3))])
def test_a_signed_log_verifies_unless_it_is_edited(topic, counts, tmp_path):
    found = api.replay(BUNDLES, LOGS / topic, public_key=KEY)
    assert (found.verified, found.rows, found.dead_letters, found.incidents) == (True, *counts), str(found)
    assert (found.signed, found.unchecked_verdicts, found.unchecked_incidents) == (sum(counts), 0, 0)
    assert found.earlier_rule_verdicts == (40 if topic == "cameras" else 0)
    assert api.replay(BUNDLES, LOGS / topic).verified
    copy = shutil.copytree(LOGS / topic, tmp_path / "log")
    rewrite(copy, "features", lambda row: [row | {"image_sha256": "0" * 64} if row["offset"] == 5 else row])
    assert api.replay(BUNDLES, copy, public_key=KEY).tampered == 1


def test_replay_says_which_incidents_earlier_rules_raised_and_still_checks_the_others(tmp_path):
    """In `silences` the source b falls silent for a while, by a rule that has changed. Then a freezes."""
    found = api.replay(BUNDLES, LOGS / "silences")
    assert (found.verified, found.incidents, found.earlier_rule_incidents, found.earlier_rule_sealed) == (True, 3, 2, 2)
    assert "could not be recomputed. Checked by their seals instead: 2." in str(found)
    for kind, expected in (("frozen", (2, 1)), ("silent", (0, 2))):
        copy = shutil.copytree(LOGS / "silences", tmp_path / kind)
        rewrite(copy, "incidents", lambda row, kind=kind: [row | {"incident_id": "0"} if row["kind"] == kind else row])
        found = api.replay(BUNDLES, copy)
        assert (found.incident_mismatches, found.tampered) == expected


def test_labels_and_evidence_are_read_and_reported(tmp_path):
    labels = api.read_labels(LOGS / "line")
    assert {label.id: label.label for label in labels} == LABELS
    assert {(label.labelled_by, str(label.labelled_at.date())) for label in labels} == {("ann", "2026-06-01")}
    evidence = api.read_log(LOGS / "line", "evidence").to_pylist()
    sent = [json.loads(record["value"]) for record in stored("line.evidence")]
    assert set(column(evidence, "role")) == {"alert", "incident", "sample"}
    for row, message in zip(evidence, sent, strict=True):
        assert (row["id"], row["role"], row["picture"]) == (message["id"], message["role"], message["picture"])
        assert Image.open(io.BytesIO(base64.b64decode(row["picture"].partition(",")[2]))).size == (32, 32)
    assert api.report(BUNDLES / "small-images", LOGS / "line", out=tmp_path / "report.html", public_key=KEY).verified


def test_refit_learns_from_the_labels_of_a_log_and_from_those_in_a_bundle():
    fine, real = FORMAT_2 / "judged/grainy.png", FORMAT_2 / "judged/static.png"
    assert api.Monitor(BUNDLES / "small-images", "cpu").score(fine)[0].is_ood
    for bundle, real_images in (
        (api.refit(BUNDLES / "small-images", LOGS / "line"), 11),
        (api.refit(BUNDLES / "refitted", real=real, device="cpu"), 12),
    ):
        record = bundle.describe()["refit"]
        assert (record["fine"]["images"], record["real"]["images"]) == (10, real_images)
        assert [verdict.is_ood for verdict in api.Monitor(bundle, "cpu").score([fine, real])] == [False, True]


def test_the_messages_of_each_topic_verify_and_are_read(cluster, topics, tmp_path):
    kafka = {"topic": topics.input, "bootstrap_servers": cluster.bootstrap_servers}
    for name in ("features", "alerts", "dead-letters", "incidents", "evidence", "labels"):
        records = [record | {"offset": offset} for offset, record in enumerate(stored(f"line.{name}"))]
        restore(cluster, f"{topics.input}.{name}", records)
    notices = list(api.read_alerts(follow=False, **kafka))
    flagged = [row for row in api.read_log(LOGS / "line").to_pylist() if row["is_ood"]]
    alerts = [(notice.id, notice.score, notice.source) for notice in notices if isinstance(notice, api.Alert)]
    assert alerts == [(row["id"], row["score"], row["source"]) for row in flagged] != []
    assert [(n.state, n.kind, n.source) for n in notices if isinstance(n, api.Incident)] == [("open", "drift", "bad")]

    api.archive(out=tmp_path, **kafka)
    found = api.replay(BUNDLES, tmp_path, public_key=KEY)
    assert (found.verified, found.signed) == (True, 64), str(found)
    assert {label.id: label.label for label in api.read_labels(tmp_path)} == LABELS
    assert api.read_log(tmp_path, "evidence")["picture"] == api.read_log(LOGS / "line", "evidence")["picture"]


@pytest.mark.parametrize("topic", RESUMED)
def test_a_worker_goes_on_from_the_offsets_and_state_and_closes_their_incidents(cluster, topic):
    """`line` has a snapshot and later changes; `cameras` has memories, and a request to accept that still waits."""
    released, kafka = RESUMED[topic], {"topic": topic, "bootstrap_servers": cluster.bootstrap_servers}
    restore(cluster, topic, stored(topic))
    with TopicAdmin(cluster) as admin:
        ids = (released["topic_id"], admin.find(topic).id)
    for name in (f"{topic}.state", *[f"{topic}.control"] * (topic == "cameras")):
        restore(cluster, name, [with_topic_id(record, topic, *ids) for record in stored(name)])
    with closing(cluster.consumer(group_id=f"lpath-stream.{topic}")) as consumer:
        consumer.commit({TopicPartition(topic, 0): OffsetAndMetadata(**released["committed"])})
    api.Worker(BUNDLES / released["bundle"], device="cpu", exit_when_idle=0.3, **released["settings"], **kafka).run()

    incidents = [notice.message for notice in api.read_alerts(only="incidents", follow=False, **kafka)]
    told = [[message[name] for name in ("state", "kind", "source", "offset")] for message in incidents]
    today = {("closed", "drift", "bad", 133): ["closed", "drift", "bad", 135]}  # the drift tests have changed
    assert told == [today.get(tuple(incident), incident) for incident in released["incidents"]]
    were_open = [row for row in api.read_log(LOGS / topic, "incidents").to_pylist() if row["state"] == "open"]
    assert set(column(incidents, "incident_id")) >= set(column(were_open, "incident_id")) != set()

    rows = api.read_log(**kafka).to_pylist()
    assert column(rows, "is_ood") == released["verdicts"]["is_ood"]
    for name in ("score", "p_value"):
        assert column(rows, name) == pytest.approx(released["verdicts"][name], **SCORED)
    end_of_chain = bytes.fromhex(released["committed"]["metadata"].partition("chain=")[2].split(":")[1])
    seals = column(rows + api.read_log(data_set="incidents", **kafka).to_pylist(), "seal")
    assert end_of_chain in [seal[41:57] for seal in seals]  # the hash of the seal before: see docs/reference/signing.md

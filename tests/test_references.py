"""The worker on messages that name their images, hold several, or can't be read as they are."""

import base64
import hashlib
import io
import json
from pathlib import Path

import jsonschema
import pytest
from PIL import Image

import lpath_stream
from lpath_stream.errors import UnreachableError
from lpath_stream.inputs.fetching.rules import FetchRules
from lpath_stream.inputs.messages.message_format import MessageFormat
from lpath_stream.inputs.preprocessing import Preprocessing
from lpath_stream.worker.batch_reader import FRESH_MS, InputBatch, Record
from lpath_stream.worker.decoding.pool import FIRST_REFERENCES, DecoderPool
from lpath_stream.worker.decoding.process import Job
from lpath_stream.worker.health.metrics import Metrics
from lpath_stream.worker.settings import BatchLimits
from tests.kafka_tools import assert_each_once, consume, drain, produce
from tests.logs import outputs_for, store
from tests.pictures import encode, normal_images, static_images
from tests.web_server import web_server

OBJECTS = {f"/cam/{index}.png": encode(image) for index, image in enumerate([*normal_images(20, 3), *static_images(2)])}
PNG, STATIC = OBJECTS["/cam/0.png"], OBJECTS["/cam/21.png"]
PREPROCESSING = Preprocessing(32, 3)


def schema(name):
    return json.loads((Path(__file__).parents[1] / f"docs/schemas/{name}.schema.json").read_text())


def test_each_reference_is_accounted_for_once_through_an_outage(cli, bundle, cluster, topics, tmp_path, monkeypatch):
    pauses = []
    monkeypatch.setattr("lpath_stream.worker.loop.log.warning", lambda event, cause: pauses.append(cause))

    def answer(request):
        if len(requests) > 6 and "HTTP 503" not in str(pauses):  # down until the worker has paused for it
            return 503, b""
        return (200, OBJECTS[path]) if (path := request.path.partition("?")[0]) in OBJECTS else (404, b"")

    with web_server(answer) as (url, requests):
        named = [f"{url}{path}?X-Amz-Signature=secret" for path in [*OBJECTS, "/cam/gone.png", "/closed/a.png"]]
        values = [json.dumps({"image": named[:3]}).encode(), *(address.encode() for address in named[1:]), PNG]
        ids = produce(cluster, topics.input, values)
        kafka = ("--topic", topics.input, "--bootstrap-servers", cluster.bootstrap_servers)
        flags = ("--fetch-from", f"{url}/cam", "--fetch-from", tmp_path, "--fetch-grace", 0.2, "--log-level", "debug")
        status, _, err = cli("run", bundle, *kafka, *flags, "--exit-when-idle", 0)
    assert status == 0
    rows, alerts, letters = found = assert_each_once(cluster, topics, ids)
    assert "secret" not in err + str([found, pauses])
    expected = {(url + path, hashlib.sha256(content).hexdigest()) for path, content in OBJECTS.items()}
    assert {(row["address"], row["image_sha256"]) for row in rows} == {
        *expected,
        (None, hashlib.sha256(PNG).hexdigest()),
    }
    assert [(row["id"], row["image_count"]) for row in rows if (row.get("image_count") or 1) > 1] == [(ids[0], 3)]
    assert {f"{url}/cam/20.png", f"{url}/cam/21.png"} <= {alert["address"] for alert in alerts}
    assert {letter["error"]: letter["address"] for letter in letters} == {
        "object_missing": f"{url}/cam/gone.png",
        "address_not_allowed": f"{url}/closed/a.png",
    }
    jsonschema.validate(alerts[0], schema("alert"))
    jsonschema.validate(letters[0], schema("dead-letter"))
    assert cli("archive", *kafka, "--out", tmp_path / "log").status == 0
    assert cli("replay", bundle, tmp_path / "log").status == 0
    assert lpath_stream.read_log(tmp_path / "log")["address"].null_count == 1
    assert lpath_stream.read_log(tmp_path / "log", "dead-letters")["address"].null_count == 0


def test_pictures_are_drawn_from_the_bytes_that_were_scored(cli, bundle, cluster, topics):
    with web_server(lambda request: (200, STATIC)) as (url, requests):
        ids = produce(cluster, topics.input, [f"{url}/a.png".encode()])
        kafka = ("--topic", topics.input, "--bootstrap-servers", cluster.bootstrap_servers, "--exit-when-idle", 0)
        assert cli("run", bundle, *kafka, "--fetch-from", url, "--thumbnails", "--evidence").status == 0
    (alert,), (evidence,) = assert_each_once(cluster, topics, ids).alerts, consume(cluster, topics.evidence)
    assert alert["thumbnail"].startswith("data:image/")
    assert json.loads(evidence.value)["image_sha256"] == hashlib.sha256(STATIC).hexdigest()
    assert len(requests) == 1


def test_a_decoder_hands_back_what_came_before_an_outage_and_keeps_few_bytes():
    with web_server(lambda request: (200, PNG) if request.path == "/a" and len(requests) < 6 else (503, b"")) as served:
        url, requests = served
        format, values = MessageFormat(fetching=FetchRules((url,), concurrency=1)), [f"{url}/a".encode()] * 9
        assert len(Job(PREPROCESSING, format, values, 60, 0, kept_bytes=2 * len(PNG)).run()) == 3
        assert [outcome.arrival.kept for outcome in Job(PREPROCESSING, format, values, 60, 0).run()] == [None] * 2
        with pytest.raises(UnreachableError):
            Job(PREPROCESSING, format, values, 60, 0).run()


def several(*files):
    return json.dumps([base64.b64encode(file).decode() for file in files]).encode()


def messages_on(topic, outputs):
    return [json.loads(output.value) for output in outputs if output.topic == topic]


def test_a_record_is_flagged_if_any_of_its_images_is_and_says_which(monitor, tmp_path):
    first, *others = map(Image.fromarray, [*normal_images(2, 3), *static_images(1)])
    first.save(pages := io.BytesIO(), "TIFF", save_all=True, append_images=others)
    values = [several(PNG, PNG), several(PNG, STATIC, PNG), pages.getvalue(), several(PNG, pages.getvalue()), STATIC]
    values += [several(STATIC, STATIC), several(PNG, b"no image" * 9), several(*[PNG] * 257)]
    outputs = outputs_for(monitor, values, batch_size=3, thumbnails=True)
    alerts, (broken, too_many) = messages_on("t.alerts", outputs), messages_on("t.dead-letters", outputs)
    places = [(alert["offset"], alert.get("image_index"), alert.get("image_count")) for alert in alerts]
    assert places == [(1, 1, 3), (2, 2, 3), (3, 3, 4), (4, None, None), (5, 0, 2)]
    assert alerts[0]["false_alarm_rate"] == pytest.approx(monitor.false_alarm_rate / 3)
    assert [alerts[0][name] for name in ("image_sha256", "thumbnail")] == [
        alerts[3][name] for name in ("image_sha256", "thumbnail")
    ]
    assert alerts[1]["thumbnail"] == alerts[2]["thumbnail"]
    assert (broken["message"].startswith("at its image 1"), too_many["error"]) == (True, "too_large")
    jsonschema.validate(alerts[0], schema("alert"))
    assert lpath_stream.replay(monitor, store(tmp_path, outputs)).verified


def test_a_fault_in_only_the_later_images_opens_an_incident_that_replays(monitor, tmp_path):
    pairs = zip(normal_images(120, 4), static_images(120), strict=True)
    outputs = outputs_for(monitor, [several(*map(encode, pair)) for pair in pairs], batch_size=50)
    assert "drift" in [incident["kind"] for incident in messages_on("t.incidents", outputs)]
    assert lpath_stream.replay(monitor, store(tmp_path, outputs)).verified


def test_dead_letters_are_sent_again_once_by_their_code(cli, monitor, cluster, topics, tmp_path):
    address, format = bytes(tmp_path / "late.png"), MessageFormat(fetching=FetchRules((str(tmp_path),), grace=0))
    ids = produce(cluster, topics.input, [PNG, address, b"no image", None], key=b"k", headers=[("h", b"1")])
    drain(monitor, cluster, topics, messages=format)
    (tmp_path / "late.png").write_bytes(STATIC)
    again = ("send", "--dead-letters", "--topic", topics.input, "--bootstrap-servers", cluster.bootstrap_servers)
    assert "Did you mean 'object_missing'" in cli(*again, "--error", "object_mising").err
    runs = [cli(*again, *flags).out for flags in (("--until", "2020-01-01"), ("--error", "object_missing"), (), ())]
    assert [run.split()[1] for run in runs] == ["0", "1", "1", "0"]
    copies = {dict(record.headers).get("lpath-resent-from"): record for record in consume(cluster, topics.input)}
    copy = copies[ids[1].encode()]
    assert (copy.key, copy.value, copy.partition, copy.headers[0]) == (b"k", address, 1, ("h", b"1"))
    assert copies.keys() == {None, ids[1].encode(), ids[2].encode()}


def test_a_batch_is_sized_by_the_objects_that_it_names(tmp_path):
    (tmp_path / "a.png").write_bytes(PNG)
    format = MessageFormat(fetching=FetchRules((str(tmp_path),)))
    pool = DecoderPool(1, format, Metrics())
    assert pool.most_records(BatchLimits(bytes=10 * len(PNG)), PREPROCESSING) == FIRST_REFERENCES
    pool.learn_sizes(Job(PREPROCESSING, format, [bytes(tmp_path / "a.png")], 60, 0).run())
    assert pool.most_records(BatchLimits(bytes=10 * len(PNG)), PREPROCESSING) == 10


@pytest.mark.parametrize(("timestamp", "is_fresh"), [(10**9, True), (-1, True), (10**9 - FRESH_MS - 1, False)])
def test_a_backlog_waits_for_no_late_object(timestamp, is_fresh):
    batch = InputBatch([Record("t", 0, 0, timestamp, None, None)], [], None, read_at=10**9)
    assert batch.has_fresh_records == is_fresh


@pytest.mark.parametrize(
    ("value", "cure"),
    [
        (json.dumps({"payload": {"jpeg": base64.b64encode(PNG).decode()}}).encode(), "--image-field payload.jpeg"),
        (b"s3://bucket/cam/a.png", "--fetch-from s3://bucket/cam/"),
        (b"\x80" * 4608, "--frame-shape"),
        (b"\x02\x9e\x1c" + PNG, "--message-format"),
    ],
    ids=range(4),
)
def test_an_incident_of_dead_letters_names_the_cure_and_replays(monitor, tmp_path, value, cure):
    whole, in_pieces = (outputs_for(monitor, [value] * 20, batch_size=size) for size in (20, 3))
    (incident,) = [output.value for output in whole if output.topic == "t.incidents"]
    assert cure in json.loads(incident)["reasons"][1]["text"]
    (the_same,) = [json.loads(output.value) for output in in_pieces if output.topic == "t.incidents"]
    assert json.loads(incident) | {"seal": 0, "salt": 0} == the_same | {"seal": 0, "salt": 0}
    jsonschema.validate(json.loads(incident), schema("incident"))
    assert lpath_stream.replay(monitor, store(tmp_path, whole)).verified


def test_the_first_warning_names_the_cure_and_is_not_repeated(cli, bundle, cluster, topics):
    produce(cluster, topics.input, [json.dumps({"frame": base64.b64encode(PNG).decode()}).encode()] * 45)
    kafka = ("--topic", topics.input, "--bootstrap-servers", cluster.bootstrap_servers, "--exit-when-idle", 0)
    lines = map(json.loads, cli("run", bundle, *kafka, "--batch-size", 15).err.splitlines())
    first, *others = (line for line in lines if line["level"] == "warning")
    assert "set --image-field frame" in first["event"], first
    assert [line["event"] for line in others] == ["An incident opened"]

"""The user's fields: from a message to a typed and sealed column, and the gate that forwards the message."""

import base64
import io
import json
import os
import uuid

import duckdb
import fastavro
import numpy as np
import pyarrow.parquet as pq
import pytest
from confluent_kafka import Producer
from google.protobuf import descriptor_pb2, message_factory, text_format
from google.protobuf.descriptor_pool import DescriptorPool

import lpath_stream as api
from benchmarks.chaos.checker import read_committed
from lpath_stream import UsageError, Worker, fit, read_log, replay
from lpath_stream.inputs.fields import CONVERTERS, scalar_of
from lpath_stream.inputs.messages.message_format import MessageFormat
from lpath_stream.inputs.messages.registry import Registry
from lpath_stream.inputs.vectors import vector_of
from lpath_stream.kafka.topic_admin import TopicAdmin
from lpath_stream.worker.group_settings import GroupSettings
from tests.kafka_tools import produce, wait_until
from tests.logs import outputs_for, rewrite, store
from tests.pictures import encode, normal_images, static_images
from tests.vectors import CLASSES, embeddings, message
from tests.web_server import web_server

NORMAL, NEW = embeddings(900, seed=1)[0], embeddings(60, seed=2, classes=[CLASSES])[0]


@pytest.fixture(scope="module")
def vectors():
    return fit(embeddings(300), "vectors")


@pytest.mark.parametrize(
    ("kind", "given", "expected"),
    [
        ("text", "é", "é"),
        ("text", 7.0, "7"),
        ("text", True, "true"),
        ("text", {"a": 1}, None),
        ("text", "\ud800", None),
        ("text", b"\xff", None),
        ("text", "x" * 1025, None),
        ("number", 1, 1.0),
        ("number", b" 1e-3", 0.001),
        ("number", "high", None),
        ("number", "1_0", None),
        ("number", "1e999", None),
        ("number", float("nan"), None),
        ("number", 2**53 + 1, None),
        ("number", True, None),
        ("integer", "9007199254740993", 2**53 + 1),
        ("integer", 2**63, None),
        ("integer", 0.5, None),
        ("boolean", b"True", True),
        ("boolean", 1, None),
    ],
    ids=ascii,
)
def test_a_value_is_of_its_type_exactly_or_null(kind, given, expected):
    found = CONVERTERS[kind](scalar_of(given))
    assert (found, type(found)) == (expected, type(expected))


@pytest.mark.parametrize(
    ("keywords", "words"),
    [
        ({"field": {"score": "s"}}, "one of the log's own columns"),
        ({"field": {"Date": "d"}}, "one of the log's own columns"),
        ({"field": {"class_ratio": "c"}}, "one of the log's own columns"),
        ({"field": ["a=x", "A=y"]}, "Two fields"),
        ({"field": {"a b": "x"}}, "can't name a field"),
        ({"field": {"a:float": "x"}}, "Choose text, number"),
        ({"field": "customer"}, "NAME=PATH"),
        ({"field": {"customer": "c"}, "source_from": "field:custmer"}, "Did you mean 'customer'"),
    ],
)
def test_a_wrong_field_is_refused_before_kafka_is_reached(vectors, keywords, words):
    with pytest.raises(UsageError, match=words):
        Worker(vectors, "t", **keywords).run()


def test_a_vector_field_is_refused_with_a_bundle_for_images(monitor):
    with pytest.raises(UsageError, match="needs a bundle of the profile vectors"):
        Worker(monitor, "t", vector_field="e").run()


@pytest.mark.parametrize("table", ["[field]", "[run.field]"])
def test_the_config_file_has_a_table_of_fields(cli, bundle, tmp_path, table):
    (tmp_path / "c.toml").write_text(f'{table}\ncustomer = "meta.customer"\n"p_value:number" = 3\n')
    status, _, err = cli("run", bundle, "--topic", "t", "--config", tmp_path / "c.toml")
    assert (status, "The field 'p_value' has the name" in err) == (2, True)


PROTO = text_format.Parse(
    """
    name: "served.proto" package: "shop" syntax: "proto3"
    enum_type { name: "Kind" value { name: "MUG" number: 0 } value { name: "BIKE" number: 1 } }
    message_type {
      name: "Served"
      field { name: "kind" number: 1 type: TYPE_ENUM type_name: ".shop.Kind" }
      field { name: "confidence" number: 2 type: TYPE_FLOAT }
      field { name: "shift" number: 3 type: TYPE_SINT32 }
      field { name: "count" number: 4 type: TYPE_INT64 }
      field { name: "embedding" number: 5 type: TYPE_DOUBLE label: LABEL_REPEATED }
      field { name: "tags" number: 6 type: TYPE_MESSAGE type_name: ".shop.Served.TagsEntry" label: LABEL_REPEATED }
      field { name: "floats" number: 7 type: TYPE_FLOAT label: LABEL_REPEATED options { packed: false } }
      nested_type {
        name: "TagsEntry" options { map_entry: true }
        field { name: "key" number: 1 type: TYPE_STRING } field { name: "value" number: 2 type: TYPE_STRING }
      }
    }
    """,
    descriptor_pb2.FileDescriptorProto(),
)
AVRO = {
    "type": "record",
    "name": "Served",
    "fields": [
        {"name": "embedding", "type": {"type": "array", "items": "float"}},
        {"name": "count", "type": ["null", "long"]},
        {"name": "tags", "type": {"type": "map", "values": "string"}},
    ],
}


def test_avro_and_protobuf_give_their_fields_and_vectors():
    pool = DescriptorPool()
    pool.Add(PROTO)
    served = message_factory.GetMessageClass(pool.FindMessageTypeByName("shop.Served"))
    full = served(kind=1, confidence=0.5, shift=-3, count=-(2**40), embedding=[1, 2], tags={"a": "x", "who": "acme"})
    values = [b"\0\0\0\0\1\0" + one.SerializeToString() for one in (full, served(embedding=[1, 2], floats=[3, 4]))]
    fastavro.schemaless_writer(avro := io.BytesIO(), AVRO, {"embedding": [1, 2], "count": 5, "tags": {"who": "acme"}})
    schemas = {
        "/schemas/ids/1?format=serialized": {
            "schemaType": "PROTOBUF",
            "schema": base64.b64encode(PROTO.SerializeToString()).decode(),
        },
        "/schemas/ids/2": {"schema": json.dumps(AVRO)},
    }
    with web_server(lambda request: (200, schemas[request.path])) as (url, _):

        def read(kind, value, *paths, vector="embedding"):
            format = MessageFormat(kind, registry=Registry(url), vector_field=vector, field_paths=paths)
            [opened] = format.open_vectors([value], 8)
            return vector_of(opened.image).tolist(), *opened.fields

        paths = ("kind", "confidence", "shift", "count", "tags.who", "unknown")
        assert read("protobuf", values[0], *paths) == ([1, 2], "BIKE", 0.5, -3, -(2**40), "acme", None)
        assert read("protobuf", values[1], *paths) == ([1, 2], "MUG", 0, 0, 0, None, None)  # zeros are not sent
        assert read("protobuf", values[0], "1", "2", "4")[1:] == (1, 0.5, -(2**40))
        assert read("protobuf", values[1], vector="floats") == ([3, 4],)
        assert read("avro", b"\0\0\0\0\2" + avro.getvalue(), "count", "tags.who", "no") == ([1, 2], 5, "acme", None)


FIELDS = {
    "request_id": "id",
    "customer": "meta.customer",
    "confidence": "sure",
    "ms": "meta.ms",
    "is_new": "new",
    "position": "id",
}


@pytest.fixture
def log(vectors, tmp_path):
    """It spans three days. `ms` has no value before the third, and two of its values are mistyped."""

    def value(at):
        meta = {"customer": "ab"[at % 2]} | ({"ms": {150: "slow", 151: [1], 152: 0.5}.get(at, at)} if at >= 125 else {})
        return message(NORMAL[at], id=f"r{at}", meta=meta, sure=1 if at % 2 else 0.5, new=at == 3)

    values = [*map(value, range(170)), message(NEW[0], id="odd", meta={"ms": 7}), message([1], id="bad")]
    outputs = outputs_for(vectors, values, batch_size=20, fields=FIELDS)
    for part, offset in ((outputs[:12], 1), (outputs[12:], 2)):
        store(tmp_path / "log", part, offset)
    return tmp_path / "log"


def test_duckdb_compares_fields_with_no_cast_and_a_day_has_one_file(log):
    query = f"""SELECT request_id FROM read_parquet('{log}/features/*/*.parquet', union_by_name = true)
        WHERE customer = 'a' AND confidence < 0.6 AND ms BETWEEN 0.1 AND 126 AND NOT is_new ORDER BY 1"""
    assert duckdb.sql(query).fetchall() == [("r126",), ("r152",)]
    assert {len(list(day.iterdir())) for day in (log / "features").iterdir()} == {1}
    assert len({pq.read_schema(file) for file in log.glob("features/*/*")}) == 1


def test_fields_are_sealed(vectors, log):
    assert replay(vectors, log).verified
    rewrite(log, "features", lambda row: [row | {"customer": "c"} if row["request_id"] == "r9" else row])
    assert not replay(vectors, log).verified


def test_a_log_is_filtered_by_fields(cli, vectors, log, tmp_path):
    def requests(where, data_set="features"):
        return read_log(log, data_set, where=where)["request_id" if data_set == "features" else "error"].to_pylist()

    assert requests({"request_id": ["r3", "r4"], "is_new": True}) == ["r3"]
    assert requests(["ms>=149", "ms<154", "customer=b"]) == ["r149", "r153"]
    assert requests({"request_id": "bad"}, "dead-letters") == ["bad_vector"]
    with pytest.raises(UsageError, match="Did you mean 'customer'"):
        requests("custmer=a")
    with pytest.raises(UsageError, match="has the type number"):
        requests("ms=slow")
    vectors.save(tmp_path / "b")
    status, out, _ = cli("replay", tmp_path / "b", log, "--where", "request_id=odd", "--list", "--json")
    alert, found = map(json.loads, out.splitlines())
    assert (status, found["rows"], alert["ms"], alert["customer"]) == (0, 1, 7, None)


def test_a_field_whose_type_is_changed_still_archives_and_replays(vectors, tmp_path):
    values = [message(vector, v=at) for at, vector in enumerate(NORMAL[:20])]
    store(tmp_path / "log", outputs_for(vectors, values[:10], fields={"v": "v"}))
    store(tmp_path / "log", outputs_for(vectors, values[10:], first_offset=10, fields={"v:text": "v"}), 2)
    assert sorted(read_log(tmp_path / "log")["v"].to_pylist(), key=int) == [*map(str, range(20))]
    assert not replay(vectors, tmp_path / "log").damaged


def test_long_fields_never_cost_a_verdict_in_a_small_topic(vectors):
    texts = {f"f{at}": os.urandom(512).hex() for at in range(30)}
    outputs = outputs_for(vectors, [message(NEW[0], **texts)], max_bytes=16_000, fields={name: name for name in texts})
    [alert] = [json.loads(output.value) for output in outputs if output.topic == "t.alerts"]
    assert 0 < sum(alert[name] == text for name, text in texts.items()) < 30


def test_workers_that_differ_in_forwarding_do_not_share_a_group():
    theirs = GroupSettings.newest([str(GroupSettings(1, "drift", None, forwards=True))])
    with pytest.raises(UsageError, match="--forward"):
        GroupSettings(2, "drift", None).following(theirs, others_are_running=True)


def test_the_gate_forwards_every_record_as_it_was(monitor, cluster):
    topic, address = f"gate-{uuid.uuid4().hex[:8]}", cluster.bootstrap_servers
    with TopicAdmin(cluster) as admin:
        admin.ensure(topic, 2, {"max.message.bytes": "200000", "retention.ms": "86400000000"})
    good, odd = encode(normal_images(1, seed=3)[0]), encode(static_images(1)[0])
    headers = [("a", b"1"), ("a", None), ("trace", b"\xff")]
    records = [(b"k", good), (None, odd), (None, None), (b"", b""), (b"k", bytes(900_000)), (None, good)]
    producer = Producer({"bootstrap.servers": address, "compression.type": "gzip"})
    for at, (key, value) in enumerate(records):
        producer.produce(topic, value, key, 1, timestamp=1_700_000_000_000 + at, headers=headers)
    assert producer.flush(30) == 0
    Worker(monitor, topic, forward=True, source_from="key", exit_when_idle=0.2, bootstrap_servers=address).run()

    for side, wanted in {"normal": [0, 5], "flagged": [1, 2, 3, 4]}.items():
        copies = list(read_committed(address, f"{topic}.{side}"))
        assert [(copy.key(), copy.value()) for copy in copies] == [records[at] for at in wanted]
        for at, copy in zip(wanted, copies, strict=True):
            assert (copy.partition(), copy.timestamp()[1], copy.headers()[:3]) == (1, 1_700_000_000_000 + at, headers)
            added = dict(copy.headers()[3:])
            assert added["lpath-verdict"] == {0: b"normal", 1: b"flagged", 5: b"normal"}.get(at, b"dead-letter")
            assert added["lpath-id"].decode() == f"{topic}/1/{at}"
    with TopicAdmin(cluster) as admin:
        assert admin.topic_configs(f"{topic}.normal")["retention.ms"] == "86400000000"


def test_a_served_stream_pages_for_its_model_and_can_be_accepted(vectors, cluster, topics, tmp_path, caplog):
    servers, rng = {"bootstrap_servers": cluster.bootstrap_servers}, np.random.default_rng(0)
    fields = {name: name for name in ("customer", "confidence", "model_version", "ms")} | {"zone": "header:zone"}

    def send(some, confidence, version, ms):
        values = (
            message(one, customer="acme", confidence=confidence + rng.uniform(0, 0.05), model_version=version, ms=ms)
            for one in some
        )
        produce(cluster, topics.input, list(values), headers=[("zone", b"007")])

    def incidents():
        return list(api.read_alerts(topics.input, only="incidents", follow=False, **servers))

    settings = {"field": fields, "source_from": "field:customer", **servers}
    send(NORMAL[:300], 0.9, 1, 12)
    Worker(vectors, topics.input, exit_when_idle=0.2, **settings).run()
    send(NORMAL[300:390], 0.6, 2, "slow")  # the next worker must know the type, and what was usual
    with Worker(vectors, topics.input, **settings) as worker:
        wait_until(lambda: worker.totals["incidents"])
        [closing] = api.accept(topics.input, "acme", **servers)
    opening, _ = incidents()
    assert (opening.kind, opening.source, closing.incident_id) == ("confidence", "acme", opening.incident_id)
    assert opening.reasons[-1].text == "it began with the new model_version '2'"
    assert worker.totals["null_fields"] == 90
    assert "Values of the field ms don't fit its type" in caplog.text

    api.archive(topics.input, tmp_path / "log", **servers)
    found = replay(vectors, tmp_path / "log")
    assert (found.verified, found.incidents, found.unchecked_incidents) == (True, 2, 0)
    [file] = (tmp_path / "log/features").glob("*/*")
    rows = pq.read_table(file, columns=["source", "zone", "ms"]).to_pylist()
    assert {tuple(row.values()) for row in rows} == {("acme", "007", 12), ("acme", "007", None)}

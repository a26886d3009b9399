"""The forms in which an image travels through Kafka."""

import base64
import contextlib
import io
import json
import sys
from types import SimpleNamespace
from uuid import UUID

import fastavro
import numpy as np
import pytest
from google.protobuf import descriptor_pb2, message_factory, text_format
from google.protobuf.descriptor_pool import DescriptorPool
from hypothesis import given, settings
from hypothesis import strategies as st

from lpath_stream import ImageError, LPathError, UsageError
from lpath_stream.errors import UnreachableError
from lpath_stream.inputs.messages.frames import FrameLayout
from lpath_stream.inputs.messages.message_format import PREFIX_HEADER, MessageFormat
from lpath_stream.inputs.messages.registry import Registry
from lpath_stream.inputs.messages.yuv import YuvLayout
from lpath_stream.inputs.preprocessing import Preprocessing
from tests.kafka_tools import assert_each_once, produce
from tests.pictures import encode, normal_images
from tests.web_server import web_server

PICTURE = normal_images(1)[0]
PICTURE[0, 0] = ord("{")  # a raw frame may start like JSON
PNG = encode(PICTURE)
BASE64 = base64.b64encode(PNG).decode()
FRAME = {"type": "record", "name": "Frame", "fields": [{"name": "data", "type": ["null", "bytes", "string"]}]}
TAKEN = {"name": "taken", "type": {"type": "long", "logicalType": "timestamp-millis"}}
SHOT = {"type": "record", "name": "Shot", "fields": [TAKEN, {"name": "frame", "type": "Frame"}]}
PROTO = text_format.Parse(
    """
    name: "shots.proto" package: "plant" syntax: "proto3"
    message_type { name: "Frame" field { name: "data" number: 3 type: TYPE_BYTES } }
    message_type {
      name: "Shot"
      field { name: "camera" number: 1 type: TYPE_STRING }
      field { name: "frame" number: 200 type: TYPE_MESSAGE type_name: ".plant.Frame" }
    }
    """,
    descriptor_pb2.FileDescriptorProto(),
)
GUID = UUID(int=7)
SCHEMAS = {
    "/schemas/types": ["AVRO", "PROTOBUF"],
    "/schemas/ids/1": {"schema": json.dumps(FRAME)},
    "/schemas/ids/2": {"schema": json.dumps(SHOT), "references": [{"name": "Frame", "subject": "a/b", "version": 1}]},
    "/subjects/a%2Fb/versions/1": {"schema": json.dumps(FRAME)},
    "/schemas/ids/4": {"schema": '"bytes"'},
    "/schemas/ids/5": {"schema": '{"type": "bytes", "logicalType": "image"}'},
    "/schemas/ids/6": {"schema": json.dumps(SHOT), "references": [{"name": "Frame", "subject": "old", "version": 1}]},
    "/subjects/old/versions/1?deleted=true": {"schema": json.dumps(FRAME)},
    "/schemas/ids/7": {"schema": json.dumps(SHOT), "references": [{"name": "Frame", "subject": "gone", "version": 1}]},
    "/schemas/ids/8": {"schema": '{"type": "record", "name": "NoFields", "fields": 3}'},
    "/schemas/ids/9": {"schema": "{"},
    "/schemas/ids/10": {"schema": json.dumps(SHOT), "references": [{"subject": "loop", "version": 1}]},
    "/subjects/loop/versions/1": {"schema": '"Frame"', "references": [{"subject": "loop", "version": 1}]},
    "/schemas/ids/11": ["no", "schema"],
    "/schemas/ids/12?format=serialized": {"schemaType": "PROTOBUF", "schema": 'syntax = "proto3";'},
    f"/schemas/guids/{GUID}": {"schema": json.dumps(FRAME)},
    "/schemas/ids/3": {"schemaType": "PROTOBUF", "schema": "..."},
    "/schemas/ids/3?format=serialized": {
        "schemaType": "PROTOBUF",
        "schema": base64.b64encode(PROTO.SerializeToString()).decode(),
    },
}


SCHEMAS[f"/schemas/guids/{GUID}?format=serialized"] = SCHEMAS["/schemas/ids/3?format=serialized"]


def prefixed(schema_id, body):
    return b"\0" + schema_id.to_bytes(4) + body


def avro(schema_id, record):
    file = io.BytesIO()
    schema = FRAME if schema_id == 1 else {**SHOT, "fields": [TAKEN, {"name": "frame", "type": FRAME}]}
    fastavro.schemaless_writer(file, schema, record)
    return prefixed(schema_id, file.getvalue())


def protobuf(name, **fields):
    pool = DescriptorPool()
    pool.Add(PROTO)
    message = message_factory.GetMessageClass(pool.FindMessageTypeByName(f"plant.{name}"))(**fields)
    return prefixed(3, (b"\0" if name == "Frame" else b"\x02\x02") + message.SerializeToString())


def as_json(value):
    return json.dumps(value).encode()


def look_up(request):
    return (200, SCHEMAS[request.path]) if request.path in SCHEMAS else (404, {"error_code": 40403})


@pytest.fixture(scope="module")
def read():
    with web_server(look_up) as (url, _):

        def pixels(value, kind="auto", field="image", frame=None):
            format = MessageFormat(
                kind, field, frame and FrameLayout(*frame), None if kind == "auto" else Registry(url)
            )
            return Preprocessing(32, 3).pixels(format.open(value)[1]).reshape(32, 32, 3)

        yield pixels


OPAQUE = np.full((32, 32, 1), 255, np.uint8)
SAME_PICTURE = {
    "bytes": (PNG,),
    "base64": (BASE64.encode(),),
    "base64 in lines": (base64.encodebytes(PNG),),
    "a data uri": (f"data:image/png;base64,{BASE64}".encode(),),
    "a json string": (as_json(BASE64).replace(b"/", rb"\/"),),
    "json with a registry's prefix": (prefixed(9, as_json({"image": BASE64})),),
    "json in json": (as_json({"image": base64.b64encode(as_json({"image": BASE64})).decode()}),),
    "a nested field": (as_json({"instances": [{"b64": BASE64}]}), "auto", "instances.0.b64"),
    "a field with a dot": (as_json({"a.b": BASE64}), "auto", "a.b"),
    "json encoded twice": (as_json(json.dumps({"image": BASE64})),),
    "json as text in a field": (as_json({"body": json.dumps({"body": BASE64})}), "auto", "body"),
    "json in utf-16": (json.dumps({"image": BASE64}).encode("utf-16"),),
    "json with a name in latin-1": (f'{{"by": "Zoë", "image": "{BASE64}"}}'.encode("latin-1"),),
    "a list": (as_json([{"image": BASE64}]),),
    "a list by its index": (prefixed(9, as_json([{"image": BASE64}])), "auto", "0.image"),
    "a list of base64": (as_json([BASE64]),),
    "python's repr of base64": (as_json({"image": str(BASE64.encode())}),),
    "node's buffer": (as_json({"image": {"type": "Buffer", "data": list(PNG)}}),),
    "a uint8array": (as_json({"image": dict(enumerate(PNG))}),),
    "java's signed bytes": (as_json({"image": np.frombuffer(PNG, np.int8).tolist()}),),
    "mongo's binary": (as_json({"image": {"$binary": {"base64": BASE64, "subType": "00"}}}),),
    "an instance in base64": (as_json({"instances": [{"b64": BASE64}]}), "auto", "instances.0"),
    "an instance of pixels": (as_json({"instances": [PICTURE.tolist()]}), "auto", "instances.0"),
    "instances of floats": (as_json({"instances": [(PICTURE / 255).tolist()]}), "auto", "instances"),
    "planes of 16 bits": (as_json({"image": (PICTURE.transpose(2, 0, 1).astype(int) * 257).tolist()}),),
    "a tensor": (
        as_json({"inputs": [{"datatype": "UINT8", "shape": [1, 32, 32, 3], "data": PICTURE.ravel().tolist()}]}),
        "auto",
        "inputs.0",
    ),
    "avro's bare bytes": (prefixed(4, PNG), "avro"),
    "avro's bare bytes as an object": (prefixed(5, PNG), "avro"),
    "avro's bytes with their length": (prefixed(4, avro(1, {"data": PNG})[6:]), "avro"),
    "avro with a soft-deleted reference": (
        prefixed(6, avro(2, {"taken": 1, "frame": {"data": PNG}})[5:]),
        "avro",
        "frame.data",
    ),
    "avro": (avro(1, {"data": PNG}), "avro", "data"),
    "avro text": (avro(1, {"data": BASE64}), "avro", "data"),
    "avro with a reference": (avro(2, {"taken": 2**62, "frame": {"data": PNG}}), "avro", "frame.data"),
    "protobuf": (protobuf("Frame", data=PNG), "protobuf", "data"),
    "nested protobuf": (protobuf("Shot", camera="c", frame={"data": PNG}), "protobuf", "frame.data"),
    "protobuf by number": (protobuf("Shot", frame={"data": PNG}), "protobuf", "200.3"),
    "raw": (PICTURE.tobytes(), "auto", "image", [(32, 32, 3)]),
    "raw bgr": (PICTURE[..., ::-1].tobytes(), "auto", "image", [(32, 32, 3), "bgr"]),
    "raw planes": (PICTURE.transpose(2, 0, 1)[::-1].tobytes(), "auto", "image", [(3, 32, 32), "bgr"]),
    "raw argb": (np.dstack([OPAQUE, PICTURE]).tobytes(), "auto", "image", [(32, 32, 4), "argb"]),
    "raw with padding": (np.dstack([PICTURE, OPAQUE * 0]).tobytes(), "auto", "image", [(32, 32, 4), "rgbx"]),
    "raw 16 bits": ((PICTURE.astype("<u2") * 257).tobytes(), "auto", "image", [(32, 32, 3), None, "uint16"]),
    "raw in json": (as_json({"image": base64.b64encode(PICTURE).decode()}), "auto", "image", [(32, 32, 3)]),
    "raw in avro": (avro(1, {"data": PICTURE.tobytes()}), "avro", "data", [(32, 32, 3)]),
}
NO_PICTURE = {
    "a tombstone": ((None, "avro"), "empty", "tombstone"),
    "another field": ((as_json({"photo": BASE64}),), "bad_json", r"\['photo'\].*--image-field"),
    "a deeper field": ((as_json({"payload": [{"jpeg": BASE64}]}),), "bad_json", "--image-field payload.0.jpeg$"),
    "a field too shallow": ((as_json({"image": {"png": BASE64}}),), "bad_json", "--image-field image.png$"),
    "pixels elsewhere": ((as_json({"instances": [PICTURE.tolist()]}),), "bad_json", "--image-field instances$"),
    "ragged pixels": ((as_json({"image": [[1, 2], [3]]}),), "bad_array", "rows differ"),
    "flat pixels": ((as_json({"image": [0.5] * 9}),), "bad_array", "nest pixels by rows"),
    "a url": ((b"https://me:secret@h/cams/1.jpg?sig=secret",), "not_an_image", "--fetch-from https://h/cams/$"),
    "a path in a field": ((as_json({"image": "/data/cams/1"}),), "bad_json", "--fetch-from /data/cams/$"),
    "another avro field": ((avro(1, {"data": PNG}), "avro"), "bad_record", "--image-field data$"),
    "a reference that is gone": ((prefixed(7, b"x"), "avro"), "unknown_schema", "version 1 of 'gone'"),
    "a schema that is no avro": ((prefixed(8, b"x"), "avro"), "bad_record", "can't be read as Avro"),
    "a schema that is no json": ((prefixed(9, b"x"), "avro"), "bad_record", "can't be read as Avro"),
    "references in a loop": ((prefixed(10, b"x"), "avro"), "bad_record", "can't be read as Avro"),
    "an answer that is no schema": ((prefixed(11, b"x"), "avro"), "unknown_schema", "no readable schema 11"),
    "a protobuf schema as text": ((prefixed(12, b"\0\x08\x01"), "protobuf"), "bad_record", "as numbers"),
    "another message type": ((protobuf("Frame", data=PNG), "protobuf", "data.x"), "bad_record", "a plain value"),
    "avro unannounced": ((avro(1, {"data": PNG}),), "not_an_image", "--message-format"),
    "no prefix": ((PNG, "avro"), "bad_record", "no schema-registry prefix"),
    "half an avro": ((avro(1, {"data": PNG})[:-9], "avro", "data"), "bad_record", "no Avro record"),
    "a length that lies": ((prefixed(1, b"\x02\xfe" + b"\xff" * 7 + b"\x7f"), "avro", "data"), "bad_record", "Avro"),
    "null": ((avro(1, {"data": None}), "avro", "data"), "bad_record", "no bytes or text in 'data'"),
    "an unknown schema": ((prefixed(77, b"x"), "avro"), "unknown_schema", "no schema 77"),
    "protobuf as avro": ((protobuf("Frame", data=PNG), "avro"), "bad_record", "is PROTOBUF"),
    "half a protobuf": ((protobuf("Frame", data=PNG)[:-9], "protobuf", "3"), "bad_record", "no whole Protobuf"),
    "another name": ((protobuf("Shot"), "protobuf"), "bad_record", r"only \['camera', 'frame'\]"),
    "another index": ((prefixed(3, b"\x02\x08"), "protobuf"), "bad_record", "names no Protobuf message"),
    "a short frame": ((bytes(100), "auto", "image", [(32, 32, 3)]), "bad_frame", "100 bytes.*3,072"),
}


@pytest.mark.parametrize("form", SAME_PICTURE)
def test_the_same_picture_gives_the_same_pixels(read, form):
    np.testing.assert_array_equal(read(*SAME_PICTURE[form]), PICTURE)


@pytest.mark.parametrize("form", NO_PICTURE)
def test_what_is_no_picture_gets_a_stable_code(read, form):
    arguments, code, message = NO_PICTURE[form]
    with pytest.raises(ImageError, match=message) as raised:
        read(*arguments)
    assert raised.value.code == code


@pytest.mark.parametrize(
    ("value", "kind", "field"),
    [
        (as_json({"instances": [{"b64": BASE64}, {"b64": "AA"}, {"b64": "AA"}]}), "auto", "instances.0.b64"),
        (as_json({"instances": [{"b64": "AA"}, {"b64": BASE64}, {"b64": "AA"}, {}]}), "auto", "instances.1.b64"),
        (as_json({"instances": [PICTURE.tolist(), [[0]], [[0]]]}), "auto", "instances"),
        (as_json([{"image": BASE64}, {"image": ["AA"]}, {"note": "no image"}, {"image": "AA"}]), "auto", "image"),
        (protobuf("Frame", data=PNG) + protobuf("Frame", data=b"x")[6:] * 2, "protobuf", "3"),
    ],
    ids=range(5),
)
def test_a_cameras_further_images_are_counted(value, kind, field):
    (opened,) = MessageFormat(kind, field).open_all([value], may_be_late=False, only_first=True)
    np.testing.assert_array_equal(Preprocessing(32, 3).pixels(opened.image), PICTURE.ravel())
    assert opened.unopened == 2


def test_several_images_are_not_taken_for_one_outside_a_message():
    with pytest.raises(ImageError, match="holds 2 images"):
        Preprocessing(32, 3).pixels(as_json([{"image": BASE64}] * 2))


@pytest.mark.parametrize(
    ("kind", "header", "value"),
    [
        ("avro", b"\1" + GUID.bytes, avro(1, {"data": PNG})[5:]),
        ("avro", prefixed(1, b""), avro(1, {"data": PNG})[5:]),
        ("protobuf", b"\1" + GUID.bytes + b"\0", protobuf("Frame", data=PNG)[6:]),
        ("auto", b"\1" + GUID.bytes, as_json({"data": BASE64})),
    ],
    ids=range(4),
)
def test_a_schemas_id_may_be_in_a_header(kind, header, value):
    with web_server(look_up) as (url, _):
        format = MessageFormat(kind, "data", registry=Registry(url))
        (opened,) = format.images([SimpleNamespace(value=value, headers=[(PREFIX_HEADER, header)])])
    assert opened.content == PNG


# Red, green and blue at full strength, as the standards' own tables give them.
PRIMARIES = {
    "jpeg": [(76, 85, 255), (150, 44, 21), (29, 255, 107)],
    "bt601": [(81, 90, 240), (145, 54, 34), (41, 240, 110)],
    "bt709": [(63, 102, 240), (173, 42, 26), (32, 240, 118)],
}
YUV_LAYOUTS = {
    "nv12": lambda y, u, v: [y, np.dstack([u, v])[::2]],
    "nv21": lambda y, u, v: [y, np.dstack([v, u])[::2]],
    "i420": lambda y, u, v: [y, u[::2], v[::2]],
    "yv12": lambda y, u, v: [y, v[::2], u[::2]],
    "yuyv": lambda y, u, v: [np.dstack([y[:, ::2], u, y[:, 1::2], v])],
    "uyvy": lambda y, u, v: [np.dstack([u, y[:, ::2], v, y[:, 1::2]])],
}


@pytest.mark.parametrize("standard", PRIMARIES)
@pytest.mark.parametrize("order", YUV_LAYOUTS)
def test_a_yuv_frame_gives_its_colours_in_their_places(order, standard):
    colours = np.array([[0, 1, 2], [2, 0, 1]])
    y, u, v = np.array(PRIMARIES[standard], np.uint8)[colours].repeat(8, 0).repeat(8, 1).transpose(2, 0, 1)
    content = b"".join(plane.tobytes() for plane in YUV_LAYOUTS[order](y, u[:, ::2], v[:, ::2]))
    format = MessageFormat(frame=YuvLayout((16, 24), order, standard))
    np.testing.assert_allclose(format.open(content)[1][4::8, 4::8], 255 * np.eye(3)[colours], atol=2)
    with pytest.raises(ImageError, match=f"16x24 {order} has {len(content)}"):
        format.open(content[1:])


def test_a_raw_frame_in_base64_is_not_taken_for_a_path():
    white = b"\xff" * 48
    assert MessageFormat(frame=FrameLayout((4, 4, 3))).open(base64.b64encode(white))[0] == white


@pytest.mark.filterwarnings("ignore")
@settings(derandomize=True, max_examples=600, deadline=None, database=None)
@given(
    form=st.sampled_from(list(SAME_PICTURE)),
    edits=st.lists(st.tuples(st.integers(0, 40), st.integers(0, 2), st.binary(max_size=4)), min_size=1, max_size=3),
    length=st.none() | st.integers(0, 60),
)
def test_a_damaged_message_gives_pixels_or_an_image_error(read, form, edits, length):
    value, *format = SAME_PICTURE[form]
    for place, removed, inserted in edits:
        value = value[:place] + inserted + value[place + removed :]
    with contextlib.suppress(ImageError):
        assert read(value[:length], *format).shape == (32, 32, 3)


@pytest.mark.parametrize(("status", "error"), [(503, UnreachableError), (401, LPathError), (404, LPathError)])
def test_trouble_at_the_registry_is_not_the_images_fault(status, error):
    with web_server(lambda request: (status, {})) as (url, _), pytest.raises(error, match=str(status)) as raised:
        MessageFormat("avro", registry=Registry(url)).open(avro(1, {"data": PNG}))
    assert not isinstance(raised.value, ImageError)


@pytest.mark.parametrize("status", [400, 403, 404, 422])
def test_a_refusal_of_one_schema_is_a_dead_letter_and_is_remembered_for_a_while(status, monkeypatch):
    refusals = [(status, {})]
    with web_server(lambda r: refusals.pop() if refusals else look_up(r)) as (url, requests):
        format = MessageFormat("avro", "data", registry=Registry(url))
        found = format.open_all([avro(1, {"data": PNG})] * 600, may_be_late=False)
        assert {opened.image.code for opened in found} == {"unknown_schema"}
        assert [request.path for request in requests] == ["/schemas/ids/1", "/schemas/types"]
        monkeypatch.setattr("lpath_stream.inputs.messages.registry.time", SimpleNamespace(monotonic=lambda: 1e12))
        assert format.open(avro(1, {"data": PNG}))[0] == PNG


def test_a_limit_on_the_rate_of_requests_is_waited_out(monkeypatch):
    refusals, pauses = [(429, {}, {"Retry-After": "3"}), (429, {})], []
    monkeypatch.setattr(
        "lpath_stream.inputs.messages.registry.time", SimpleNamespace(sleep=pauses.append, monotonic=lambda: 0)
    )
    with web_server(lambda r: refusals.pop() if refusals else look_up(r)) as (url, _):
        assert MessageFormat("avro", "data", registry=Registry(url)).open(avro(1, {"data": PNG}))[0] == PNG
    assert pauses == [0.25, 3]


def test_a_redirect_gets_no_credentials():
    with web_server(lambda request: (302, {})) as (url, requests), pytest.raises(LPathError, match="HTTP 302"):
        Registry(url, "user", "secret").check()
    assert [request.path for request in requests] == ["/schemas/types"]


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("--message-format avro", "needs --schema-registry-url"),
        ("--message-format protobuf", "the field's number"),
        ("--frame-shape 480", "such as 480x640x3"),
        ("--frame-shape 480x640x2", "1, 3 or 4 channels"),
        ("--frame-shape 480x640 --channel-order bgr", "doesn't fit"),
        ("--channel-order bgr", "--frame-shape too"),
        ("--frame-shape 480x640x3 --channel-order nv12", "as HxW"),
        ("--frame-shape 480x640 --yuv-standard bt709", "such as nv12"),
        ("--fetch-from /no/such/folder", "is no folder"),
        ("--fetch-from ftp://host/images", "Give a folder, s3://"),
        ("--fetch-from https://me:secret@host/images", "from 'https://host/images': it is no URL, or has a user"),
    ],
)
def test_settings_that_cannot_work_are_refused_at_the_start(cli, bundle, flags, message):
    status, _, err = cli("run", bundle, "--topic", "t", "--bootstrap-servers", "no:address", *flags.split())
    assert status == 2
    assert message in err


def test_a_missing_extra_is_named(monkeypatch):
    monkeypatch.setitem(sys.modules, "lpath_stream.inputs.messages.avro_records", None)
    with pytest.raises(UsageError, match=r"lpath-stream\[registry\]"):
        MessageFormat("avro").check()


def test_the_worker_waits_out_a_registry_that_is_down(cli, bundle, cluster, topics, monkeypatch):
    ids = produce(cluster, topics.input, [avro(1, {"data": PNG})] * 5 + [prefixed(77, b"x")])
    outages = [(503, {})] * 2
    monkeypatch.setenv("LPATH_SCHEMA_REGISTRY_PASSWORD", "secret")
    with web_server(lambda r: outages.pop() if outages and "ids" in r.path else look_up(r)) as (url, requests):
        flags = ("--schema-registry-url", url, "--schema-registry-username", "user", "--image-field", "data")
        kafka = ("--topic", topics.input, "--bootstrap-servers", cluster.bootstrap_servers, "--exit-when-idle", 0)
        status, _, err = cli("run", bundle, *kafka, "--message-format", "avro", *flags)
    assert (status, err.count("HTTP 503")) == (0, 2)
    assert [letter["error"] for letter in assert_each_once(cluster, topics, ids).dead_letters] == ["unknown_schema"]
    assert {request.headers["Authorization"] for request in requests} == {"Basic dXNlcjpzZWNyZXQ="}


def test_unless_told_to_the_worker_follows_no_url_and_no_path(cli, bundle, cluster, topics, tmp_path):
    (tmp_path / "x.png").write_bytes(PNG)
    with web_server(lambda request: (200, BASE64)) as (url, requests):
        places = [f"{url}/x.png", str(tmp_path / "x.png"), (tmp_path / "x.png").as_uri()]
        ids = produce(cluster, topics.input, [v for p in places for v in (p.encode(), as_json({"image": p}))])
        cli(
            "run",
            bundle,
            "--topic",
            topics.input,
            "--bootstrap-servers",
            cluster.bootstrap_servers,
            "--exit-when-idle",
            0,
        )
    assert (assert_each_once(cluster, topics, ids).rows, requests) == ([], [])

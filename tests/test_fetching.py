"""Objects by their address: what may be read, who is to blame when one doesn't come, and a prefix as a SOURCE."""

import gzip
import io
import itertools
import json
import os
import socketserver
import ssl
import threading
import time
import zipfile
from contextlib import suppress

import numpy as np
import pytest
import trustme

from lpath_stream import ImageError, UsageError
from lpath_stream.errors import UnreachableError
from lpath_stream.inputs.arrays import npy_from_array
from lpath_stream.inputs.fetching import fetcher, folders
from lpath_stream.inputs.fetching.addresses import shown
from lpath_stream.inputs.fetching.fetcher import Fetcher
from lpath_stream.inputs.fetching.rules import FetchRules
from lpath_stream.inputs.json_values import new_objects
from lpath_stream.inputs.messages.message_format import MessageFormat
from lpath_stream.inputs.preprocessing import Preprocessing
from lpath_stream.inputs.sources.reading import read_source
from tests.pictures import encode, normal_images
from tests.stores import gcs_bucket, point_s3_at, s3_bucket
from tests.web_server import web_server

PICTURES = normal_images(4)
PNG = encode(PICTURES[0])


@pytest.fixture(autouse=True)
def _short_pauses(monkeypatch):
    monkeypatch.setattr(fetcher, "FIRST_PAUSE_SECONDS", 0.005)


def fetch(prefixes, addresses, **limits):
    """The bytes of each, or its error's code."""
    rules = FetchRules(tuple(map(str, prefixes)), **{"grace": 0, **limits})
    found = Fetcher(rules).in_order(map(str, addresses), str, rules.grace)
    return [file.code if isinstance(file, ImageError) else file.read() for _, file in found]


@pytest.fixture
def folder(tmp_path):
    for name in ("open/a b.png", "open/inner/c.png", "open-not/secret.png"):
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_text(name)
    return tmp_path / "open"


def test_only_files_that_really_lie_under_the_folder_are_read(folder, monkeypatch):
    monkeypatch.chdir(folder.parent)
    (folder / "within").symlink_to("inner/c.png")
    (folder / "out.png").symlink_to("../open-not/secret.png")
    (folder / "door").symlink_to("../open-not")
    (folder / "loop").symlink_to("loop")
    (folder.parent / "mount").symlink_to(folder)
    os.mkfifo(folder / "pipe")
    expected = {
        **dict.fromkeys([folder / "a b.png", (folder / "a b.png").as_uri(), "open/inner/../a b.png"], b"open/a b.png"),
        "open/within": b"open/inner/c.png",
        **dict.fromkeys(["open/out.png", "open/door/secret.png", "open/../open-not/secret.png"], "address_not_allowed"),
        **dict.fromkeys(["open-not/secret.png", "open-not/absent.png", "open/a\0.png"], "address_not_allowed"),
        f"{folder.as_uri()}/%2e%2e/open-not/secret.png": "address_not_allowed",
        **dict.fromkeys(
            ["open/absent.png", "open/loop", "open/loop/../out.png", "open/" + "x" * 300], "object_missing"
        ),
        **dict.fromkeys(["open/pipe", "open/inner"], "fetch_failed"),
    }
    found = dict(zip(expected, fetch(["mount"], expected), strict=True))
    assert found.pop("open/loop/../out.png") in (expected.pop("open/loop/../out.png"), "address_not_allowed")
    assert found == expected


def test_a_link_that_is_put_in_after_the_check_leads_nowhere(folder, monkeypatch):
    def swap_and_open(path, real=folders._open_without_links):
        (folder / "inner").rename(folder / "moved")
        (folder / "inner").symlink_to("../open-not")
        return real(path)

    monkeypatch.setattr(folders, "_open_without_links", swap_and_open)
    assert fetch([folder], [folder / "inner/secret.png"]) == ["object_missing"]


def test_a_folder_that_is_gone_is_an_outage(tmp_path):
    with pytest.raises(UnreachableError):
        fetch([tmp_path / "unmounted"], [tmp_path / "unmounted/a.png"])


def test_no_request_leaves_the_prefixes_whatever_the_spelling_or_the_redirect():
    with web_server(lambda request: (200, b"secret")) as (other, forbidden_requests):
        targets = {"/open/away": f"{other}/open/a", "/open/up": "../closed/a", "/open/loop": "loop"}
        targets |= {"/open/file": "file:///open/a", "/open/moved": "/also/a"}

        def answer(request):
            return (302, b"", {"Location": targets[request.path]}) if request.path in targets else (200, b"image")

        with web_server(answer) as (url, requests):
            steps = ["..", "%2e%2e", "%252e%252e", ".%2E", "..;", "x%2f..%2f..", "x\\..\\..", "%5c..%5c"]
            refused = [f"{url}/open/{step}/closed/a" for step in steps]
            refused += [f"{url}/open-not/a", f"{other}/open/a", f"{url}@{other[7:]}/open/a", f"{url}/closed?/open/"]
            refused += [f"{url}/open/{name}" for name in ("away", "up", "file")]
            allowed = [f"{url}/open/a?sig=1", f"{url.upper()}/open/x/../a", f"{url}/open/moved"]
            found = fetch([f"{url}/open", f"{url}/also/"], [*refused, *allowed, f"{url}/open/loop"])
    assert found == ["address_not_allowed"] * len(refused) + [b"image"] * 3 + ["fetch_failed"]
    assert forbidden_requests == []
    assert {request.path for request in requests} == {*targets, "/open/a?sig=1", "/open/a", "/also/a"}


def test_each_answer_of_a_server_has_its_code_and_the_limits_hold():
    def drip():
        while True:
            yield b"x"
            time.sleep(0.01)

    answers = {
        "/404": lambda: (404, b""),
        "/403": lambda: (403, b""),
        "/400": lambda: (400, b""),
        "/declared": lambda: (200, drip(), {"Content-Length": "10001"}),
        "/endless": lambda: (200, itertools.repeat(bytes(4096))),
        "/bomb": lambda: (200, gzip.compress(bytes(10**6)), {"Content-Encoding": "gzip"}),
        "/packed": lambda: (200, gzip.compress(b"image"), {"Content-Encoding": "gzip"}),
    }
    with web_server(lambda request: answers.get(request.path, lambda: (200, drip()))()) as (url, _):
        found = fetch([url], [url + path for path in answers], max_bytes=10_000)
        assert fetch([url], [f"{url}/slow"], timeout=0.3) == ["fetch_failed"]
    assert found == ["object_missing", "object_forbidden", "fetch_failed", *["too_large"] * 3, b"image"]


def test_a_servers_certificate_is_checked(tmp_path, monkeypatch):
    authority, tls = trustme.CA(), ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    authority.issue_cert("127.0.0.1").configure_cert(tls)
    authority.cert_pem.write_to_path(tmp_path / "ca.pem")
    with web_server(lambda request: (200, b"image", {"Content-Length": "5"}), tls) as (url, _):
        with pytest.raises(UnreachableError, match="CERTIFICATE_VERIFY_FAILED"):
            fetch([url], [f"{url}/a"])
        monkeypatch.setenv("SSL_CERT_FILE", str(tmp_path / "ca.pem"))
        assert fetch([url], [f"{url}/a"]) == [b"image"]


def test_objects_are_fetched_at_once_and_come_in_order():
    together = threading.Barrier(8, timeout=10)
    with web_server(lambda request: (200, (together.wait(), request.path.encode())[1])) as (url, _):
        assert fetch([url], [f"{url}/{n}" for n in range(16)], concurrency=8) == [b"/%d" % n for n in range(16)]


@pytest.mark.parametrize("status", [404, 403, 503])
def test_an_object_that_is_a_little_late_is_waited_for(status):
    answers = [(200, b"image"), *[(status, b"")] * (1 if status == 503 else 3)]
    with web_server(lambda request: answers.pop()) as (url, _):
        assert fetch([url], [f"{url}/a"], grace=60) == [b"image"]


@pytest.mark.parametrize("failure", [(500, b""), (200, b"half", {"Content-Length": "8"})])
def test_an_object_is_blamed_only_while_its_store_serves_others(failure, monkeypatch):
    monkeypatch.setattr(fetcher, "PATIENCE_SECONDS", 0.05)
    failing = {"/bad"}
    with web_server(lambda request: failure if request.path in failing else (200, b"image")) as (url, _):
        assert fetch([url], [f"{url}/good", f"{url}/bad"], concurrency=1) == [b"image", "fetch_failed"]
        found = Fetcher(FetchRules((url,), concurrency=1)).in_order([f"{url}/good", f"{url}/bad"], str)
        assert next(found)[1].read() == b"image"
        failing.add("/good")
        with pytest.raises(UnreachableError):
            next(found)
    with pytest.raises(UnreachableError, match="refused") as raised:
        fetch([url], [f"{url}/good?sig=secret"])
    assert "secret" not in str(raised.value)


@pytest.mark.parametrize(
    ("address", "written"),
    [
        (
            "https://b.example/a.jpg?X-Amz-Signature=s&versionId=3&X-Amz-Credential=c",
            "https://b.example/a.jpg?versionId=3",
        ),
        ("https://me:p@ss@h:8443/a@2x.jpg;jsessionid=s#s", "https://h:8443/a@2x.jpg"),
        ("https://h/a.jpg?token", "https://h/a.jpg"),
        ("s3://KEY:se/cret@bucket/a #1?.jpg", "s3://bucket/a #1?.jpg"),
        ("/data/\x1b[2J\ud800.png", r"/data/\x1b[2J\ud800.png"),
    ],
    ids=range(5),
)
def test_an_address_is_written_without_its_secrets(address, written):
    assert shown(address) == written


def event(bucket, *records):
    place = {"name": bucket.removeprefix("s3://")}
    return {"Records": [{"eventName": name, "s3": {"bucket": place, "object": {"key": key}}} for name, key in records]}


def test_a_buckets_notifications_work_as_they_are(monkeypatch):
    objects = {"open/ü 1+1.png": PNG, "open-not/a.png": PNG, "open/large": bytes(10_001)}
    with s3_bucket(objects, monkeypatch) as bucket:
        put, key = "ObjectCreated:Put", "open/%C3%BC+1%2B1.png"
        messages = [
            event(bucket, (put, key)),
            {"EventName": f"s3:{put}", **event(bucket, (f"s3:{put}", key.replace("/", "%2F")))},
            event(bucket, ("ObjectRemoved:Delete", "open/old.png"), (put, key), (put, "open/next.png")),
            {"image": f"{bucket}/open/ü 1+1.png"},
            {"Service": "Amazon S3", "Event": "s3:TestEvent", "Bucket": "b"},
            event(bucket, ("s3:ObjectAccessed:Get", key), ("s3:ObjectCreated:PutTagging", key), (put, "open/new/")),
            *(event(bucket, (put, key)) for key in ("open-not/a.png", "open/../open-not/a.png", "open/x", "open//x")),
            event(bucket, (put, "open/large")),
        ]
        format = MessageFormat(fetching=FetchRules((f"{bucket}/open",), max_bytes=10_000))
        found = list(format.open_all([json.dumps(message).encode() for message in messages], may_be_late=False))
    assert [(*opened[1:3], len(opened.others)) for opened in found[:4]] == [
        (PNG, f"{bucket}/open/ü 1+1.png", more) for more in (0, 0, 1, 0)
    ]
    codes = [*["no_new_object"] * 2, *["address_not_allowed"] * 2, "object_missing", "fetch_failed", "too_large"]
    assert [opened.image.code for opened in found[4:]] == codes


def s3_error(status, code, **headers):
    return status, f"<Error><Code>{code}</Code><Message>in its own words</Message></Error>".encode(), headers


@pytest.mark.parametrize(
    ("answer", "expected"),
    [
        (s3_error(403, "AccessDenied"), "object_forbidden"),
        (s3_error(403, "InvalidObjectState"), "fetch_failed"),
        (s3_error(400, "InvalidRequest"), "fetch_failed"),
        (s3_error(400, "KMS.DisabledException"), "fetch_failed"),
        *((s3_error(403, code), None) for code in ("InvalidAccessKeyId", "RequestTimeTooSkewed")),
        (s3_error(400, "ExpiredToken"), None),
        (s3_error(503, "SlowDown"), None),
    ],
)
def test_s3_blames_an_object_only_on_evidence_about_it(answer, expected, monkeypatch):
    monkeypatch.setattr(fetcher, "PATIENCE_SECONDS", 0.05)
    with web_server(lambda request: answer if "bad" in request.path else (200, b"image")) as (url, _):
        point_s3_at(url, monkeypatch)
        addresses = ["s3://bucket/bad", "s3://bucket/good", "s3://bucket/bad"]
        if expected:
            assert fetch(["s3://bucket"], addresses) == [expected, b"image", expected]
        if expected in (None, "object_forbidden"):
            with pytest.raises(UnreachableError, match="in its own words"):
                fetch(["s3://bucket"], addresses[:1] if expected else addresses[1:])


def test_s3_is_read_in_one_request_and_by_version(monkeypatch):
    with web_server(lambda request: (200, bytes(9 * 2**20))) as (url, requests):
        point_s3_at(url, monkeypatch)
        assert len(fetch(["s3://bucket"], ["s3://bucket/a b?versionId=3.x"])[0]) == 9 * 2**20
    assert [request.path for request in requests] == ["/bucket/a%20b?versionId=3.x"]


def test_a_store_that_denies_everything_or_asks_for_a_pause_is_waited_for():
    answer = [(200, b"image")]
    with web_server(lambda request: answer[0]) as (url, requests):
        objects = Fetcher(FetchRules((url,)))

        def get(name):
            return next(objects.in_order([f"{url}/{name}"], str))[1]

        get("a")
        answer[0] = (403, b"")
        assert get("b?signature=expired").code == "object_forbidden"
        with pytest.raises(UnreachableError, match="no other object"):
            get("b")
        answer[0], before = (429, b"", {"Retry-After": "60"}), len(requests)
        for _ in range(3):
            with pytest.raises(UnreachableError, match="HTTP 429"):
                get("b")
        assert len(requests) == before + 1


KEY = {"bucket": {"name": "b"}, "object": {"key": "a+1%.png"}}


@pytest.mark.parametrize(
    ("message", "address"),
    [
        ({"source": "aws.s3", "detail-type": "Object Created", "detail": KEY}, "s3://b/a+1%.png"),
        ({"Records": [{"eventSource": "ceph:s3", "eventName": "ObjectCreated:Put", "s3": KEY}]}, "s3://b/a+1%.png"),
        ({"Type": "Notification", "Message": json.dumps(event("b", ("ObjectCreated:Put", "a+1")))}, "s3://b/a 1"),
        ({"kind": "storage#object", "bucket": "b", "name": "a+1%.png"}, "gs://b/a+1%.png"),
    ],
)
def test_other_services_notifications_name_their_object(message, address):
    assert new_objects(message) == [address]


def test_googles_store_gives_the_same_answers(monkeypatch):
    with gcs_bucket(
        {
            "a b": b"image",
            "closed": 403,
        },
        monkeypatch,
    ) as bucket:
        addresses = [f"{bucket}/{key}" for key in ("a b", "absent", "closed")] + [f"s3{bucket[2:]}/a b"]
        assert fetch([bucket], addresses) == [b"image", "object_missing", "object_forbidden", "address_not_allowed"]
    with pytest.raises(UnreachableError):
        fetch([bucket], [f"{bucket}/a b"], attempts=1)


@pytest.mark.parametrize("store", [s3_bucket, gcs_bucket])
def test_a_prefix_is_a_source_like_a_folder(store, monkeypatch):
    objects = {
        "day/10.png": encode(PICTURES[1]),
        "day/9": PNG,
        "day/z/stack.npy": npy_from_array(np.array(PICTURES[2:])),
    }
    with zipfile.ZipFile(packed := io.BytesIO(), "w") as archive:
        archive.writestr("a.png", PNG)
    objects |= {
        "packed.zip": packed.getvalue(),
        "day/notes.txt": b"no image",
        "day/.hidden/a.png": PNG,
        "day2/a.png": PNG,
    }
    with store(objects, monkeypatch) as bucket:
        items = list(read_source(f"{bucket}/day"))
        assert [item.id for item in read_source(f"{bucket}/day/10.png")] == [f"{bucket}/day/10.png"]
        assert [item.content for item in read_source(f"{bucket}/packed.zip")] == [PNG]
        with pytest.raises(UsageError, match="There is nothing at"):
            read_source(f"{bucket}/night/")
    names = ["9", "10.png", "z/stack.npy#0", "z/stack.npy#1"]
    assert [item.id for item in items] == [f"{bucket}/day/{name}" for name in names]
    np.testing.assert_array_equal(
        [Preprocessing(32, 3).pixels(item.image()) for item in items], np.reshape(PICTURES, (4, -1))
    )


def test_the_command_line_scores_a_url_and_prints_no_signature(cli, bundle):
    with web_server(lambda request: (200, PNG) if "a.png" in request.path else (403, b"")) as (url, _):
        good, bad = (cli("score", bundle, f"{url}/{name}.png?sig=secret") for name in "ab")
    assert (good.status, json.loads(good.out)["id"], bad.status) == (0, f"{url}/a.png", 1)
    assert ("secret" in str([good, bad]), "may not be read" in bad.out) == (False, True)


@pytest.mark.parametrize("scheme", ["http", "gs"])
def test_headers_that_never_end_keep_to_the_timeout(scheme, monkeypatch):
    class Endless(socketserver.StreamRequestHandler):
        def handle(self):
            with suppress(OSError):
                self.wfile.write(b"HTTP/1.1 200 OK\r\nX-Long: ")
                while True:
                    self.wfile.write(b"a")
                    time.sleep(0.02)

    with socketserver.ThreadingTCPServer(("127.0.0.1", 0), Endless) as server:  # it waits for its connections to end
        threading.Thread(target=server.serve_forever, args=[0.02], daemon=True).start()
        monkeypatch.setenv("STORAGE_EMULATOR_HOST", url := f"http://127.0.0.1:{server.server_address[1]}")
        prefix = url if scheme == "http" else "gs://bucket"
        assert fetch([prefix], [f"{prefix}/a.png"], timeout=0.2) == ["fetch_failed"]
        server.shutdown()


def test_google_is_sent_a_token_and_its_refusal_of_that_blames_no_object(tmp_path, monkeypatch):
    statuses = iter([200, 401, 401])

    def answer(request):
        if request.path == "/token":
            return 200, {"access_token": "abc", "expires_in": 3600}
        return (200, PNG) if next(statuses) == 200 else (401, {"error": {"message": "Invalid Credentials"}})

    with web_server(answer) as (url, requests):
        key = trustme.CA(key_type=trustme.KeyType.RSA).private_key_pem.bytes().decode()
        account = {"type": "service_account", "client_email": "a@b", "private_key": key, "token_uri": f"{url}/token"}
        (tmp_path / "key.json").write_text(
            json.dumps(account | {"project_id": "p", "universe_domain": "googleapis.com"})
        )
        monkeypatch.setenv("GOOGLE_APPLICATION_CREDENTIALS", str(tmp_path / "key.json"))
        monkeypatch.setenv("STORAGE_EMULATOR_HOST", url)
        assert fetch(["gs://b"], ["gs://b/a"]) == [PNG]
        assert {name.lower(): value for name, value in requests[-1].headers.items()}["authorization"] == "Bearer abc"
        with pytest.raises(UnreachableError, match="Invalid Credentials"):
            fetch(["gs://b"], ["gs://b/a"])


def test_a_bucket_in_another_region_is_found(monkeypatch):
    def answer(request):
        if "/eu-west-1/" in request.headers["Authorization"]:
            return 200, PNG
        return 301, b"<Error><Code>PermanentRedirect</Code></Error>", {"x-amz-bucket-region": "eu-west-1"}

    with web_server(answer) as (url, _):
        point_s3_at(url, monkeypatch)
        assert fetch(["s3://bucket"], ["s3://bucket/a.png"]) == [PNG]

"""S3 with just the rights that the docs list. moto has the objects, and a wrapper applies the policy."""

import json
import re
import threading
from fnmatch import fnmatchcase
from pathlib import Path
from urllib.parse import parse_qs

import boto3
import pytest
from moto.server import DomainDispatcherApplication, create_backend_app
from werkzeug.serving import make_server

from lpath_stream.inputs.sources.reading import read_source
from tests.logs import outputs_for, store
from tests.pictures import encode, normal_images
from tests.stores import point_s3_at

PAGE = (Path(__file__).parents[1] / "docs/reference/security.md").read_text()
POLICY = json.loads(
    re.search(r"```json\n(.*?)```", PAGE, re.DOTALL)[1].replace("BUCKET", "narrow").replace("PREFIX", "a/b")
)
ACTIONS = {"GET": "Get", "HEAD": "Get", "PUT": "Put", "POST": "Put", "DELETE": "Delete"}


def is_allowed(request):
    query, (_, bucket, *key) = parse_qs(request["QUERY_STRING"]), request["PATH_INFO"].split("/", 2)
    action = f"s3:{ACTIONS[request['REQUEST_METHOD']]}Object" if any(key) else "s3:ListBucket"
    return any(
        action in rule["Action"]
        and fnmatchcase("/".join([f"arn:aws:s3:::{bucket}", *filter(None, key)]), rule["Resource"])
        and (
            "Condition" not in rule
            or fnmatchcase(query.get("prefix", [""])[0], rule["Condition"]["StringLike"]["s3:prefix"])
        )
        for rule in POLICY["Statement"]
    )


@pytest.fixture
def refused(monkeypatch, caplog):
    """The requests that were forbidden. Without the right to list the whole bucket, so is one for a missing key."""
    caplog.set_level("ERROR", "werkzeug")
    moto, requests = DomainDispatcherApplication(create_backend_app), []

    def guarded(request, respond):
        if "Boto3" in request["HTTP_USER_AGENT"]:  # the administrator
            return moto(request, respond)
        answer = []
        body = list(moto(request, lambda *head: answer.extend(head))) if is_allowed(request) else None
        if body is None or answer[0].startswith("404"):
            requests.append((request["REQUEST_METHOD"], request["PATH_INFO"]))
            answer, body = ["403 Forbidden", []], [b"<Error><Code>AccessDenied</Code></Error>"]
        respond(*answer)
        return body

    server = make_server("127.0.0.1", 0, guarded, threaded=True)
    threading.Thread(target=server.serve_forever, args=[0.05], daemon=True).start()
    point_s3_at(f"http://127.0.0.1:{server.port}", monkeypatch)
    boto3.client("s3").create_bucket(Bucket="narrow")
    yield requests
    server.shutdown()


def test_the_documented_policy_is_enough_to_archive_and_replay(cli, bundle, monitor, refused):
    outputs = outputs_for(monitor, normal_images(20), batch_size=10)
    store("s3://narrow/a/b", outputs[: len(outputs) // 2])
    store("s3://narrow/a/b", outputs[len(outputs) // 2 :], offset=2)
    assert json.loads(cli("replay", bundle, "s3://narrow/a/b", "--json").out)["rows"] == 20
    listed = boto3.client("s3").list_objects_v2(Bucket="narrow")["Contents"]
    file = next(entry["Key"] for entry in listed if entry["Key"].endswith(".parquet"))
    assert json.loads(cli("replay", bundle, f"s3://narrow/{file}", "--json").out)["is_extract"]
    assert refused == []
    assert "ACCESS_DENIED" in cli("replay", bundle, "s3://narrow/a/c").err


def test_it_is_enough_to_read_a_prefix_as_a_source(refused):
    boto3.client("s3").put_object(Bucket="narrow", Key="a/b/0.png", Body=encode(normal_images(1)[0]))
    assert next(iter(read_source("s3://narrow/a/b"))).id == "s3://narrow/a/b/0.png"

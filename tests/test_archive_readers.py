"""The archive in other hands: DuckDB, pandas and S3."""

import json
import re
from pathlib import Path

import boto3
import duckdb
import pandas as pd
import pytest
from moto.server import ThreadedMotoServer

from lpath_stream import LPathError, Monitor
from lpath_stream.log.archive.writer import Archive
from tests.logs import FORMAT_1, outputs_for, store
from tests.pictures import normal_images, static_images

IMAGES = [*normal_images(60, seed=7), b"no image", *static_images(39)]
PAGE = (Path(__file__).parents[1] / "docs/reference/audit.md").read_text()


@pytest.fixture(scope="module")
def outputs(monitor):
    return outputs_for(monitor, IMAGES, batch_size=25, sources=["a", "b"])


def test_the_documented_queries_run(outputs, tmp_path, monkeypatch):
    store(tmp_path / "log", outputs)
    monkeypatch.chdir(tmp_path)
    assert len(pd.read_parquet("log/features")) == 99
    assert [len(pd.read_parquet(f"log/{name}")) for name in ("dead-letters", "incidents")] == [1, 2]
    store(tmp_path / "log", outputs_for(Monitor.load(FORMAT_1 / "bundle"), IMAGES[:10], first_offset=100))
    rates, reasons, incidents = (
        duckdb.sql(query).fetchall() for query in re.findall(r"```sql\n(.*?)```", PAGE, re.DOTALL)
    )
    assert sum(images for _, _, images, _ in rates) == 109
    assert reasons[0][2] >= 20
    assert sorted(incident[:2] for incident in incidents) == [("drift", "a"), ("drift", "b")]


@pytest.fixture
def bucket(monkeypatch):
    server = ThreadedMotoServer("127.0.0.1", 0, verbose=False)
    server.start()
    endpoint = "http://{}:{}".format(*server.get_host_and_port())
    settings = {
        "ENDPOINT_URL": endpoint,
        "ENDPOINT_URL_S3": endpoint,
        "REGION": "us-east-1",
        "EC2_METADATA_DISABLED": "true",
    }
    for name, value in (settings | {"ACCESS_KEY_ID": "test", "SECRET_ACCESS_KEY": "test"}).items():
        monkeypatch.setenv(f"AWS_{name}", value)
    boto3.client("s3", endpoint_url=endpoint, region_name="us-east-1").create_bucket(Bucket="audit")
    yield "s3://audit/some camera"
    server.stop()


def test_an_archive_on_s3_resumes_replays_and_takes_one_writer(cli, bundle, outputs, bucket):
    store(bucket, outputs[:5])
    store(bucket, outputs[5:], offset=2)
    result = json.loads(cli("replay", bundle, bucket, "--json").out)
    assert (result["verified"], result["rows"], result["incidents"], result["is_extract"]) == (True, 99, 2, False)
    with Archive(bucket) as first, Archive(bucket) as second:
        assert second.offsets == {"t": 2}
        with pytest.raises(LPathError, match="has taken over"):
            first.flush({"t": 3})
    assert "no log at" in cli("replay", bundle, "s3://audit/absent").err

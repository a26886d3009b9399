"""The demo, from a wheel built here and run outside the checkout."""

import os
import re
import shlex
import subprocess
import sys
import threading
from collections import Counter
from contextlib import closing
from dataclasses import replace
from pathlib import Path

import pytest
from PIL import Image

import lpath_stream as api
from lpath_stream.demo.story import TOPICS, start_cluster
from lpath_stream.kafka.producers import StreamProducer
from lpath_stream.operations.archive import Copying, archive_topics
from lpath_stream.worker.startup import run_worker
from tests.camera_streams import camera_monitor, jpegs
from tests.kafka_tools import is_listening


@pytest.fixture(scope="module")
def installed(tmp_path_factory):
    target = tmp_path_factory.mktemp("installed")
    flags = ["--quiet", "--no-deps", "--no-index", "--no-build-isolation", "--target", target]
    subprocess.run([sys.executable, "-m", "pip", "install", *flags, Path(__file__).parents[1]], check=True)
    return target


def run_demo(installed, folder):
    environment = {**os.environ, "PYTHONPATH": str(installed)}
    line = [sys.executable, installed / "bin/lpath-stream", "demo", "--out", "kept"]
    done = subprocess.run(line, cwd=folder, env=environment, capture_output=True, text=True)
    assert (done.returncode, done.stderr) == (0, "")
    assert "Replayed 330 rows: 0 mismatches" in done.stdout
    assert re.findall(r"INCIDENT (\w+) .*  (\w+, \w+):", done.stdout) == [
        ("OPEN", "pagoda, moved"),
        ("OPEN", "lake, obstructed"),
    ]
    assert re.findall(r"  (\w+), .*\(stream/(\w+)/", done.stdout) == [("pagoda", "pagoda"), ("lake", "lake")]
    assert Image.open(folder / "kept/incidents.png").width > 1000
    assert (folder / "kept/report.html").read_text().count("The image that set it off") == 2
    assert "Verified" in (folder / "kept/report.html").read_text()
    return done.stdout


def test_demo_on_apache_kafka_leaves_no_broker_behind_and_its_next_steps_work(
    kafka, installed, tmp_path, cli, monkeypatch
):
    out = run_demo(installed, tmp_path)
    assert not is_listening(re.search(r"Apache Kafka is ready at (\S+)\. Delivery is exactly once", out)[1])
    assert {path.name for path in (installed / "lpath_stream/review").glob("**/*.*")} >= {"main.js", "tables.sql"}
    monkeypatch.chdir(tmp_path / "kept")
    steps = re.findall(r"lpath.stream ((?:inspect|backtest|replay) .*)", out)
    assert [cli(*shlex.split(step)).status for step in steps] == [0, 0, 0]


@pytest.mark.broker  # the embedded one
def test_without_java_the_demos_worker_runs_on_the_embedded_cluster(tmp_path, monkeypatch, capsys):
    (tmp_path / "java").write_text("#!/bin/sh\necho 'Unable to locate a Java Runtime.' >&2; exit 1\n")  # as on macOS
    (tmp_path / "java").chmod(0o755)
    monkeypatch.setenv("JAVA_HOME", "")
    monkeypatch.setenv("PATH", f"{tmp_path}:/usr/bin:/bin")
    with start_cluster(embedded=False) as (cluster, config):
        with closing(StreamProducer(cluster, 2**20)) as producer:
            for frame in jpegs("pagoda", 96, 6):
                producer.send(TOPICS.input, b"pagoda", frame)
            producer.flush()
        run_worker(camera_monitor(), cluster, replace(config, exit_when_idle=0.3), threading.Event(), Counter())
        added, _ = archive_topics(cluster, TOPICS, tmp_path / "log", Copying(), threading.Event())
    assert (added["rows"], added["pictures"] > 0) == (6, True)
    assert api.replay(camera_monitor(), tmp_path / "log").verified
    out = capsys.readouterr().out
    assert "needs Java" in out
    assert "embedded cluster. It has no transactions: delivery is at least once" in out

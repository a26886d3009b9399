"""The profile `default` with its pretrained network: causes, the logged embedding, and fitting without the hub."""

import io
import json
import os
import socket
import subprocess
import sys

import numpy as np
import pytest
from PIL import Image
from sklearn.datasets import load_sample_image

from benchmarks.untrained_mobilenet import untrained_mobilenet
from lpath_stream import Bundle, Monitor, UsageError, fit, read_log
from lpath_stream.cli.bundle_summary import bundle_summary
from lpath_stream.features.pretrained.hub import HubError
from lpath_stream.inputs.faults import FAULTS
from lpath_stream.log.notices import parse_notice
from lpath_stream.model.fitting.profiles import SMALL_NETWORK
from lpath_stream.worker.health.metrics import Metrics
from lpath_stream.worker.reloading import Reloader
from tests.logs import FORMAT_1, outputs_for, store
from tests.pictures import encode, normal_images, write_folder

SIDE = 128


def crops(name, count, seed):
    rng, photo = np.random.default_rng(seed), load_sample_image(f"{name}.jpg")
    corners = rng.integers(0, np.array(photo.shape[:2]) - SIDE, (count, 2))
    if name == "flower":  # the rest is a dark blur
        corners = rng.integers((100, 200), (200, 300), (count, 2))
    return [encode(photo[top : top + SIDE, left : left + SIDE], "JPEG", quality=85) for top, left in corners]


def with_fault(files, name):
    rng = np.random.default_rng(0)
    return [encode(FAULTS[name](Image.open(io.BytesIO(file)), rng), "JPEG", quality=85) for file in files]


@pytest.mark.long
def test_the_real_network_names_faults_and_new_content_and_groups_like_images():
    try:
        settings = {"embedding": SMALL_NETWORK, "embedding_size": SIDE, "epochs": 1, "width": 2, "device": "cpu"}
        monitor = fit(crops("china", 110, 0), independent=True, **settings)
    except HubError as error:
        pytest.skip(str(error))
    normal, flowers = crops("china", 20, 1), crops("flower", 20, 2)
    cases = {name: with_fault(normal, name) for name in ("dark", "occlusion", "dead-channel", "blank")}
    words = {"dark": "darker", "occlusion": "covered", "dead-channel": "dead", "blank": "blank", "new-content": "new"}

    for cause, files in (cases | {"new-content": flowers}).items():
        named = [verdict for verdict in monitor.score(files) if verdict.cause == cause]
        assert len(named) >= 14, cause
        assert all(len(verdict.reasons) == 1 and words[cause] in verdict.reasons[0].text for verdict in named)
    verdicts = monitor.score(normal + flowers)
    assert sum(verdict.cause is not None for verdict in verdicts[:20]) <= 2

    vectors = np.array([np.frombuffer(verdict.embedding, np.int8) for verdict in verdicts]) / 127
    nearest = (vectors @ vectors.T - 2 * np.eye(40)).argmax(axis=1)
    assert vectors.shape == (40, 64)
    assert np.linalg.norm(vectors, axis=1) == pytest.approx(1, abs=0.02)
    assert (nearest >= 20).tolist() == [False] * 20 + [True] * 20
    assert "--profile inspection" not in bundle_summary(monitor.bundle.describe())


@pytest.mark.long
def test_without_the_hub_fit_goes_on_and_all_say_what_the_bundle_is_blind_to(tmp_path, cli):
    folder = write_folder(tmp_path / "normal", normal_images(40))
    with socket.socket() as refusing:  # bound, and not listening
        refusing.bind(("127.0.0.1", 0))
        hub = {"HF_ENDPOINT": f"http://127.0.0.1:{refusing.getsockname()[1]}", "HF_HUB_CACHE": str(tmp_path / "cache")}
        command = [
            sys.executable,
            "-m",
            "lpath_stream",
            "fit",
            folder,
            "--out",
            tmp_path / "b",
            "--epochs=1",
            "--width=2",
        ]
        fitted = subprocess.run(command, env=os.environ | hub, capture_output=True, text=True, check=True)

    blind = "nearly blind to new kinds of object"
    assert blind in fitted.stdout
    assert blind in cli("inspect", tmp_path / "b").out
    status, out, _ = cli("score", tmp_path / "b", folder)
    assert status == 0
    assert all("cause" in json.loads(line) for line in out.splitlines())
    assert Bundle.load(tmp_path / "b").features.embedding is None


def test_the_worker_warns_only_of_a_bundle_without_the_network(monitor, caplog):
    Reloader(monitor, None, Metrics())
    assert "nearly blind" not in caplog.text + bundle_summary(monitor.bundle.describe())
    Reloader(Monitor.load(FORMAT_1 / "bundles/default"), None, Metrics())
    assert "nearly blind to new kinds of object" in caplog.text


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda folder: (folder / "model.safetensors").write_bytes(b"cut short"), "can't be used"),
        (lambda folder: (folder / "config.json").unlink(), "config.json"),
        (lambda folder: (folder / "config.json").write_text('{"model_type": "dinov2"}'), "--profile semantic"),
    ],
    ids=["weights", "no-config", "other-kind"],
)
def test_a_network_that_was_asked_for_and_is_unusable_is_an_error(tmp_path, damage, message):
    network = untrained_mobilenet(tmp_path, narrowing=8)
    damage(tmp_path)
    with pytest.raises(UsageError, match=message):
        fit(normal_images(40), embedding=network)


@pytest.mark.parametrize(
    ("folders", "given", "cure"),
    [
        (["train/good", "test/good", "test/crack", "ground_truth/crack"], "", "train/good"),
        (["cable/train/good", "cable/test/cut"], "", "cable/train/good"),
        (["Train/cats", "Train/dogs", "Test/cats"], "", "Train"),
        (["parts/OK", "parts/NG"], "parts", "parts/OK"),
    ],
)
def test_the_root_of_a_labelled_data_set_is_refused_with_the_folder_to_give(tmp_path, folders, given, cure):
    for folder in folders:
        write_folder(tmp_path / folder, normal_images(1))
    with pytest.raises(UsageError, match="root of a data set") as refusal:
        fit(tmp_path / given)
    assert str(refusal.value).endswith(f"{str(tmp_path / cure)!r}.")


def test_classes_that_are_named_like_splits_are_no_data_set_root(tmp_path):
    for name in ("train", "car", "bus"):
        write_folder(tmp_path / name, normal_images(1, seed=len(name)))
    with pytest.raises(UsageError, match="needs at least 40"):
        fit(tmp_path)


def test_every_image_calibrates_and_the_summary_says_what_removing_the_misfits_would_cost(monitor):
    assert len(monitor.bundle.scorer.calibration.scores) == monitor.bundle.report.scenes > 590
    assert "If all 10 are normal and you remove them, expect 2.7% false" in bundle_summary(monitor.bundle.describe())


def test_alerts_and_rows_carry_the_cause_and_rows_the_embedding(monitor, tmp_path):
    images = [*normal_images(3, seed=6), *normal_images(2, seed=5) // 4]
    outputs, verdicts = outputs_for(monitor, images), monitor.score(images)
    rows = read_log(store(tmp_path / "log", outputs)).sort_by("offset")
    alerts = [parse_notice(output.value) for output in outputs if output.topic == "t.alerts"]

    assert rows["cause"].to_pylist() == [None] * 3 + ["dark"] * 2
    assert rows["embedding"].to_pylist() == [verdict.embedding for verdict in verdicts]
    assert [(alert.cause, "embedding" in alert.message) for alert in alerts] == [("dark", False)] * 2
    assert str(alerts[0]).endswith("[dark] darker than normal")

import json
import shutil

import numpy as np
import pytest

from lpath_stream import Monitor
from tests.logs import FORMAT_1, outputs_for, store
from tests.pictures import normal_images, static_images

SOURCES = ["usual", "grainy"]


def two_cameras(count, seed):
    images = normal_images(count, seed)
    images[1::2] = (images[1::2] + np.random.default_rng(seed).normal(0, 8, images[1::2].shape)).clip(0, 255)
    return images


def alert_shares(outputs):
    sources = [json.loads(output.value)["source"] for output in outputs if output.topic == "t.alerts"]
    return [sources.count(name) / 300 for name in SOURCES]


@pytest.fixture(scope="module")
def log(monitor, tmp_path_factory):
    images = [*two_cameras(600, seed=1), *static_images(120)]  # the last two days are not vouched for
    return store(tmp_path_factory.mktemp("log"), outputs_for(monitor, images, sources=SOURCES))


@pytest.mark.long
def test_each_source_gets_its_share_of_the_false_alarms(cli, monitor, bundle, log, tmp_path):
    flags = ("--until", "1970-01-11", "--false-alarm-rate", 0.1)
    status, out, err = cli("recalibrate", bundle, log, "--out", tmp_path / "all/own", "--per-source", *flags)
    assert (status, f"from model {monitor.model_id}, on 599 logged rows" in out) == (0, True)
    assert "of these rows were flagged" in err
    cli("recalibrate", bundle, log, "--out", tmp_path / "all/pooled", *flags)
    fresh = two_cameras(600, seed=2)
    before, pooled, apart = (
        outputs_for(Monitor.load(path), fresh, sources=SOURCES, first_offset=720)
        for path in (bundle, tmp_path / "all/pooled", tmp_path / "all/own")
    )
    assert alert_shares(before)[1] > 0.9
    assert alert_shares(pooled) == pytest.approx([0, 0.2], abs=0.08)
    assert alert_shares(apart) == pytest.approx([0.1, 0.1], abs=0.06)
    assert [any(output.topic == "t.incidents" for output in outputs) for outputs in (before, apart)] == [True, False]

    shutil.copytree(bundle, tmp_path / "all/first")
    both = store(shutil.copytree(log, tmp_path / "log"), apart)
    assert cli("replay", tmp_path / "all", both).status == 0
    assert cli("recalibrate", tmp_path / "all/own", log, "--out", tmp_path / "third").status == 0
    lineage = json.loads(cli("inspect", tmp_path / "third", "--json").out)["recalibration"]["lineage"]
    assert lineage == [Monitor.load(tmp_path / "all/own").model_id, monitor.model_id]


def test_what_cannot_be_calibrated_on_is_refused(cli, bundle, monitor, log, tmp_path):
    frozen = store(tmp_path / "frozen", outputs_for(monitor, [normal_images(1)[0]] * 150))
    unnamed = store(tmp_path / "unnamed", outputs_for(monitor, normal_images(150)))
    for arguments, message in [
        ((bundle, log, "--until", "1970-01-02"), "needs 99 distinct rows"),
        ((bundle, frozen), "this stretch has 1."),
        ((FORMAT_1 / "bundle", log), "720 rows of other models"),
        ((bundle, unnamed, "--per-source"), "--source-from"),
    ]:
        status, _, err = cli("recalibrate", *arguments, "--out", tmp_path / "new")
        assert (status, message in err) == (2, True), err
    assert not (tmp_path / "new").exists()

"""The profile `camera` from fit to replay, without a broker."""

import json
from pathlib import Path

import jsonschema
import pytest

import lpath_stream as api
from lpath_stream.demo.cameras import knock
from tests.camera_streams import FITTED, camera_monitor, jpegs
from tests.logs import outputs_for, rewrite, store
from tests.pictures import normal_images

SCHEMAS = Path(__file__).parents[1] / "docs/schemas"


def knocked_and_repaired():
    return [*jpegs("pagoda", 96, 6), *jpegs("pagoda", 102, 14, knock), b"no image", *jpegs("pagoda", 116, 8)]


@pytest.fixture(scope="module")
def camera_bundle(tmp_path_factory):
    camera_monitor().save(path := tmp_path_factory.mktemp("camera") / "camera_bundle")
    return path


@pytest.fixture(scope="module")
def outputs():
    frames = [frame for pair in zip(knocked_and_repaired(), jpegs("garden", 0, 29), strict=True) for frame in pair]
    return outputs_for(camera_monitor(), frames, batch_size=7, sources=["pagoda", "garden"], thumbnails=True)


def test_fit_keeps_the_rate_that_was_asked_for_and_tries_moves(camera_bundle, cli):
    described = json.loads(cli("inspect", camera_bundle, "--json").out)
    assert (described["false_alarm_rate"], described["known_cameras"]) == (0.01, 2)
    assert [described["fit"]["faults"][name]["caught"] > 0 for name in ("shift", "tilt", "zoom")] == [True] * 3
    assert json.loads((camera_bundle / "manifest.json").read_text())["format_version"] == 2


@pytest.mark.long
def test_another_profile_says_when_its_images_are_a_fixed_cameras(cli, monitor, tmp_path, monkeypatch):
    monkeypatch.setattr("lpath_stream.model.fitting.fault_trial.MAX_IMAGES", 1)
    api.fit(jpegs("pagoda", 0, FITTED), independent=True, epochs=1, width=2, device="cpu").save(tmp_path / "b")
    assert "--profile camera" in cli("inspect", tmp_path / "b").out
    assert not monitor.bundle.report.is_fixed_camera


def test_backtest_takes_frames_in_the_order_of_their_numbers(camera_bundle, cli, tmp_path):
    for number, frame in enumerate(knocked_and_repaired()):
        (tmp_path / f"frame{number}.jpg").write_bytes(frame)
    opened, closed, last = map(json.loads, cli("backtest", camera_bundle, tmp_path, "--json").out.splitlines())
    assert [(line["kind"], line["state"]) for line in (opened, closed)] == [("moved", "open"), ("moved", "closed")]
    assert opened["id"] in [str(tmp_path / f"frame{number}.jpg") for number in range(10, 20)]
    assert "6% to the left" in opened["reasons"][0]["text"]
    assert (last["images"], last["unreadable"], last["incidents"], last["alerts"] >= 12) == (28, 1, 1, True)


def test_backtest_takes_any_profile(monitor):
    found = api.backtest(monitor, [*normal_images(30, seed=2), *[normal_images(1)[0]] * 5], frozen_after=5)
    assert [(change.id, change.kind) for change in found.changes] == [("34", "frozen")]


def test_frozen_after_holds_for_cameras_too():
    frames = [*jpegs("pagoda", 96, 3), *jpegs("pagoda", 99, 1) * 25]
    found = [api.backtest(camera_monitor(), frames, frozen_after=after).changes for after in (10, 20, 0)]
    assert [[(change.id, change.kind) for change in run] for run in found] == [
        [("12", "frozen")],
        [("22", "frozen")],
        [],
    ]


def test_a_new_camera_says_that_it_is_learning_and_the_log_replays(camera_bundle, outputs, tmp_path):
    rows = api.read_log(store(tmp_path, outputs)).to_pylist()
    assert {(row["is_learning"], row["is_ood"]) for row in rows if row["source"] == "garden"} == {(True, False)}
    assert sum(row["is_learning"] for row in rows if row["source"] == "pagoda") == 1
    found = api.replay(camera_bundle, tmp_path)
    assert (found.verified, found.rows, found.incidents, found.alerts) == (True, 57, 2, found.logged_alerts)
    assert (found.unchecked_verdicts, found.unchecked_incidents) == (0, 0)


def test_incidents_have_the_published_form_and_their_frame(outputs):
    messages = [json.loads(output.value) for output in outputs if output.topic == "t.incidents"]
    schema = json.loads((SCHEMAS / "incident.schema.json").read_text()) | {"additionalProperties": False}
    for message in messages:
        jsonschema.validate(message, schema)
    assert [message["thumbnail"][:15] for message in messages] == ["data:image/jpeg"] * 2


@pytest.mark.parametrize("change", [{"is_ood": False}, {"p_value": 0.5}, {"bundle_score": 0.5}, {"look": b"x"}])
def test_replay_notices_a_changed_verdict_or_look(camera_bundle, outputs, tmp_path, change):
    rewrite(store(tmp_path, outputs), "features", lambda row: [row | change if row["offset"] == 30 else row])
    assert "t/0/30" in [example["id"] for example in api.replay(camera_bundle, tmp_path).mismatch_examples]


def test_replay_says_which_verdicts_a_missing_start_leaves_unchecked(camera_bundle, outputs, tmp_path):
    first = next(output for output in outputs if output.topic == "t.features")
    found = api.replay(camera_bundle, store(tmp_path, [output for output in outputs if output is not first]))
    assert (found.verified, found.mismatches) == (False, 0)
    assert 0 < found.unchecked_verdicts <= 9  # up to the next day
    assert f"{found.unchecked_verdicts} verdicts of cameras could not be checked" in str(found)


def test_recalibrate_points_to_accept(camera_bundle, outputs, tmp_path):
    with pytest.raises(api.UsageError, match="lpath-stream accept"):
        api.recalibrate(camera_bundle, store(tmp_path, outputs))

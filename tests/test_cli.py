import json
import socket
import subprocess
import sys

import pytest

from lpath_stream.cli.commands.table import COMMANDS
from lpath_stream.log.notices import parse_notice
from tests.logs import FORMAT_1
from tests.pictures import encode, normal_images, static_images, write_folder


@pytest.fixture
def normal(tmp_path):
    return write_folder(tmp_path / "normal", normal_images(60, seed=5))


def test_fit_shows_progress_names_a_broken_file_and_prints_the_rate(cli, normal, tmp_path):
    (normal / "broken.jpg").write_bytes(b"not a jpeg")
    status, out, err = cli("fit", normal, "--out", tmp_path / "new/bundle", "--epochs", 1, "--false-alarm-rate", 0.05)
    events = [json.loads(line) for line in err.splitlines()]
    assert status == 0
    assert "5% set; this bundle's true rate is 1.38% to 10.1%" in out
    assert any("validation_loss" in event for event in events)
    assert any("broken.jpg" in event["event"] and event["level"] == "warning" for event in events)
    described = json.loads(cli("inspect", tmp_path / "new/bundle", "--json").out)
    assert described["fit"]["images"] == {
        "blank": 0,
        "similar": 0,
        "train": 45,
        "validation": 15,
        "calibration": 0,
        "duplicates": 0,
        "unreadable": 1,
    }


def test_score_prints_a_line_an_image_in_order(cli, bundle, tmp_path):
    folder = write_folder(tmp_path, [*normal_images(2), *static_images(1)])
    (folder / "0001.png").write_bytes(b"")
    status, out, _ = cli("score", bundle, folder, "--batch-size", 2)
    good, bad, odd = map(json.loads, out.splitlines())
    assert status == 0
    assert list(good) == ["id", "score", "p_value", "is_ood", "cause", "reasons"]
    assert (bad["id"], bad["error"]) == (str(folder / "0001.png"), "empty")
    assert odd["is_ood"]
    assert list(odd["reasons"][0]) == ["view", "statistic", "direction", "text"]
    assert cli("score", bundle, folder / "0001.png").status == 1


def test_explain_draws_an_image_whatever_its_name(cli, bundle, tmp_path):
    (image := tmp_path / "$\\frac{$.png").write_bytes(encode(static_images(1)[0]))
    status, out, _ = cli("explain", bundle, image, "--out", tmp_path / "why.svg")
    drawn = (tmp_path / "why.svg").read_text()
    assert (status, json.loads(out)) == (0, json.loads(cli("score", bundle, image).out))
    for text in ("Out of distribution", "Its reconstruction", "mean_red", json.loads(out)["reasons"][0]["text"]):
        assert text in drawn


def test_evaluate(cli, bundle, normal, tmp_path):
    static = write_folder(tmp_path / "static", static_images(10))
    arguments = ("evaluate", bundle, "--normal", normal, "--ood", f"static={static}", f"same={normal}")
    result = json.loads(cli(*arguments, "--json").out)
    assert result["false_alarm_rate"] == result["ood"]["same"]["caught"]
    assert (result["ood"]["static"]["auroc"], result["ood"]["static"]["tpr_at_1pct_fpr"]) == (1, 1)
    assert result["ood"]["same"]["auroc"] == pytest.approx(0.5)
    assert "static       10  1.000  100.0%" in cli(*arguments).out


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("fit absent --out new", "no file or folder 'absent'"),
        ("fit normal --out normal", "something other than a bundle"),
        ("fit normal --out new --profile best", "default, semantic, "),
        ("fit normal --out new --device tpu", "'tpu' is not available"),
        ("fit normal --out new --false-alarm-rate 0.01", "at least 99 distinct images"),
        ("score normal normal", "no bundle at"),
        ("score BUNDLE normal --false-alarm-rate 0.0001", "9,999 calibration images"),
        ("replay BUNDLE", "needs a log"),
        ("report BUNDLE normal --out r.html --topic t", "not both"),
        ("inspect ~nobody-at-all/x", "no bundle at"),
        ("replay BUNDLE absent", "no log at"),
        ("run BUNDLE --topic a/b", "can't name a topic"),
        ("send normal --topic t --bootstrap-servers host:port", "HOST:PORT"),
        ("replay BUNDLE normal --since yesterday", "a date or a time"),
        ("replay BUNDLE normal --since 2026-02-01 --until 2026-01-01", "later than"),
        ("report BUNDLE normal --out absent/report.html", "a folder that exists"),
        ("explain BUNDLE normal --out why.txt", "must end in .png"),
        ("explain BUNDLE normal --out why.png --index 60", "no image at --index 60"),
        ("archive --topic t --out s3://user:secret@bucket", "AWS_ variables"),
        ("demo --fault fire", "blur, noise"),
        ("demo --out normal", "not empty"),
    ],
)
def test_a_wrong_call_exits_2_without_a_traceback(cli, bundle, normal, monkeypatch, line, message):
    monkeypatch.chdir(normal.parent)
    status, out, err = cli(*(bundle if word == "BUNDLE" else word for word in line.split()))
    assert (status, out) == (2, "")
    assert message in err
    assert "Traceback" not in err


def test_an_address_without_a_broker_is_named(cli, normal, monkeypatch):
    monkeypatch.setattr("lpath_stream.kafka.cluster.CONNECT_SECONDS", 1)
    with socket.socket() as ours:
        ours.bind(("127.0.0.1", 0))
        address = f"127.0.0.1:{ours.getsockname()[1]}"
        status, _, err = cli("send", normal, "--topic", "t", "--bootstrap-servers", address)
    assert status == 1
    assert f"No Kafka broker answers at {address}" in err


@pytest.mark.parametrize("command", COMMANDS)
def test_every_command_has_help(cli, command):
    status, out, _ = cli(command, "--help")
    assert status == 0
    assert COMMANDS[command].help in out


@pytest.mark.parametrize(
    ("module", "unwanted"),
    [("main", "numpy"), ("commands.stream", "torch"), ("commands.audit", "torch"), ("commands.model", "torch")],
)
def test_commands_start_without_heavy_imports(module, unwanted):
    code = f"import sys, lpath_stream.cli.{module}; print({unwanted!r} in sys.modules)"
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "False\n"


def test_a_key_cannot_steer_the_terminal():
    alert = json.loads((FORMAT_1 / "topics/alerts.jsonl").read_text().splitlines()[0]) | {"key": "é\x1b[2J\nfake"}
    assert "é\\x1b[2J\\nfake" in str(parse_notice(json.dumps(alert)))

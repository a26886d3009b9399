from pathlib import Path

import pytest

from lpath_stream import UsageError
from lpath_stream.cli.commands.table import COMMANDS
from lpath_stream.cli.settings.parser import build_parser
from lpath_stream.cli.settings.precedence import settle, unknown_variables

EXAMPLE = Path(__file__).parents[1] / "configs/example.toml"


@pytest.fixture
def settings(tmp_path):
    def read(line, config="", **environment):
        (tmp_path / "c.toml").write_bytes(config if isinstance(config, bytes) else config.encode())
        flags = build_parser().parse_args(line.split())
        return settle(COMMANDS[flags.command], flags, {"LPATH_CONFIG": str(tmp_path / "c.toml"), **environment})

    return read


def test_flag_then_variable_then_table_then_top_level_then_default(settings):
    top, table = "batch_size = 4\n", "[run]\nbatch-size = 3\n[score]\nbatch_size = 9\n"
    assert settings("run b --topic t --batch-size 1", top + table, LPATH_BATCH_SIZE="2").batch_size == 1
    assert settings("run b --topic t", top + table, LPATH_BATCH_SIZE="2").batch_size == 2
    assert settings("run b --topic t", top + table, LPATH_BATCH_SIZE="").batch_size == 3
    assert settings("run b --topic t", top).batch_size == 4
    assert settings("run b --topic t").batch_size is None


def test_a_switch_from_the_file_can_be_turned_off(settings):
    assert settings("inspect b", "json = true").json
    assert not settings("inspect b --no-json", "json = true").json
    assert not settings("inspect b", "json = true", LPATH_JSON="false").json


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_file_saved_on_windows_loads(settings, encoding):
    assert settings("run b", 'topic = "t"\r\nheaders = ["é", "b"]\r\n'.encode(encoding)).headers == ("é", "b")


def test_ood_sets_may_repeat_the_flag_or_share_it(settings):
    assert list(settings("evaluate b --normal n --ood a=x b=y --ood c=z=1").ood.values()) == [
        Path(p) for p in ("x", "y", "z=1")
    ]


@pytest.mark.parametrize(
    ("line", "config", "message"),
    [
        ("run b", 'topc = "t"', "Unknown key 'topc'.*Did you mean 'topic'"),
        ("run b --topic t", "[fit]\nepoch = 1", r"Unknown key 'epoch' in \[fit\].*'epochs'"),
        ("run b --topic t", "[runn]\nbatch_size = 1", r"Unknown table \[runn\].*'run'"),
        ("run b --topic t", "batch_size = 1.5", "`batch_size` in .* must be a whole number from 1 up, not 1.5"),
        ("run b --topic t", "batch_size = true", "must be a whole number"),
        ("run b", "topic = t", "not valid TOML.*line 1"),
        ("run b", "", "run needs --topic"),
        ("run b --topic t --false-alarm-rate 1%", "", "such as 0.01 for 1%"),
        ("run b --topic t --exit-when-idle nan", "", "a number of seconds"),
        ("run b --topic t --source-from camera", "", "key, header:NAME, field:NAME or partition"),
        ("evaluate b --normal n --ood folder", "", "NAME=SOURCE"),
    ],
)
def test_a_wrong_setting_is_named_with_its_cure(settings, line, config, message):
    with pytest.raises(UsageError, match=message):
        settings(line, config)


def test_an_unknown_variable_is_only_a_warning():
    warnings = unknown_variables({"LPATH_TOPIK": "t", "LPATH_TOPIC": "t", "PATH": "/"})
    assert warnings == ["Ignoring LPATH_TOPIK, which is no setting. Did you mean 'LPATH_TOPIC'?"]


@pytest.mark.parametrize("line", ["fit s --out b", "run b", "archive", "send s", "alerts", "replay b"])
def test_the_example_config_serves_every_command(settings, line):
    assert settings(line, EXAMPLE.read_text()).log_format == "auto"

"""The typed keywords of the Python API agree with the settings' declarations."""

import inspect
import os
import re
import subprocess
import sys
from dataclasses import replace
from pathlib import Path
from typing import Unpack, get_args, get_origin, get_type_hints

import pytest

import lpath_stream as api
from lpath_stream.kafka.settings import extensions
from lpath_stream.model.fitting.settings import FIT
from lpath_stream.settings import commands, keywords, parsers
from lpath_stream.settings.options import DEVICE, OTHER_RATE, with_defaults
from lpath_stream.worker.config import WorkerConfig
from lpath_stream.worker.settings import WORKER

ROOT = Path(__file__).parents[1]
OPTIONS = {
    "Review": commands.REVIEW,
    "Worker": WORKER,
    "accept": commands.ACCEPT,
    "archive": commands.ARCHIVE,
    "backtest": (*commands.BACKTEST, DEVICE, OTHER_RATE),
    "doctor": WORKER,
    "fit": (*FIT, *commands.TOPIC_TO_FIT),
    "read_alerts": commands.ALERTS,
    "read_labels": commands.LOG_PLACE,
    "read_log": commands.LOG,
    "recalibrate": commands.RECALIBRATE,
    "refit": commands.REFIT,
    "erase": commands.ERASE,
    "export": commands.EXPORT,
    "label": commands.LABEL,
    "accuracy": commands.LOG_PLACE,
    "replay": commands.REPLAY,
    "report": commands.REPORT,
    "send": commands.SEND,
}
TYPES = {
    parsers.addresses: [keywords.Texts],
    parsers.field_path: [keywords.Integer],
    parsers.conditions: [keywords.Conditions],
    parsers.duration: [keywords.Duration],
    parsers.headers: [keywords.Conditions],
    parsers.labels: [keywords.Labels],
    parsers.named_paths: [keywords.NamedPaths],
    parsers.moment: [keywords.Moment],
    parsers.names: [keywords.Texts],
    parsers.path: [keywords.FilePath],
    parsers.path_text: [keywords.FilePath],
    parsers.paths: [keywords.FilePaths],
    parsers.place_or_object: [keywords.Other],
    parsers.shape: [keywords.Shape],
    parsers.source_rule: [keywords.Text],
    parsers.text: [keywords.Text],
    parsers.texts: [keywords.Texts, keywords.FilePaths],
    parsers.url: [keywords.Text],
    parsers.yes_or_no: [keywords.Switch],
    extensions: [keywords.Texts],
    str: [keywords.Text],
}


def types_for(parse):
    if isinstance(parse, parsers.Number):
        return [keywords.Integer if parse.kind is int else keywords.Real]
    if isinstance(parse, parsers.Choice):
        return [keywords.Integer if all(isinstance(choice, int) for choice in parse.choices) else keywords.Text]
    return TYPES[parse]


def functions_of(name):
    found = getattr(api, name)
    if not inspect.isclass(found):
        return [found]
    members = inspect.getmembers(found, lambda member: inspect.isfunction(member) or inspect.ismethod(member))
    return [member for name, member in members if name == "__init__" or not name.startswith("_")]


def keywords_of(function):
    parameters = inspect.signature(function).parameters.values()
    return next((parameter.annotation for parameter in parameters if parameter.kind is parameter.VAR_KEYWORD), None)


def test_only_the_listed_functions_take_further_keywords():
    assert {name for name in api.__all__ if any(map(keywords_of, functions_of(name)))} == OPTIONS.keys()


@pytest.mark.parametrize("name", OPTIONS)
def test_a_function_takes_each_setting_of_its_command_with_its_type_and_default(name):
    function, options = getattr(api, name), {option.name: option for option in OPTIONS[name]}
    assert get_origin(keywords_of(function)) is Unpack
    (typed,) = get_args(keywords_of(function))
    hints = get_type_hints(typed)
    named = {name: found for name, found in inspect.signature(function).parameters.items() if name in options}
    assert hints.keys() == options.keys() - named.keys()
    assert not typed.__required_keys__
    assert [name for name, hint in hints.items() if hint not in types_for(options[name].parse)] == []
    for name, parameter in named.items():
        assert parameter.default == (parameter.empty if options[name].required else options[name].default)


@pytest.mark.parametrize("function", [api.Monitor, api.Monitor.load])
def test_a_monitor_has_the_defaults_of_the_flags(function):
    parameters = inspect.signature(function).parameters
    assert [parameters[option.name].default for option in (DEVICE, OTHER_RATE)] == [DEVICE.default, OTHER_RATE.default]


def test_the_parts_of_a_worker_have_the_defaults_of_the_flags():
    config = WorkerConfig.of(with_defaults("Worker", WORKER, {"topic": "t"}), None)
    assert config == replace(WorkerConfig(config.topics, config.group), decoders=config.decoders)  # one a core


def test_mypy_accepts_the_documented_example_and_rejects_wrong_calls(tmp_path):
    (example,) = re.findall(r"```python\n(.*?)```", (ROOT / "docs/reference/python.md").read_text(), re.DOTALL)
    right = example + 'lp.read_log("log", since="2026-03-01", until=None, key=["a"])\n'
    wrong = ['lp.Worker("b", "t", batch_sise=1)', 'lp.Worker("b", "t", batch_size=1.5)', 'lp.fitt("images")']
    (tmp_path / "program.py").write_text(right + "\n".join(wrong))
    # Reading the types of torch and NumPy would make this slow.
    flags = ["--no-site-packages", "--ignore-missing-imports", "--follow-imports=silent", "--config-file="]
    command = [sys.executable, "-m", "mypy", *flags, f"--cache-dir={os.devnull}", tmp_path / "program.py"]
    output = subprocess.run(command, cwd=ROOT, capture_output=True, text=True).stdout
    errors = re.findall(r":(\d+): error: .*\[([\w-]+)\]$", output, re.MULTILINE)
    found = [(int(line) - right.count("\n"), code) for line, code in errors]
    assert found == [(1, "call-arg"), (2, "arg-type"), (3, "attr-defined")], output

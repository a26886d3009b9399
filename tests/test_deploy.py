"""deploy/, by the validators that need no Docker engine and no cluster."""

import json
import os
import re
import shlex
import subprocess
import sys
from pathlib import Path

import kubernetes_validate
import pytest
import yaml
from prometheus_client import generate_latest

from lpath_stream.cli.commands.table import COMMANDS
from lpath_stream.cli.settings.parser import build_parser
from lpath_stream.cli.settings.precedence import settle, unknown_variables
from lpath_stream.features.devices import LEAST_DRIVERS
from lpath_stream.log.topic_names import Topics
from lpath_stream.worker.decoding.memory import FOR_ANY_IMAGE, WORKERS_HEADROOM
from lpath_stream.worker.health.metrics import Metrics
from tests.programs import program

ROOT = Path(__file__).parents[1]
DEPLOY = ROOT / "deploy"
PANELS = json.loads((DEPLOY / "grafana/dashboard.json").read_text())["panels"]
QUERIES = [target["expr"] for panel in PANELS for target in panel["targets"]]
METRIC = re.compile(r"\b(?:lpath|process)_(?!stream)[a-z_]+")


def check(*line, **settings):
    done = subprocess.run(list(map(str, line)), capture_output=True, text=True, **settings)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout + done.stderr


def settings_of(arguments, variables):
    flags = build_parser().parse_args(arguments)
    assert not unknown_variables(variables)
    return settle(COMMANDS[flags.command], flags, variables)


@pytest.fixture
def exposition():
    metrics = Metrics(most_sources=1)
    metrics.set_model("model", 0.01)
    metrics.set_lags({0: 0})
    return generate_latest(metrics.registry).decode()


def test_every_metric_that_is_named_exists_and_is_documented(exposition):
    exposed = set(re.findall(r"^\w+", exposition, re.MULTILINE))
    named = set(METRIC.findall(" ".join([*QUERIES, (DEPLOY / "prometheus/rules.yml").read_text()])))
    assert len(named) > 10
    assert named <= exposed
    families = {name for name in re.findall(r"# TYPE (lpath_\w+)", exposition) if not name.endswith("_created")}
    assert families == set(METRIC.findall((ROOT / "docs/reference/operations.md").read_text()))


def test_promtool_takes_the_config_the_rules_the_dashboard_and_the_metrics(exposition, tmp_path):
    promtool = program("promtool")
    check(promtool, "check", "config", DEPLOY / "prometheus/prometheus.yml")
    check(promtool, "test", "rules", DEPLOY / "prometheus/rules.test.yml")
    check(promtool, "check", "metrics", input=exposition)
    rules = [{"record": f"q{i}", "expr": query.replace("$__rate_interval", "1m")} for i, query in enumerate(QUERIES)]
    (tmp_path / "rules.yml").write_text(yaml.safe_dump({"groups": [{"name": "dashboard", "rules": rules}]}))
    check(promtool, "check", "rules", tmp_path / "rules.yml")


def test_compose(tmp_path):
    text = check(
        program("docker-compose"), "-f", DEPLOY / "compose.yaml", "config", env=os.environ | {"BUNDLES": str(tmp_path)}
    )
    services = yaml.safe_load(text)["services"]
    assert {"kafka", "prometheus", "grafana"} < services.keys()
    for name in ("worker", "archive"):
        assert settings_of(services[name]["command"], services[name]["environment"]).topic == "images"
    for path in re.findall(r"(\./[\w./]+):", (DEPLOY / "compose.yaml").read_text()):
        assert (DEPLOY / path).exists()


def test_kubernetes():
    config, deployment, service = yaml.safe_load_all((DEPLOY / "kubernetes/worker.yaml").read_text())
    for manifest in (config, deployment, service):
        kubernetes_validate.validate(manifest, kubernetes_validate.latest_version(), strict=True)
    (worker,) = deployment["spec"]["template"]["spec"]["containers"]
    settings = settings_of(worker["args"], config["data"])
    assert settings.metrics_port == worker["ports"][0]["containerPort"]
    (trigger,) = yaml.safe_load((DEPLOY / "kubernetes/scaling.yaml").read_text())["spec"]["triggers"]
    assert trigger["metadata"]["consumerGroup"] == Topics(settings.topic).default_group


def test_the_systemd_unit(tmp_path):
    unit = (DEPLOY / "systemd/lpath-stream.service").read_text()
    executable, *arguments = shlex.split(re.search("ExecStart=(.*)", unit)[1])
    assert build_parser().parse_args(arguments).command == "run"
    (tmp_path / "lpath-stream.service").write_text(unit.replace(executable, sys.executable))
    assert "lpath-stream.service" not in check(program("systemd-analyze"), "verify", tmp_path / "lpath-stream.service")


@pytest.mark.parametrize("name", ["Dockerfile", "Dockerfile.cuda"])
def test_an_image_runs_as_a_user_and_copies_only_what_is_there(name):
    text = (DEPLOY / name).read_text()
    assert re.findall(r"^USER (.*)", text, re.MULTILINE) == ["10001"]
    for copied in re.findall(r"^COPY (?!--from)(.*) \S+$", text, re.MULTILINE):
        for path in copied.split():
            assert (ROOT / path).exists()
            assert f"!{path}\n" in (ROOT / ".dockerignore").read_text()
    pins = check("sh", "-c", re.search(r"RUN (grep .*) > versions.txt", text)[1], cwd=ROOT).splitlines()
    assert any(pin.startswith("torch==") for pin in pins)
    assert all(re.fullmatch(r"[\w.-]+==\S+( ; [^\\]+)?", pin) for pin in pins)


def test_the_driver_that_is_asked_for_is_that_of_the_locked_torch():
    cuda = re.search(r"^cuda-toolkit==(\d+)", (ROOT / "requirements.lock").read_text(), re.MULTILINE)[1]
    image = (DEPLOY / "Dockerfile.cuda").read_text()
    assert f"cuda>={cuda}.0" in image
    for text in (image, (ROOT / "docs/reference/operations.md").read_text()):
        assert f"driver {LEAST_DRIVERS[cuda]} or newer" in text


def test_each_memory_limit_leaves_room_for_the_largest_image():
    limits = {"kubernetes/worker.yaml": "limits: .*memory: ", "compose.yaml": "mem_limit: "}
    for name, before in (limits | {"systemd/lpath-stream.service": "MemoryMax="}).items():
        gibibytes = int(re.search(before + r"(\d+)[gG]", (DEPLOY / name).read_text())[1])
        assert (gibibytes - 1) * 2**30 >= FOR_ANY_IMAGE + WORKERS_HEADROOM  # one is for the worker itself

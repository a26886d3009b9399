"""A real Prometheus with deploy/'s configuration, rules and dashboard, and every duration in them shortened."""

import json
import math
import re
import subprocess
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any
from urllib.parse import urlencode

from lpath_stream.common import web
from lpath_stream.errors import UnreachableError
from lpath_stream.kafka.local.broker import HOST, free_port

DEPLOY = Path(__file__).parents[2] / "deploy"
SPEED = 15
RULES = (DEPLOY / "prometheus/rules.yml").read_text()


def shortened(text: str) -> str:
    """Durations, and the seconds that the rules write as `N * 60`."""
    seconds = {"s": 1, "m": 60}
    text = re.sub(r"\b(\d+)([sm])\b", lambda found: f"{int(found[1]) * seconds[found[2]] // SPEED}s", text)
    return text.replace(" * 60", f" * {60 // SPEED}")


class Prometheus:
    def __init__(self, address: str) -> None:
        self._address = address

    def query(self, expression: str) -> list[dict[str, Any]]:
        answer = web.request("Prometheus", f"http://{self._address}/api/v1/query?{urlencode({'query': expression})}")
        return list(json.loads(answer)["data"]["result"])

    def has(self, expression: str) -> bool:
        with suppress(UnreachableError):  # while it starts
            return any(math.isfinite(float(series["value"][1])) for series in self.query(expression))
        return False

    def wait_for(self, expression: str, seconds: float = 300) -> None:
        deadline = time.monotonic() + seconds
        while not self.has(expression):
            if time.monotonic() > deadline:
                raise SystemExit(f"No data for {expression}")
            time.sleep(0.5)

    def firing(self) -> set[str]:
        return {series["metric"]["alertname"] for series in self.query('ALERTS{alertstate="firing"}')}

    def dashboard(self) -> dict[str, bool]:
        """Whether each query gives a number, with its variables filled in as Grafana would."""
        dashboard = json.loads((DEPLOY / "grafana/dashboard.json").read_text())
        metric, label = re.findall(r"label_values\((\w+), (\w+)\)", json.dumps(dashboard["templating"]))[0]
        (job,) = {series["metric"][label] for series in self.query(metric)}
        queries = [target["expr"] for panel in dashboard["panels"] for target in panel["targets"]]
        return {q: self.has(q.replace("$job", job).replace("$__rate_interval", shortened("2m"))) for q in queries}


@contextmanager
def scraping(target: str, folder: Path) -> Iterator[Prometheus]:
    """A fixed target takes the place of Compose's DNS name."""
    config = (DEPLOY / "prometheus/prometheus.yml").read_text().partition("dns_sd_configs")[0]
    (folder / "prometheus.yml").write_text(f"{shortened(config)}static_configs: [{{targets: ['{target}']}}]\n")
    (folder / "rules.yml").write_text(shortened(RULES))
    address = f"{HOST}:{free_port(0)}"
    flags = ["--config.file=prometheus.yml", "--storage.tsdb.path=series", f"--web.listen-address={address}"]
    with subprocess.Popen(["prometheus", *flags, "--log.level=error"], cwd=folder) as process:
        try:
            yield Prometheus(address)
        finally:
            process.terminate()

"""A group, an engine and a fit setting can each be added in one place, and kafka-python is left as it was."""

import subprocess
import sys
from dataclasses import fields
from pathlib import Path

import numpy as np

from lpath_stream import Monitor, fit
from lpath_stream.features import groups
from lpath_stream.model.fitting.profiles import PROFILES, Method, Profile
from lpath_stream.model.fitting.settings import FitSettings
from tests.kafka_tools import assert_each_once, mixed_values, produce
from tests.pictures import normal_images

CORNER_GROUP = """
from lpath_stream.features.distances import MahalanobisDistance
from lpath_stream.features.group import Group

GROUP = Group(
    words=lambda config: {"log_corner_distance": ("a stranger corner", "a plainer corner")},
    measure=lambda inputs: {"log_corner_distance": inputs.images[:, :, :2, :2].flatten(1)},
    distances={"log_corner_distance": MahalanobisDistance},
    heat_map=lambda inputs: inputs.images[:, 0],
)
"""
WORKER_WITHOUT_TORCH = """
import sys
import numpy as np
from lpath_stream import Bundle, Monitor, Worker

class NearestProbe:
    device, mapped_groups = "numpy", ()
    def rows(self, pixels):
        apart = np.abs(pixels[:, None].astype(int) - bundle.probes.pixels).sum(axis=2)
        return bundle.probes.rows[apart.argmin(axis=1)]

bundle = Bundle.load(sys.argv[1])
Worker(Monitor(bundle, engine=NearestProbe()), sys.argv[2], bootstrap_servers=sys.argv[3], exit_when_idle=0.3).run()
assert "torch" not in sys.modules
"""
USING_US_BESIDE_KAFKA_PYTHON = """
import sys
import kafka, kafka.admin, kafka.record.default_records

def snapshot():
    modules = [module for name, module in sys.modules.items() if name.partition(".")[0] == "kafka"]
    classes = [value for module in modules for value in vars(module).values() if isinstance(value, type)]
    return {(of, name): value for of in modules + classes for name, value in vars(of).items() if callable(value)}

before = snapshot()
import lpath_stream
lpath_stream.send([b"no alert"], f"{sys.argv[1]}.alerts", bootstrap_servers=sys.argv[2])
assert not list(lpath_stream.read_alerts(sys.argv[1], only="alerts", follow=False, bootstrap_servers=sys.argv[2]))
after = snapshot()
assert not [key for key, value in before.items() if after[key] is not value]
"""


def test_a_group_of_statistics_is_one_file(tmp_path, monkeypatch):
    (tmp_path / "corner.py").write_text(CORNER_GROUP)
    monkeypatch.setattr(groups, "__path__", [*groups.__path__, str(tmp_path)])
    monkeypatch.setitem(PROFILES, "corners", Profile({"corner": Method("standard", "one-sided", "none")}))
    fit(normal_images(200), "corners", epochs=1, width=2, device="cpu").save(tmp_path / "bundle")
    monitor, images = Monitor.load(tmp_path / "bundle", device="cpu"), normal_images(2, seed=1)
    images[1, 0, 0] = (255, 0, 255)
    normal, odd = monitor.score(images)
    assert (normal.is_ood, odd.reasons[0].text) == (False, "a stranger corner than normal")
    heat = monitor.engine.heat_maps(images.reshape(2, -1), "corner")
    np.testing.assert_allclose(heat, images[..., 0] / 255, atol=1e-6)


def test_a_worker_runs_on_another_engine_without_importing_torch(bundle, cluster, topics):
    ids = produce(cluster, topics.input, mixed_values(10))
    arguments = [bundle, topics.input, cluster.bootstrap_servers]
    subprocess.run([sys.executable, "-c", WORKER_WITHOUT_TORCH, *arguments], check=True)
    assert len(assert_each_once(cluster, topics, ids).rows) == 9


def test_using_the_package_changes_nothing_of_kafka_pythons(cluster, topics):
    arguments = [topics.input, cluster.bootstrap_servers]
    subprocess.run([sys.executable, "-c", USING_US_BESIDE_KAFKA_PYTHON, *arguments], check=True)


def test_the_settings_reference_is_current():
    root = Path(__file__).parents[1]
    page = subprocess.check_output([sys.executable, root / "scripts/settings_page.py"], text=True)
    path = "docs/reference/settings.md"
    assert page == (root / path).read_text(), f"python scripts/settings_page.py > {path}"
    assert all(f"`{field.name}`" in page for field in fields(FitSettings))

"""The manual's examples run as they are written, and its links lead somewhere."""

import re
import shlex
import uuid
from functools import partial
from itertools import pairwise
from pathlib import Path

import pyarrow.parquet as pq
import pytest
import torch
import transformers

from lpath_stream import read_alerts
from tests.camera_streams import FITTED, jpegs
from tests.pictures import normal_images, static_images, write_folder
from tests.test_inspection import TINY, parts, saved

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", ROOT / "CHANGELOG.md", *sorted((ROOT / "docs").rglob("*.md"))]


def blocks(page, language):
    found = re.findall(rf"```{language}\n(.*?)```", (ROOT / page).read_text(), re.DOTALL)
    assert found
    return found


@pytest.fixture
def folder(tmp_path, monkeypatch):
    """With the folders that the examples name. Training is cut short, and nothing else."""
    for name in ("photos", "normal-images"):
        write_folder(tmp_path / name, normal_images(200))
    write_folder(tmp_path / "new-images", [*normal_images(10, seed=1), *static_images(20)])
    monkeypatch.setattr("lpath_stream.features.vae.training.STEPS_FROM_OPTIMUM", 24)
    monkeypatch.chdir(tmp_path)
    return tmp_path


@pytest.fixture
def follow(capsys, cli, cluster, tmp_path, monkeypatch):
    """Runs a guide's Python and its commands in order, and returns the incidents in its topic.

    The guide's topic gets another name, and the settings that keep its fit short come through variables.
    """
    topic, servers = f"guide-{uuid.uuid4().hex[:8]}", cluster.bootstrap_servers

    topics = []

    def run_command(words):
        words[1:] = [f"{topic}-{word}" if flag == "--topic" else word for flag, word in pairwise(words)]
        topics.extend(word for flag, word in pairwise(words) if flag == "--topic")
        status, _, err = cli(*words)
        assert status == 0, (words, err)

    def run_guide(name, **settings):
        monkeypatch.chdir(tmp_path)
        for setting, value in {"bootstrap_servers": servers, "device": "cpu", **settings}.items():
            monkeypatch.setenv(f"LPATH_{setting.upper()}", str(value))
        page = (ROOT / "docs/guides" / name).read_text()
        for language, code in re.findall(r"```(sh|python)\n(.*?)```", page, re.DOTALL):
            if language == "python":
                exec(code.replace("127.0.0.1:9092", servers).replace('"predictions', f'"{topic}-predictions'), {})
                printed.append(capsys.readouterr().out)
                continue
            for program, *words in (shlex.split(line, comments=True) for line in code.replace("\\\n", "").splitlines()):
                if program == "lpath-stream" and words != ["broker"]:
                    run_command(words)
        read = partial(read_alerts, only="incidents", follow=False, bootstrap_servers=servers)
        return [incident for name in dict.fromkeys(topics) for incident in read(name)]

    run_guide.printed = printed = []
    return run_guide


def test_the_photo_guide_opens_its_incidents(follow, tmp_path, monkeypatch):
    write_folder(tmp_path / "photos", normal_images(100))
    write_folder(tmp_path / "new-photos", normal_images(30, seed=1))
    monkeypatch.setattr("lpath_stream.features.vae.training.STEPS_FROM_OPTIMUM", 24)
    incident, *of_model = follow("photos.md")
    assert sorted((one.kind, one.source) for one in of_model) == [("confidence", "acme"), ("drift", "acme")]
    assert 770 < int(follow.printed[-1].split()[0]) <= 800
    assert (incident.state, incident.kind) == ("open", "drift")
    assert incident.key.startswith(b"dark-photos")
    assert (incident.cause, incident.reasons[0].text) == ("dark", "all images are too dark")


def test_the_camera_guide_opens_a_moved_incident(follow, tmp_path, monkeypatch):
    monkeypatch.setattr("lpath_stream.model.fitting.fault_trial.MAX_SLOW_IMAGES", 3)
    for name, start, count in (("frames", 0, FITTED), ("new-frames", FITTED, 20)):
        (tmp_path / name).mkdir()
        for number, jpeg in enumerate(jpegs("pagoda", start, count)):
            (tmp_path / name / f"{number:04}.jpg").write_bytes(jpeg)
    [incident] = follow("cameras.md", epochs=1, width=2)
    assert (incident.state, incident.kind, incident.source) == ("open", "moved", "door")
    assert incident.reasons[0].text == "the view has shifted about 6% to the left"


def test_the_inspection_guide_opens_a_drift_incident(follow, tmp_path):
    write_folder(tmp_path / "good-parts", parts(30))
    write_folder(tmp_path / "new-parts", parts(40, first=100))
    torch.manual_seed(0)
    embedding = saved(transformers.Dinov2Model(transformers.Dinov2Config(**TINY)), tmp_path / "embedding")
    [incident] = follow("inspection.md", embedding=embedding, patches=60, epochs=1, width=2, latent=4)
    assert (incident.state, incident.kind, incident.source) == ("open", "drift", "press-1")
    assert incident.message["offset"] >= 40  # the good parts came first


def test_the_readmes_python_runs(folder, capsys):
    exec(blocks("README.md", "python")[0], {})
    assert "new-images/0029.png" in capsys.readouterr().out


def test_the_producer_and_the_python_page_run(cluster, topics, folder, capsys):
    for page in ("docs/reference/messages.md", "docs/reference/python.md"):
        code = blocks(page, "python")[0].replace("127.0.0.1:9092", cluster.bootstrap_servers)
        exec(code.replace('"images"', repr(topics.input)), {})
    assert "drift door-camera" in capsys.readouterr().out
    assert len(pq.read_table("log/features")) == 60


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.relative_to(ROOT).as_posix())
def test_links_lead_to_files_and_headings_that_exist(page):
    for target, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
        linked = page.parent / target if target else page
        assert linked.exists(), target
        if anchor:
            headings = re.findall(r"^#+ (.*)", linked.read_text(), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", text.lower()).replace(" ", "-") for text in headings], target

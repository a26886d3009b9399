"""The manual's examples run as they are written, and its links lead somewhere."""

import re
import shlex
from pathlib import Path

import pyarrow.parquet as pq
import pytest

from tests.pictures import normal_images, static_images, write_folder

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", ROOT / "CHANGELOG.md", *sorted((ROOT / "docs").glob("*.md"))]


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


def test_the_readmes_commands_run(cli, cluster, topics, folder, monkeypatch):
    monkeypatch.setenv("LPATH_BOOTSTRAP_SERVERS", cluster.bootstrap_servers)
    monkeypatch.setenv("LPATH_FOLLOW", "false")  # in the place of Ctrl-C
    lines = [shlex.split(line, comments=True) for block in blocks("README.md", "sh") for line in block.splitlines()]
    commands = [line[1:] for line in lines if line[:1] == ["lpath-stream"] and line[1] not in ("broker", "demo")]
    assert len(commands) >= 9
    for words in commands:
        status, _, err = cli(*(topics.input if word == "images" else word for word in words))
        assert status == 0, (words, err)


def test_the_readmes_python_runs(folder, capsys):
    exec(blocks("README.md", "python")[0], {})
    assert "new-images/0029.png" in capsys.readouterr().out


def test_the_producer_and_the_python_page_run(cluster, topics, folder, capsys):
    for page in ("docs/messages.md", "docs/python.md"):
        code = blocks(page, "python")[0].replace("127.0.0.1:9092", cluster.bootstrap_servers)
        exec(code.replace('"images"', repr(topics.input)), {})
    assert "drift door-camera" in capsys.readouterr().out
    assert len(pq.read_table("log/features")) == 60


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_to_files_and_headings_that_exist(page):
    for target, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
        linked = page.parent / target if target else page
        assert linked.exists(), target
        if anchor:
            headings = re.findall(r"^#+ (.*)", linked.read_text(), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", text.lower()).replace(" ", "-") for text in headings], target

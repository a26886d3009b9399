"""Runs a Dockerfile's build stage in a clean folder, and then the program that it installed.

    python -m benchmarks.deploy.image deploy/Dockerfile.cuda --python python3.12

This machine's system stands in for the base image, and the last stage (a copy and a user) is not run.
"""

import argparse
import json
import os
import re
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

from lpath_stream.kafka.local.broker import LocalBroker

ROOT = Path(__file__).parents[2]
PREFIX = "/opt/lpath-stream"
PICTURES = """
import numpy, PIL.Image
for index, cells in enumerate(numpy.random.default_rng(0).integers(0, 256, (200, 4, 4, 3), "uint8")):
    PIL.Image.fromarray(cells).resize((64, 64)).save(f"images/{index}.png")
"""


def copy_context(folder: Path) -> None:
    """What .dockerignore lets through. It shuts everything out, and then names the exceptions."""
    first, *rules = (ROOT / ".dockerignore").read_text().split()
    assert first == "*"
    ignored = shutil.ignore_patterns(*(rule.removeprefix("**/") for rule in rules if not rule.startswith("!")))
    folder.mkdir()
    for name in (rule[1:] for rule in rules if rule.startswith("!")):
        _copy(ROOT / name, folder / name, ignore=ignored)


def build(dockerfile: Path, work: Path, python: Path) -> None:
    context, source = work / "context", work / "source"
    for folder in (context, source):
        shutil.rmtree(folder, ignore_errors=True)
    copy_context(context)
    if "INSTALL=light" in dockerfile.read_text():  # which wants a new folder
        shutil.rmtree(work / "installed", ignore_errors=True)
    source.mkdir()
    variables = {name: value for name, value in os.environ.items() if not name.startswith("PYTHON")}
    variables["PATH"] = f"{python.parent}:/usr/bin:/bin"
    for word, rest in _stages(dockerfile)[0]:
        print(word, rest, flush=True)
        if word == "COPY":
            *names, destination = rest.split()
            for name in names:
                _copy(context / name, source / (name if destination == "./" else destination))
        elif word == "ARG":
            name, _, default = rest.partition("=")
            variables[name] = default
        elif word == "RUN":
            line = re.sub(r"(?<!\S)python\b", str(python), rest).replace(PREFIX, str(work / "installed"))
            subprocess.run(line, shell=True, cwd=source, env=variables, check=True, stdout=subprocess.DEVNULL)
        elif word != "WORKDIR":
            raise SystemExit(f"{word} is not supported here.")


def use(dockerfile: Path, work: Path) -> None:
    """With the image's entry point, away from the source, and with nothing of this shell's environment."""
    (entry,) = json.loads(dict(_stages(dockerfile)[-1])["ENTRYPOINT"])
    with tempfile.TemporaryDirectory() as home, LocalBroker(Path(home, "broker")) as broker:
        variables = {"PATH": f"{work}/installed/bin", "HOME": home, "LPATH_BOOTSTRAP_SERVERS": broker.address}
        Path(home, "images").mkdir()
        is_light = not any(work.glob("installed/lib/*/site-packages/torch"))  # then this Python fits for it
        for line in (
            *([] if is_light else [["pip", "check"]]),
            ["python", "-c", PICTURES],
            [
                *([sys.executable, "-m", "lpath_stream"] if is_light else [entry]),
                "fit",
                "images",
                "--out",
                "bundle",
                "--epochs",
                "1",
            ],
            [entry, "send", "images", "--topic", "images"],
            [entry, "doctor", "bundle", "--topic", "images"],
            [entry, "run", "bundle", "--topic", "images", "--exit-when-idle", "1"],
            [entry, "archive", "--topic", "images", "--out", "log"],
            [entry, "replay", "bundle", "log"],
        ):
            print("$", *line[:2], flush=True)
            ours = {"PYTHONPATH": str(ROOT)} if line[0] == sys.executable else {}
            subprocess.run(line, cwd=home, env=variables | ours | {"LPATH_LOG_LEVEL": "warning"}, check=True)


def _stages(dockerfile: Path) -> list[list[tuple[str, str]]]:
    stages = re.split(r"^FROM .*", dockerfile.read_text().replace("\\\n", ""), flags=re.MULTILINE)[1:]
    return [re.findall(r"^([A-Z]+) (.*)", stage, re.MULTILINE) for stage in stages]


def _copy(source: Path, destination: Path, **keywords: object) -> None:
    shutil.copytree(source, destination, **keywords) if source.is_dir() else shutil.copy(source, destination)  # type: ignore[arg-type]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("dockerfile", type=Path)
    parser.add_argument("--python", default="python3.12", help="of the base image's version")
    parser.add_argument("--work", type=Path, help="keep the installation here")
    flags = parser.parse_args()
    with tempfile.TemporaryDirectory() as temporary:
        work = (flags.work or Path(temporary)).absolute()
        work.mkdir(exist_ok=True)
        build(flags.dockerfile, work, Path(shutil.which(flags.python) or flags.python))
        use(flags.dockerfile, work)


if __name__ == "__main__":
    main()

"""The command line of each contender."""

import shlex
import sys
from pathlib import Path

from benchmarks.speed.inputs import Input
from benchmarks.speed.stage import Contender

OURS = {"`default`": "default", "`paper-1m`": "paper-1m"}


def worker(bundle: Path, *flags: object, python: object = sys.executable) -> Contender:
    def line(address: str, topic: str, group: str) -> list[object]:
        place = ["--bootstrap-servers", address, "--topic", topic, "--group", group, "--output-prefix", group]
        return [python, "-m", "lpath_stream", "run", bundle, "--device", "cpu", *place, *flags]

    return line


def pinned(contender: Contender, *cores: int) -> Contender:
    """One of it on each of these cores."""

    def line(*place: str) -> list[object]:
        one = shlex.join(map(str, contender(*place)))
        return ["sh", "-c", "".join(f"taskset -c {core} {one} & " for core in cores) + "wait"]

    return line


def script(python: object, name: str, *arguments: object) -> Contender:
    return lambda *place: [python, "-m", f"benchmarks.speed.{name}", *arguments, *place]


def contenders(workload: Input, quix: Path | None, alibi: Path | None, light: Path | None) -> dict[str, Contender]:
    files = workload.peer_files()
    found = {name: worker(workload.bundle(profile), python=light or sys.executable) for name, profile in OURS.items()}
    found["plain script"] = script(sys.executable, "plain_script", files)
    if quix:
        found["strong script"] = script(quix, "strong_script", files)
        found["pretrained script"] = script(quix, "strong_script", workload.pretrained_peer_files())
    if alibi:
        found["alibi-detect"] = script(alibi, "alibi_script", 10, files)
        found["alibi-detect, 1 sample"] = script(alibi, "alibi_script", 1, files)
    return found

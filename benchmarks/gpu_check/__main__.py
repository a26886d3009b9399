"""Runs a device's tests, times and checks each profile's feature pass, and times the worker's pipeline."""

import argparse
import gc
import subprocess
import sys
import tempfile
import traceback
from collections.abc import Callable
from functools import cache, partial
from pathlib import Path

import torch

from benchmarks.figures import print_table
from benchmarks.gpu_check.feature_pass import faults_of, print_speeds
from benchmarks.gpu_check.inputs import LARGE, MEDIUM, SMALL, Input, untrained_embedding
from benchmarks.gpu_check.pipeline import COLUMNS, measure_pipeline
from benchmarks.untrained_mobilenet import untrained_mobilenet
from lpath_stream import LPathError, Monitor, fit
from lpath_stream.cli.commands.stream import SWITCH_SECONDS
from lpath_stream.cli.logging_setup import set_up_logging
from lpath_stream.common.machine import keep_freed_memory, usable_cores
from lpath_stream.features.devices import choose_device
from lpath_stream.features.threads import limit_threads
from lpath_stream.model.fitting.profiles import PROFILES, VECTORS
from lpath_stream.worker.config import MOST_DECODERS

ROOT = Path(__file__).parents[2]
WITH_NETWORKS = [name for name in PROFILES if name != VECTORS]
PARTS = ("tests", *WITH_NETWORKS, "pipeline")
FULL_BANK = 5200  # of latents, whose number sets a distance's cost
FITTED, FITTED_WITH_EMBEDDING = 200, 8


def run_tests(device: torch.device) -> list[str]:
    files = [file for file in sorted(ROOT.glob("tests/test_*.py")) if "tests.devices" in file.read_text()]
    status = subprocess.run([sys.executable, "-m", "pytest", "-q", "-k", device.type, *files], cwd=ROOT).returncode
    return [f"pytest's exit status is {status}"] if status else []


@cache
def fitted(profile: str, kind: Input, count: int, device: str) -> Monitor:
    with tempfile.TemporaryDirectory() as folder:
        untrained = untrained_embedding if PROFILES[profile].needs_embedding else untrained_mobilenet
        embedding = untrained(Path(folder)) if "embedding" in PROFILES[profile].settings else None
        limit_threads(usable_cores())
        return fit(kind.files(count, seed=0), profile, epochs=1, device=device, independent=True, embedding=embedding)


def check_profile(profile: str, device: str, small_images: int, seconds: float) -> list[str]:
    kind, count = (MEDIUM, FITTED) if PROFILES[profile].watches_cameras else (SMALL, small_images)
    kind, count = (MEDIUM, FITTED_WITH_EMBEDDING) if PROFILES[profile].needs_embedding else (kind, count)
    monitor, files = fitted(profile, kind, count, device), kind.files(min(count, 1024), seed=1)
    limit_threads(1)
    print_speeds(monitor, files, seconds)
    return faults_of(monitor, files)


def check_pipeline(device: str, small_images: int, seconds: float) -> list[str]:
    rows, decoders = [], min(usable_cores(), MOST_DECODERS)
    sys.setswitchinterval(SWITCH_SECONDS)  # these two as `run` has them
    gc.freeze()
    for kind, count in ((SMALL, small_images), (MEDIUM, FITTED), (LARGE, FITTED)):
        monitor, files = fitted("default", kind, count, device), kind.files(min(count, 1024), seed=1)
        limit_threads(1)
        with tempfile.TemporaryDirectory() as log:
            rows.append([str(kind), *measure_pipeline(monitor, files, decoders, seconds, Path(log))])
    gc.unfreeze()  # or Triton reports leaks at the exit
    print_table(f"`default` from encoded bytes to Parquet, with {decoders} decoders", ["input", *COLUMNS], rows)
    return []


def main() -> None:
    parser = argparse.ArgumentParser("scripts/gpu-check", description=__doc__)
    parser.add_argument("--device", default="cuda")
    parser.add_argument("--only", nargs="+", choices=PARTS, default=PARTS)
    parser.add_argument("--images", type=int, default=FULL_BANK, help="how many of 32 px to fit on")
    parser.add_argument("--seconds", type=float, default=6, help="for each table of speeds")
    arguments = parser.parse_args()
    set_up_logging("warning", as_json=False)
    try:
        device = choose_device(arguments.device)
    except LPathError as error:
        sys.exit(f"error: {error}")
    name = torch.cuda.get_device_name(device) if device.type == "cuda" else device
    print(f"Checking {name}, with torch {torch.__version__} and {usable_cores()} cores")
    keep_freed_memory()
    given = (str(device), arguments.images, arguments.seconds)
    parts: dict[str, Callable[[], list[str]]] = {name: partial(check_profile, name, *given) for name in WITH_NETWORKS}
    parts |= {"tests": partial(run_tests, device), "pipeline": partial(check_pipeline, *given)}
    problems = []
    for part in arguments.only:
        try:
            problems += [f"{part}: {problem}" for problem in parts[part]()]
        except Exception as error:  # a GPU is at hand too seldom to learn of one fault a run
            traceback.print_exc()
            problems.append(f"{part}: {error!r}")
    if problems:
        sys.exit("\n".join(["\nFailed:", *problems]))
    print(f"\nPassed: {', '.join(arguments.only)}")


if __name__ == "__main__":
    main()

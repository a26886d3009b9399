"""What a profile catches on each set, beside the targets. Every set gets the same settings."""

from argparse import ArgumentParser, Namespace
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import NamedTuple

import numpy as np
from PIL import Image

from benchmarks.cache import cached
from benchmarks.figures import Estimate, Figure, figure, print_table, view_figures
from benchmarks.sets import REAL_SETS, Sets, parser_for, title
from lpath_stream import Monitor, fit
from lpath_stream.cli.logging_setup import set_up_logging
from lpath_stream.common.machine import keep_freed_memory
from lpath_stream.inputs.faults import FAULTS
from lpath_stream.scoring.rows import Floats


class Case(NamedTuple):
    normal: str
    ood: str  # another set, a fault, or the set's own novel images
    auroc: float | None = None
    caught: float | None = None


CASES = {
    "default": [
        Case("eurosat", "novel", 0.85),
        Case("bricks", "novel", 0.85),
        Case("solar", "novel", 0.85),
        Case("aliens", "novel"),
        Case("cifar10", "svhn", 0.99, 0.95),
        Case("cifar10", "cifar100", 0.80),
        Case("cifar10", "blur", caught=0.8),
        Case("cifar10", "noise", caught=0.8),
        Case("cifar10", "compression", caught=0.8),
        Case("cifar10", "dark", caught=0.85),
        Case("svhn", "cifar10", 0.99, 0.85),
        Case("fashion", "mnist", 0.995, 0.9),
        Case("fashion", "vflip", 0.82),
        Case("mnist", "fashion", 0.995, 0.95),
    ],
    "semantic": [
        Case("eurosat", "novel", 0.95),
        Case("bricks", "novel", 0.90),
        Case("solar", "novel", 0.93),
        Case("cifar10", "cifar100", 0.94, 0.35),
    ],
}
# The most images to fit on and to score. An embedding is slow on a CPU.
SUBSETS = {"default": (None, None), "paper-1m": (None, None), "semantic": (1000, 400)}
BLANKS, FAULTY = 30, 1000


@dataclass(frozen=True)
class Run:
    sets: Sets
    folder: Path
    device: str
    profile: str
    seed: int = 0

    def bundle_path(self, normal: str) -> Path:
        return self.folder / f"{self.profile}-{normal}-{self.seed}"

    def figure(self, normal: str, ood: str) -> Figure:
        return figure(self.scored(normal, "normal")["scores"], self.scored(normal, ood)["scores"])

    def scored(self, normal: str, what: str) -> dict[str, Floats]:
        def score() -> dict[str, object]:
            verdicts = monitor.score(self.pictures(normal, what))
            return {
                "scores": [verdict.score for verdict in verdicts],
                "flagged": [verdict.is_ood for verdict in verdicts],
                "rows": np.array([list(verdict.statistics.values()) for verdict in verdicts], np.float32),
            }

        monitor = monitor_of(self, normal)
        return cached(self.folder / f"{monitor.model_id}-{what}.npz", score)

    def pictures(self, normal: str, what: str) -> list[Image.Image]:
        most = SUBSETS[self.profile][1]
        is_default = self.profile == "default"  # whose weights were chosen on the images that are left out here
        if what == "novel":
            return [p for at, p in enumerate(self.sets.pictures(normal, what, most)) if at % 3 or not is_default]
        if what == "cifar100" and is_default:
            return self.sets.pictures(what, "test", 4000)
        if what != "normal" and what not in FAULTS:
            return self.sets.pictures(what, "test", most)
        most = {"blank": BLANKS, "normal": most, "hflip": most, "vflip": most}.get(what, most or FAULTY)
        pictures = self.sets.pictures(normal, "normal" if normal in (*REAL_SETS, "aliens") else "test", most)
        rng = np.random.default_rng(0)
        return pictures if what == "normal" else [FAULTS[what](picture, rng) for picture in pictures]


@cache
def monitor_of(run: Run, normal: str) -> Monitor:
    path = run.bundle_path(normal)
    if not path.exists():
        pictures = run.sets.pictures(normal, "train", SUBSETS[run.profile][0])
        fit(pictures, run.profile, device=run.device, seed=run.seed).save(path)
    return Monitor.load(path, device=run.device)


def results(runs: list[Run], cases: list[Case]) -> Iterator[list[str]]:
    for case in cases:
        found = [run.figure(case.normal, case.ood) for run in runs]
        aurocs, caught = [each.auroc.value for each in found], [each.caught.value for each in found]
        goals = {"AUROC": (case.auroc, np.mean(aurocs)), "caught": (case.caught, np.mean(caught))}
        notes = [
            f"{name} {goal:g}{'' if value >= goal else ': **missed**'}" for name, (goal, value) in goals.items() if goal
        ]
        rows = (runs[0].scored(case.normal, what)["rows"].astype(np.float32) for what in ("normal", case.ood))
        views = view_figures(runs[0].bundle_path(case.normal), *rows)
        best = max(views, key=lambda view: views[view].auroc.value)
        yield [
            f"{title(case.normal)}: {title(case.ood)}",
            over_seeds(aurocs, ".3f") if len(runs) > 1 else f"{found[0].auroc:.3f}",
            over_seeds(caught, ".2f") if len(runs) > 1 else f"{found[0].caught:.2f}",
            f"{np.mean([run.scored(case.normal, case.ood)['flagged'].mean() for run in runs]):.2f}",
            f"`{best}` {views[best].auroc.value:.3f}",
            ", ".join(notes),
        ]


def over_seeds(values: list[float], spec: str) -> str:
    return format(Estimate(float(np.mean(values)), min(values), max(values)), spec)


def bundles(runs: list[Run], names: list[str]) -> Iterator[list[str]]:
    for name in names:
        flagged, blanks = ([run.scored(name, what)["flagged"] for run in runs] for what in ("normal", "blank"))
        bundle = monitor_of(runs[0], name).bundle
        yield [
            title(name),
            f"{sum(bundle.report.images.values()):,}",
            f"{bundle.false_alarm_rate:.1%}",
            f"{', '.join(str(each.sum()) for each in flagged)} of {len(flagged[0]):,}",
            f"{np.sum(blanks)} of {np.size(blanks)}",
        ]


def with_seeds(parser: ArgumentParser) -> ArgumentParser:
    parser.add_argument("--seeds", type=int, default=3, help="how many times each set is fitted")
    return parser


def runs_from(arguments: Namespace, profile: str = "default") -> list[Run]:
    set_up_logging("info", as_json=False)
    keep_freed_memory()
    sets, folder = Sets(arguments.data, arguments.fashion), arguments.cache / "detection"
    return [Run(sets, folder, arguments.device, profile, seed) for seed in range(arguments.seeds)]


def main() -> None:
    parser = with_seeds(parser_for(__doc__))
    parser.add_argument("--profile", choices=CASES, default="default")
    parser.add_argument("--only", nargs="+", metavar="SET", help="the normal sets to run")
    arguments = parser.parse_args()
    runs = runs_from(arguments, arguments.profile)
    cases = [case for case in CASES[arguments.profile] if case.normal in (arguments.only or [case.normal])]
    columns = ["normal: OOD", "AUROC", "caught at 1%", "flagged", "best view", "target"]
    print_table(f"`{arguments.profile}`", columns, list(results(runs, cases)))
    columns = ["fitted on", "images", "rate set", "normal images flagged", "blank frames caught"]
    print_table("The bundles", columns, list(bundles(runs, list(dict.fromkeys(case.normal for case in cases)))))


if __name__ == "__main__":
    main()

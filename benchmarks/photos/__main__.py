"""New content and pipeline faults in ordinary photos: what `default` catches and names, and what a script catches."""

import subprocess
import time
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import numpy as np

from benchmarks.detection import over_seeds, runs_from, with_seeds
from benchmarks.figures import print_table
from benchmarks.photos.trials import NINE, SHIFTS, WITHHELD, Trial
from benchmarks.sets import parser_for
from lpath_stream import fit
from lpath_stream.common.fault_names import NEW_CONTENT
from lpath_stream.inputs.faults import FAULTS
from lpath_stream.model.evaluation import separation

COLUMNS = ("AUROC", "caught at 1%", "flagged", "cause right", "the script")


class Result(NamedTuple):
    auroc: float
    caught: float
    flagged: float  # by the bundle's own threshold
    named: float  # rightly
    script_auroc: float
    script_caught: float


def result(trial: Trial, what: str) -> Result:
    (auroc, caught), (script_auroc, script_caught) = (
        separation(scored("normal")["scores"].tolist(), scored(what)["scores"].tolist()).values()
        for scored in (trial.ours, trial.theirs)
    )
    causes, right = trial.ours(what)["causes"], what if what in FAULTS else NEW_CONTENT
    return Result(auroc, caught, np.mean(causes != ""), np.mean(causes == right), script_auroc, script_caught)


def row(label: str, results: list[Result]) -> list[str]:
    aurocs, caught, *_ = map(list, zip(*results, strict=True))
    mean = mean_of(results)
    named = f"{mean.named / mean.flagged:.2f}" if mean.flagged else ""
    script = f"{mean.script_auroc:.3f} / {mean.script_caught:.2f}"
    return [label, over_seeds(aurocs, ".3f"), over_seeds(caught, ".2f"), f"{mean.flagged:.2f}", named, script]


def mean_of(results: list[Result]) -> Result:
    return Result(*np.mean(results, axis=0))


def fault_rows(name: str, trials: list[Trial]) -> Iterator[list[str]]:
    by_seed = [[result(trial, fault) for fault in NINE] for trial in trials]
    for fault, results in zip(NINE, zip(*by_seed, strict=True), strict=True):
        yield row(f"{name}: `{fault}`", list(results))
    yield row(f"**{name}: all nine**", list(map(mean_of, by_seed)))


def bundle_row(name: str, trials: list[Trial]) -> list[str]:
    flagged = ", ".join(str(np.sum(trial.ours("normal")["causes"] != "")) for trial in trials)
    return [name, str(len(trials[0].images("train"))), f"{flagged} of {len(trials[0].images('normal'))}"]


def fit_seconds(trial: Trial, count: int = 1000) -> float:
    images, started = [*trial.images("train"), *trial.images("normal")][:count], time.process_time()
    fit(images)
    return time.process_time() - started


def main() -> None:
    parser = with_seeds(parser_for(__doc__))
    parser.add_argument("--timm", required=True, metavar="PYTHON", help="one that has timm and onnx")
    parser.add_argument("--only", nargs="+", choices=(*SHIFTS, WITHHELD, "time"), default=(*SHIFTS, WITHHELD, "time"))
    arguments = parser.parse_args()
    seeds, folder = [run.seed for run in runs_from(arguments)], arguments.cache / "photos"
    if not (network := folder / "script.onnx").exists():
        folder.mkdir(parents=True, exist_ok=True)
        subprocess.run([arguments.timm, Path(__file__).with_name("export_network.py"), network], check=True)

    def trial(name: str, seed: int, withheld: str | None = None) -> Trial:
        return Trial(arguments.data / "photos" / name, folder, network, seed, withheld)

    sets = {name: [trial(name, seed) for seed in seeds] for name in SHIFTS if name in arguments.only}
    rows = [
        row(f"{name}: {what}", [result(each, what) for each in trials])
        for name, trials in sets.items()
        for what in SHIFTS[name]
    ]
    if WITHHELD in arguments.only:  # one fit a class, and the seeds take turns
        classes = sorted(path.name for path in (arguments.data / "photos/office/train").iterdir())
        trials = [trial("office", seeds[index % len(seeds)], name) for index, name in enumerate(classes)]
        rows.append(row("office: each class withheld", [result(each, WITHHELD) for each in trials]))
    print_table("New content", ["normal: what comes", *COLUMNS], rows)
    print_table("Faults", ["fault", *COLUMNS], [line for item in sets.items() for line in fault_rows(*item)])
    print_table("The bundles", ["fitted on", "photos", "normal photos flagged"], [bundle_row(*i) for i in sets.items()])
    if "time" in arguments.only:
        print(f"\nA fit on 1,000 photos took {fit_seconds(trial('imagenette', 0)):.0f} s of CPU.")


if __name__ == "__main__":
    main()

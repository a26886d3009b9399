"""`refit`, with labels from the sets' own folders: a harmless new kind, ten real defects, and its time."""

import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from benchmarks.cache import cached
from benchmarks.figures import print_table
from benchmarks.incidents.streams import Pool
from benchmarks.inspection import SETS
from benchmarks.sets import Sets, parser_for
from lpath_stream import Bundle, Monitor, fit, refit
from lpath_stream.model.evaluation import separation
from lpath_stream.scoring.refitting import refitted
from lpath_stream.scoring.scorer import Scorer, Verdicts

MARKED_FINE, MARKED_REAL, TIMED_LABELS, DRAWS = 20, 10, 50, 20
PARTS = ("fine", "real", "time")


@dataclass(frozen=True)
class Case:
    sets: Sets
    folder: Path
    profile: str
    name: str

    def files(self, split: str) -> list[Path]:
        return sorted(self.sets.path(self.name, split).iterdir())

    def bundle(self) -> Bundle:
        if not (path := self.folder / f"{self.profile}-{self.name}").exists():
            fit(self.sets.path(self.name, "train"), self.profile).save(path)
        return Bundle.load(path)

    def measured(self, split: str) -> Pool:
        def measure() -> dict[str, object]:
            pixels = np.array([*map(bundle.preprocessing.pixels, self.files(split))])
            return dict(zip(("rows", "embeddings"), Monitor(bundle).measure(pixels), strict=True))

        bundle = self.bundle()
        return Pool.scored(bundle.scorer, **cached(self.folder / f"{bundle.model_id}-{split}.npz", measure))


def after_marking(bundle: Bundle, marked: Pool, is_real: NDArray[np.bool_]) -> Scorer:
    return refitted(bundle.scorer, marked.rows, is_real, marked.embeddings)


def judged(scorer: Scorer, images: Pool, rate: float) -> Verdicts:
    return scorer.judge(images.rows, rate, None, images.embeddings)


def new_kinds(case: Case, real_of_each: int) -> Iterator[list[str]]:
    """The first 20 images of each kind served to choose the method. They are the labels, and the rest are scored."""
    bundle, normal, novel = case.bundle(), case.measured("normal"), case.measured("novel")
    kinds = np.array([file.name.partition("_")[0] for file in case.files("novel")])
    ranks = np.array([(kinds[:index] == kind).sum() for index, kind in enumerate(kinds)])
    is_label, counts = ranks < MARKED_FINE, {}
    for kind in np.unique(kinds):
        marked = np.where(kinds == kind, is_label, ranks < real_of_each)
        new = after_marking(bundle, novel.take(marked), kinds[marked] != kind)
        scored = (novel.take(~is_label & (kinds == kind)), novel.take(~is_label & (kinds != kind)), normal)
        counts[kind] = [
            [
                *(judged(scorer, own, bundle.false_alarm_rate).is_ood.sum() for scorer in (bundle.scorer, new)),
                len(own.rows),
            ]
            for own in scored
        ]
    for kind, found in (counts | {"all": np.sum(list(counts.values()), axis=0)}).items():
        yield [kind, *(f"{before / size:.1%} to {after / size:.1%}" for before, after, size in found)]


def real_defects(case: Case) -> list[str]:
    """Every third defect served to choose the method. The labels are drawn from those, and the rest are scored."""
    bundle, normal, novel = case.bundle(), case.measured("normal"), case.measured("novel")
    is_label = np.arange(len(novel.rows)) % 3 == 0
    labels, scored = np.flatnonzero(is_label), novel.take(~is_label)

    def figures(scorer: Scorer) -> list[float]:
        good, bad = (judged(scorer, own, bundle.false_alarm_rate) for own in (normal, scored))
        return [separation(good.scores.tolist(), bad.scores.tolist())["auroc"], bad.is_ood.mean(), good.is_ood.mean()]

    draws = (np.random.default_rng(seed).permutation(labels)[:MARKED_REAL] for seed in range(DRAWS))
    after = np.array([figures(after_marking(bundle, novel.take(drawn), np.ones(MARKED_REAL, bool))) for drawn in draws])
    (auroc, caught, alarms), (new_auroc, new_caught, new_alarms) = figures(bundle.scorer), after.mean(axis=0)
    return [
        case.name,
        f"{auroc:.3f} to {new_auroc:.3f}",
        f"{after[:, 0].min():.3f}",
        f"{caught:.0%} to {new_caught:.0%}",
        f"{alarms:.1%} to {new_alarms:.1%}",
    ]


def seconds(case: Case) -> list[str]:
    """As commands, whose times include Python's start and torch's import; and as calls, whose times don't."""
    train, labelled, half = case.sets.path(case.name, "train"), case.files("novel")[:TIMED_LABELS], TIMED_LABELS // 2
    with tempfile.TemporaryDirectory() as folder:
        old, new, times = Path(folder, "old"), Path(folder, "new"), [time.monotonic()]
        for line in (
            ["fit", train, "--profile", case.profile, "--out", old],
            ["refit", old, "--out", new, "--fine", *labelled[:half], "--real", *labelled[half:]],
        ):
            subprocess.run([sys.executable, "-m", "lpath_stream", *map(str, line)], check=True, capture_output=True)
            times.append(time.monotonic())
        monitor, began = Monitor(old), time.monotonic()
        refit(monitor, fine=labelled[:half], real=labelled[half:])
        spent = [*np.diff(times), monitor.bundle.report.seconds, time.monotonic() - began]
    return [case.name, *(f"{value:.1f} s" for value in spent)]


def main() -> None:
    parser = parser_for(__doc__)
    parser.add_argument("--profile", default="default")
    parser.add_argument("--only", nargs="+", choices=SETS, default=SETS)
    parser.add_argument("--parts", nargs="+", choices=PARTS, default=PARTS)
    arguments = parser.parse_args()
    sets, folder = Sets(arguments.data, arguments.fashion), arguments.cache / "refit"
    eurosat, *cases = (Case(sets, folder, arguments.profile, name) for name in ("eurosat", *arguments.only))
    if "fine" in arguments.parts:
        columns = ["kind marked fine", "flagged of that kind", "of the other kinds", "of the old normal"]
        print_table(f"{MARKED_FINE} images of a new kind marked fine", columns, new_kinds(eurosat, 0))
        print_table("And 3 of each other kind marked real", columns, list(new_kinds(eurosat, 3))[-1:])
    if "real" in arguments.parts:
        columns = ["set", "AUROC", "in the worst draw", "defects flagged", "normal flagged"]
        print_table(f"{MARKED_REAL} defects marked real, mean of {DRAWS} draws", columns, map(real_defects, cases))
    if "time" in arguments.parts:
        columns = ["set", "`fit`", "`refit`", "`fit()`", "`refit()`"]
        print_table(f"With {TIMED_LABELS} labels", columns, map(seconds, cases[:1]))


if __name__ == "__main__":
    main()

"""The profile `inspection` on six factory sets: beside anomalib, from 8 images, and with defects among the fitted."""

import os
import subprocess
import time
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from PIL import Image

from benchmarks.cache import cached
from benchmarks.figures import Figure, figure, print_table, view_figures
from benchmarks.peers.environments import Arrays, with_anomalib
from benchmarks.sets import Sets, parser_for
from lpath_stream import Monitor, fit
from lpath_stream.cli.logging_setup import set_up_logging
from lpath_stream.common.machine import keep_freed_memory
from lpath_stream.features.threads import limit_threads
from lpath_stream.inputs.decode import decode
from lpath_stream.inputs.previews import spread_heat
from lpath_stream.model.heat_maps import heat_maps

SETS = ("bottle", "aliens", "solar", "bricks", "kolektor", "tile")
PARTS = ("full", "peers", "few", "soiled", "fine", "speed")
PEERS = {"patchcore": "PatchCore", "padim": "PaDiM"}
FEW, SOILED_SHARE, FINE_PATCHES = 8, 0.02, 576
CORESET_SHARES, TIMED_IMAGES = (0.01, 0.1), 9
KEEPING_MEMORY = {"MALLOC_MMAP_THRESHOLD_": str(2**25), "MALLOC_TRIM_THRESHOLD_": str(2**30)}  # as our commands do


@dataclass(frozen=True)
class Case:
    sets: Sets
    folder: Path
    device: str
    name: str

    def files(self, split: str) -> list[Path]:
        """Every third defect served to choose the method, and is not scored."""
        files = sorted(self.sets.path(self.name, "novel" if split == "tuning" else split).iterdir())
        return {"tuning": files[::3], "novel": [file for at, file in enumerate(files) if at % 3]}.get(split, files)

    @property
    def planted(self) -> list[Path]:
        """The defects that a soiled set is fitted on."""
        spare, count = self.files("tuning"), round(SOILED_SHARE * len(self.files("train")))
        return [spare[index] for index in np.random.default_rng(0).permutation(len(spare))[:count]]

    def monitor(self, kind: str) -> Monitor:
        if not (path := self.folder / f"{kind}-{self.name}").exists():
            train = self.files("train")
            few = [train[index] for index in np.random.default_rng(0).permutation(len(train))[:FEW]]
            source = {"few": few, "soiled": train + self.planted}.get(kind, train)
            fit(source, "inspection", device=self.device, patches=FINE_PATCHES if kind == "fine" else None).save(path)
        return Monitor.load(path, device=self.device)

    def scored(self, kind: str, split: str) -> Arrays:
        def score() -> Arrays:
            monitor, files = self.monitor(kind), self.files(split)
            pixels = np.array([monitor.bundle.preprocessing.pixels(file) for file in files])
            scores, _, flagged = monitor.bundle.scorer.judge(rows := monitor.measure(pixels)[0], 0.01)
            found: Arrays = {"rows": rows, "scores": scores, "flagged": flagged}
            if (kind, split) == ("full", "novel") and (masks := self.sets.path(self.name, "masks")).exists():
                maps = heat_maps(monitor.engine, monitor.bundle.scorer, pixels.__getitem__, rows, flagged)
                pairs = zip(maps, files, strict=True)
                found["hits"] = np.array([bool(m and _in_mask(m.heat, masks / f"{f.stem}.png")) for m, f in pairs])
            return found

        return cached(self.folder / f"{kind}-{self.name}-{split}.npz", score)

    def figure(self, kind: str) -> Figure:
        return figure(self.scored(kind, "normal")["scores"], self.scored(kind, "novel")["scores"])

    def peer(self, model: str, python: Path | None) -> Figure:
        def score() -> Arrays:
            splits = ("train", "normal", "novel")
            images = {split: [decode(file).convert("RGB") for file in self.files(split)] for split in splits}
            return with_anomalib(python, model, images)

        scores = cached(self.folder / f"{model}-{self.name}.npz", score)
        return figure(scores["normal"], scores["novel"])

    def flagged(self, kind: str, split: str) -> str:
        return f"{(flagged := self.scored(kind, split)['flagged']).sum()} of {len(flagged)}"


def _in_mask(heat: np.ndarray, path: Path) -> bool:
    mask = Image.open(path).convert("L")
    return bool(np.asarray(mask).flat[spread_heat(heat, mask.size).argmax()] > 127)


def full_rows(cases: list[Case]) -> Iterator[list[str]]:
    for case in cases:
        found, normal, novel = case.figure("full"), case.scored("full", "normal"), case.scored("full", "novel")
        views = view_figures(case.folder / f"full-{case.name}", normal["rows"], novel["rows"])
        best = max(views, key=lambda view: views[view].auroc.value)
        yield [
            case.name,
            f"{found.auroc:.3f}",
            f"{found.caught:.2f}",
            f"`{best}` {views[best].auroc.value:.3f}",
            *(case.flagged("full", split) for split in ("normal", "novel")),
            f"{novel['hits'].sum()} of {novel['flagged'].sum()}" if "hits" in novel else "",
        ]


def with_mean(figures: dict[str, list[Figure]]) -> list[list[str]]:
    means = np.mean([[(each.auroc.value, each.caught.value) for each in row] for row in figures.values()], axis=0)
    rows = [[name, *(each.short for each in row)] for name, row in figures.items()]
    return [*rows, ["mean", *(f"{auroc:.3f} / {caught:.2f}" for auroc, caught in means)]]


def main() -> None:
    parser = parser_for(__doc__)
    parser.add_argument("--anomalib", type=Path, metavar="PYTHON", help="the Python that has anomalib")
    parser.add_argument("--only", nargs="+", choices=SETS, default=SETS)
    parser.add_argument("--parts", nargs="+", choices=PARTS, default=PARTS)
    arguments = parser.parse_args()
    set_up_logging("info", as_json=False)
    sets, folder = Sets(arguments.data, arguments.fashion), arguments.cache / "inspection"
    cases = [Case(sets, folder, arguments.device, name) for name in arguments.only]
    if "full" in arguments.parts:
        columns = ["AUROC", "caught at 1%", "best view", "normal flagged", "defects flagged", "hottest point in mask"]
        print_table("`inspection`", ["set", *columns], list(full_rows(cases)))
    if "peers" in arguments.parts:
        figures = {c.name: [c.figure("full"), *(c.peer(model, arguments.anomalib) for model in PEERS)] for c in cases}
        print_table("AUROC / caught at 1%", ["set", "`inspection`", *PEERS.values()], with_mean(figures))
    if "few" in arguments.parts:
        *rows, mean = with_mean({case.name: [case.figure("few")] for case in cases})
        rows = [
            [*row, c.flagged("few", "normal"), c.flagged("few", "novel")] for row, c in zip(rows, cases, strict=True)
        ]
        columns = ["set", "AUROC / caught at 1%", "normal flagged", "defects flagged"]
        print_table(f"From {FEW} images", columns, [*rows, [*mean, "", ""]])
    if "soiled" in arguments.parts:
        columns = ["set", "clean", "soiled", "planted defects left out", "others left out"]
        print_table(f"With {SOILED_SHARE:.0%} defects among the fitted images", columns, list(map(soiled_row, cases)))
    if "fine" in arguments.parts:
        figures = {case.name: [case.figure("fine")] for case in cases}
        print_table(f"With {FINE_PATCHES} patches", ["set", "AUROC / caught at 1%"], with_mean(figures))
    if "speed" in arguments.parts:
        columns = ["set", "`inspection`", *(f"PatchCore, coreset of {share:.0%}" for share in CORESET_SHARES)]
        print_table("Images a CPU-second", columns, [speed_row(case, arguments.anomalib) for case in cases])


def speed_row(case: Case, python: Path | None) -> list[str]:
    """In turns, on one thread."""
    if python is None:
        raise SystemExit("Timing PatchCore needs --anomalib.")
    limit_threads(1)  # before the engine is made
    monitor, seconds = case.monitor("full"), []
    keep_freed_memory()
    script = Path(__file__).parent / "peers/anomalib_speed.py"
    line = list(map(str, (python, script, len(case.files("train")), *CORESET_SHARES)))
    with subprocess.Popen(line, stdin=subprocess.PIPE, stdout=subprocess.PIPE, env=os.environ | KEEPING_MEMORY) as peer:
        assert peer.stdin
        assert peer.stdout
        for file in case.files("normal")[:TIMED_IMAGES]:
            peer.stdin.write(bytes(file) + b"\n")
            peer.stdin.flush()
            theirs = list(map(float, peer.stdout.readline().split()))
            seconds.append([_cpu_seconds(monitor, file), *theirs])
    return [case.name, *(f"{1 / median:.2f}" for median in np.median(seconds, axis=0))]


def _cpu_seconds(monitor: Monitor, file: Path) -> float:
    started = time.process_time()
    monitor.bundle.scorer.judge(monitor.measure(monitor.bundle.preprocessing.pixels(file)[None])[0], 0.01)
    return time.process_time() - started


def soiled_row(case: Case) -> list[str]:
    figures = [case.figure(kind).short for kind in ("full", "soiled")]
    suspects = set((case.monitor("soiled").bundle.report.cross_fitted or {})["suspects"])
    planted = set(map(str, case.planted))
    return [case.name, *figures, f"{len(suspects & planted)} of {len(planted)}", str(len(suspects - planted))]


if __name__ == "__main__":
    main()

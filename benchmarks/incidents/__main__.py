"""Incidents on CIFAR-10 with the `default` profile: delays, false incidents, video, and alibi-detect's MMD."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from unittest.mock import patch

import numpy as np
from numpy.typing import NDArray

from benchmarks.detection import Run, monitor_of
from benchmarks.figures import print_table
from benchmarks.incidents.streams import FRAMES, Indices, Pool, clip_of, drift_messages, video
from benchmarks.peers.environments import in_own_environment
from benchmarks.sets import Sets, parser_for, stack
from lpath_stream.scoring.baseline import Baseline
from lpath_stream.scoring.calibration import Calibration
from lpath_stream.scoring.scorer import Scorer
from lpath_stream.stream.detectors.drift import sample_weight
from lpath_stream.stream.rules import IncidentRules

IMAGES, TRIALS, LEAD, FAULT = 5000, 200, 1000, 3000
DEFAULT = IncidentRules.images_between_false_incidents
# The pool's part that a changed image comes from, the share of such images, and the target delay.
CHANGES = {
    "all turns to SVHN": (1, 1.0, 10),
    "10% turns to SVHN": (1, 0.1, 200),
    "red and blue swapped": (2, 1.0, 1000),
}
PEER_TRIALS, PEER_BETWEEN, PEER_WINDOWS, PEER_REFERENCE = 40, 1000, (10, 100), 1000

Rows = NDArray[np.float32]


@dataclass(frozen=True)
class Bench:
    scorer: Scorer
    pool: Pool  # normal, SVHN and swapped, IMAGES of each
    rng: np.random.Generator

    def draw(self, length: int, part: int = 0, share: float = 0) -> Indices:
        return np.array(self.rng.integers(IMAGES, size=length) + IMAGES * part * (self.rng.random(length) < share))

    def delays(self) -> None:
        rows = []
        for name, (part, share, target) in CHANGES.items():
            streams = (
                np.concatenate([self.draw(LEAD), self.draw(FAULT, part, share), self.draw(FAULT)])
                for _ in range(TRIALS)
            )
            runs = [
                [place + 1 for place, _ in drift_messages(self.scorer, self.pool, stream, DEFAULT)]
                for stream in streams
            ]
            opened = [run[0] - LEAD if run else np.inf for run in runs]
            closed = [run[-1] - LEAD - FAULT for run in runs if len(run) == 2]
            figures = (np.median(opened), np.quantile(opened, 0.9, method="higher"), np.median(closed))
            rows.append([name, target, *(f"{figure:.0f}" for figure in figures), f"{len(closed)} of {TRIALS}"])
        print_table(
            "Delays", ["stream", "target", "median", "90th percentile", "to close", "exactly one incident"], rows
        )

    def false_incidents(self) -> None:
        stream = self.draw(10**7)
        rows = [
            [f"{between:.0e}", f"{len(stream) / between:g}", _count_opened(self.scorer, self.pool, stream, between)]
            for between in (1e3, 1e4, 1e5, 1e6, DEFAULT)
        ]
        print_table("No change, 10 million images", ["set", "allowed", "false incidents"], rows)

    def small_calibrations(self) -> None:
        rows = []
        for size in (99, 999):
            counts = []
            for _ in range(100):
                calibrating, others = np.split(self.rng.permutation(self.pool.rows[:IMAGES]), [size])
                scorer = _calibrated(self.scorer, calibrating)
                stream = self.rng.integers(len(others), size=200_000)
                counts.append(_count_opened(scorer, Pool.scored(scorer, others), stream, 1e5))
            rows.append([size, 200, sum(counts), max(counts)])
        print_table(
            "100 calibrations, 200,000 images each, set to 1e5",
            ["images", "allowed", "false incidents", "worst one"],
            rows,
        )

    def beside_mmd(self, python: Path) -> None:
        """Both on the same streams, with the rate of false incidents that each really has."""
        streams = {"no change": np.array([self.draw(5 * PEER_BETWEEN) for _ in range(PEER_TRIALS)])}
        streams |= {
            name: np.array([self.draw(FAULT, *change[:2]) for _ in range(PEER_TRIALS)])
            for name, change in CHANGES.items()
        }
        normal = self.pool.rows[:IMAGES]
        scaled = (self.pool.rows - normal.mean(axis=0)) / normal.std(axis=0)
        given = {name: scaled[trials] for name, trials in streams.items()} | {
            "reference": scaled[self.draw(PEER_REFERENCE)]
        }
        found = {}
        for between in (100, PEER_BETWEEN):
            found[f"ours, set to {between:,}"] = {
                name: np.array([self._first_alarm(stream, between) for stream in trials])
                for name, trials in streams.items()
            }
        for window in PEER_WINDOWS:
            settings = {"between": np.array(PEER_BETWEEN), "window": np.array(window)}
            found[f"MMD, window {window}"] = in_own_environment(
                python, Path(__file__).with_name("alibi_mmd.py"), given | settings
            )
        rows = []
        for name, alarms in found.items():
            quiet, limit = alarms["no change"], 5 * PEER_BETWEEN
            between = np.minimum(quiet, limit).sum() / max(1, (quiet <= limit).sum())
            rows.append([name, f"{between:,.0f}", *(f"{np.median(alarms[change]):.0f}" for change in CHANGES)])
        print_table("Beside alibi-detect", ["detector", "images between false incidents", *CHANGES], rows)

    def _first_alarm(self, stream: Indices, between: float) -> int:
        """After a quiet start, as the peer's window starts full of reference rows."""
        while True:
            messages = drift_messages(self.scorer, self.pool, np.append(self.draw(64), stream), between)
            if (place := next(messages, (len(stream) + 64, ""))[0]) >= 64:
                return place - 63


def on_video(
    scorer: Scorer, rows_of: Callable[[NDArray[np.uint8]], Rows], normal: NDArray[np.uint8], ood: NDArray[np.uint8]
) -> None:
    """Calibrated on one frame each of other scenes, as `fit` does with video."""
    rng, clips = np.random.default_rng(1), len(normal) // 2
    scorer = _calibrated(scorer, rows_of(np.concatenate([clip_of(picture, rng, 1) for picture in normal[clips:]])))
    pool = Pool.scored(scorer, *(rows_of(clip_of(picture, rng)) for picture in (*normal[:clips], *ood[:500])))
    rows = []
    for frames in (5, FRAMES, 300, 1000):
        stream = video(range(clips), frames, 3 * 10**6, rng)
        counts = [_count_opened(scorer, pool, stream, between) for between in (1e5, DEFAULT)]
        with patch.object(sample_weight, "INDEPENDENT_FROM", 1e-9), patch.object(sample_weight, "CAUTION", 1):
            unweighted = _count_opened(scorer, pool, stream, DEFAULT)
        delays = []
        for _ in range(50):
            lead, fault = video(range(clips), frames, 3000, rng), video(range(clips, clips + 500), frames, 30_000, rng)
            delays.append(
                next(drift_messages(scorer, pool, np.append(lead, fault), DEFAULT), (np.inf,))[0] + 1 - len(lead)
            )
        rows.append([frames, *counts, unweighted, f"{np.median(delays):.0f}"])
    columns = [
        "frames a scene",
        "set to 1e5 (30 allowed)",
        "default",
        "default, if each frame counted",
        "delay to SVHN",
    ]
    print_table("False incidents in 3 million video frames", columns, rows)


def _count_opened(scorer: Scorer, pool: Pool, stream: Indices, between: float) -> int:
    return sum(state == "open" for _, state in drift_messages(scorer, pool, stream, between))


def _calibrated(scorer: Scorer, rows: Rows) -> Scorer:
    calibration = Calibration(np.sort(scorer.scores(rows)))
    return replace(scorer, calibration=calibration, baseline=Baseline.fit(rows, scorer.statistics))


def _rows(run: Run, pictures: NDArray[np.uint8]) -> Rows:
    monitor = monitor_of(run, "cifar10")
    return monitor.measure(np.array([*map(monitor.bundle.preprocessing.pixels, pictures)]))[0]


def main() -> None:
    parser = parser_for(__doc__)
    parser.add_argument("--alibi", type=Path, metavar="PYTHON", help="the Python that has alibi-detect and torch 2.5")
    parser.add_argument("--tuning", action="store_true", help="use mirrored training images, to choose settings on")
    arguments = parser.parse_args()
    run = Run(Sets(arguments.data, arguments.fashion), arguments.cache / "detection", arguments.device, "default")
    split = "train" if arguments.tuning else "test"
    normal, ood = (stack(run.sets.pictures(name, split, IMAGES), "cifar10") for name in ("cifar10", "svhn"))
    normal = normal[:, :, ::-1] if arguments.tuning else normal
    scorer, rows_of = monitor_of(run, "cifar10").bundle.scorer, partial(_rows, run)
    bench = Bench(
        scorer, Pool.scored(scorer, *map(rows_of, (normal, ood, normal[..., ::-1]))), np.random.default_rng(0)
    )
    bench.delays()
    bench.false_incidents()
    bench.small_calibrations()
    on_video(scorer, rows_of, normal, ood)
    if arguments.alibi:
        bench.beside_mmd(arguments.alibi)


if __name__ == "__main__":
    main()

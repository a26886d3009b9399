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
from lpath_stream.scoring.refitting import calibrated
from lpath_stream.scoring.scorer import CalibrationRows, Scorer
from lpath_stream.stream.detectors.drift import sample_weight
from lpath_stream.stream.detectors.drift.detector import DriftDetector
from lpath_stream.stream.rules import IncidentRules

IMAGES, TRIALS, LEAD, FAULT, HEALTHY = 5000, 50, 1000, 3000, 2 * 10**6
DEFAULT = IncidentRules.images_between_false_incidents
# The pool's part that a changed image comes from, the share of such images, and the target delay.
CHANGES = {
    "all turns to SVHN": (1, 1.0, 10),
    "10% turns to SVHN": (1, 0.1, 200),
    "red and blue swapped": (2, 1.0, 1000),
}
PEER_TRIALS, PEER_BETWEEN, PEER_WINDOWS, PEER_REFERENCE = 40, 1000, (10, 100), 1000

Pictures = NDArray[np.uint8]


@dataclass(frozen=True)
class Bench:
    detector: DriftDetector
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
                [change.at + 1 for change in drift_messages(self.detector, self.pool, stream, DEFAULT)]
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
        stream = self.draw(HEALTHY)
        rows = [
            [f"{between:.0e}", f"{len(stream) / between:g}", _count_opened(self.detector, self.pool, stream, between)]
            for between in (1e3, 1e5, DEFAULT)
        ]
        print_table("No change, 2 million images", ["set", "allowed", "false incidents"], rows)

    def small_calibrations(self) -> None:
        rows = []
        for size in (99, 300, 999):
            counts = []
            for _ in range(50):
                calibrating, others = map(self.pool.take, np.split(self.rng.permutation(IMAGES), [size]))
                detector = _calibrated(self.detector.scorer, calibrating)
                stream = self.rng.integers(len(others.rows), size=20_000)
                counts.append(_count_opened(detector, Pool.scored(detector.scorer, *others[:2]), stream, 1e5))
            rows.append([size, 10, sum(counts), max(counts)])
        print_table(
            "50 calibrations, 20,000 images each, set to 1e5",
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
            messages = drift_messages(self.detector, self.pool, np.append(self.draw(64), stream), between)
            if (place := next((change.at for change in messages), len(stream) + 64)) >= 64:
                return place - 63


def on_video(scorer: Scorer, measure: Callable[[Pictures], Pool], normal: Pictures, ood: Pictures) -> None:
    """Calibrated on one frame each of other scenes, as `fit` does with video."""
    rng, clips = np.random.default_rng(1), len(normal) // 2
    detector = _calibrated(scorer, measure(np.concatenate([clip_of(picture, rng, 1) for picture in normal[clips:]])))
    filmed = Pool.joined(*(measure(clip_of(picture, rng)) for picture in (*normal[:clips], *ood[:500])))
    pool, rows = Pool.scored(detector.scorer, filmed.rows, filmed.embeddings), []
    for frames in (5, FRAMES, 300, 1000):
        stream = video(range(clips), frames, 3 * 10**6, rng)
        with patch.object(sample_weight, "INDEPENDENT_FROM", 1e-9), patch.object(sample_weight, "CAUTION", 1):
            unweighted = _count_opened(detector, pool, stream[:100_000], DEFAULT)
        delays = []
        for _ in range(20):
            lead, fault = video(range(clips), frames, 3000, rng), video(range(clips, clips + 500), frames, 30_000, rng)
            messages = drift_messages(detector, pool, np.append(lead, fault), DEFAULT)
            delays.append(next((change.at for change in messages), np.inf) + 1 - len(lead))
        rows.append([frames, _count_opened(detector, pool, stream, DEFAULT), unweighted, f"{np.median(delays):.0f}"])
    columns = ["frames a scene", "in 3 million frames", "in 100,000, if each frame counted", "delay to SVHN"]
    print_table("False incidents in video", columns, rows)


def _count_opened(detector: DriftDetector, pool: Pool, stream: Indices, between: float) -> int:
    return sum(change.state == "open" for change in drift_messages(detector, pool, stream, between))


def _calibrated(scorer: Scorer, pool: Pool) -> DriftDetector:
    """Does what `recalibrate` does."""
    kept = CalibrationRows(pool.rows, np.array(scorer.view_scores(pool.rows)), pool.embeddings)
    scorer = replace(scorer, calibration_rows=kept, baseline=Baseline.fit(pool.rows, scorer.statistics))
    return DriftDetector(calibrated(scorer), "model")


def _measure(run: Run, pictures: Pictures) -> Pool:
    monitor = monitor_of(run, "cifar10")
    pixels = np.array([*map(monitor.bundle.preprocessing.pixels, pictures)])
    return Pool.scored(monitor.bundle.scorer, *monitor.measure(pixels))


def main() -> None:
    parser = parser_for(__doc__)
    parser.add_argument("--alibi", type=Path, metavar="PYTHON", help="the Python that has alibi-detect and torch 2.5")
    parser.add_argument("--tuning", action="store_true", help="use mirrored training images, to choose settings on")
    arguments = parser.parse_args()
    run = Run(Sets(arguments.data, arguments.fashion), arguments.cache / "detection", arguments.device, "default")
    split = "train" if arguments.tuning else "test"
    normal, ood = (stack(run.sets.pictures(name, split, IMAGES), "cifar10") for name in ("cifar10", "svhn"))
    normal = normal[:, :, ::-1] if arguments.tuning else normal
    scorer, measure = monitor_of(run, "cifar10").bundle.scorer, partial(_measure, run)
    pool = Pool.joined(*map(measure, (normal, ood, normal[..., ::-1])))
    bench = Bench(DriftDetector(scorer, "model"), pool, np.random.default_rng(0))
    bench.delays()
    bench.false_incidents()
    bench.small_calibrations()
    on_video(scorer, measure, normal, ood)
    if arguments.alibi:
        bench.beside_mmd(arguments.alibi)


if __name__ == "__main__":
    main()

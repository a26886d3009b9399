"""Incidents on ordinary photos: how soon they open, with what cause and share, and what KS tests on embeddings do.

python -m benchmarks.incidents.photos DATA
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from benchmarks.detection import runs_from, with_seeds
from benchmarks.figures import print_table
from benchmarks.incidents.streams import Indices, Pool, drift_messages
from benchmarks.photos.trials import NINE, SHIFTS, WITHHELD, Trial, monitor_of
from benchmarks.sets import parser_for
from lpath_stream.common.fault_names import NEW_CONTENT
from lpath_stream.stream.detectors.drift.detector import DriftDetector
from lpath_stream.stream.rules import IncidentRules

BETWEEN = IncidentRules.images_between_false_incidents
STREAMS, LEAD, LENGTH, SHARE = 10, 200, 2000, 0.1
WINDOWS = (25, 100, 500)
COLUMNS = ["opens in", "median delay", "90th percentile", "cause right", "median share", "second incidents", "KS"]


class Run(NamedTuple):
    delay: float
    cause: str | None
    share: float
    incidents: int
    ks_delay: float


def first_ks_alarm(reference: NDArray[np.int8], embeddings: NDArray[np.int8]) -> float:
    """Tests each dimension against the reference, with Bonferroni's correction, as in "Failing Loudly" (Rabanser 2019).

    It takes batches of several sizes, which share a false alarm in `BETWEEN` images.
    """

    def distribution(values: NDArray[np.int8]) -> NDArray[np.float64]:
        counts = [np.bincount(column + 128, minlength=256) for column in values.T.astype(np.int64)]
        return np.cumsum(counts, axis=1) / len(values)

    usual, alarms = distribution(reference), [np.inf]
    for size in WINDOWS:
        level = size / BETWEEN / len(WINDOWS) / reference.shape[1]
        limit = np.sqrt(-np.log(level / 2) / 2 * (1 / size + 1 / len(reference)))
        ends = range(size, len(embeddings) + 1, size)
        alarms += [end for end in ends if np.abs(distribution(embeddings[end - size : end]) - usual).max() > limit][:1]
    return min(alarms)


def shuffled(choices: Indices, length: int, rng: np.random.Generator) -> Indices:
    """Repeats no image before all have come."""
    return np.concatenate([rng.permutation(choices) for _ in range(length // len(choices) + 1)])[:length]


def runs(trial: Trial, other: Pool, share: float) -> Iterator[Run]:
    """After the normal lead, each image comes from `other` with this chance."""
    scorer, normal, rng = monitor_of(trial).bundle.scorer, trial.measured("normal"), np.random.default_rng(trial.seed)
    detector, pool, count = DriftDetector(scorer, "model"), Pool.joined(normal, other), len(normal.rows)
    assert scorer.calibration_rows
    assert scorer.calibration_rows.embeddings is not None
    for _ in range(STREAMS):
        stream = shuffled(np.arange(count), LEAD + LENGTH, rng)
        is_changed = (rng.random(len(stream)) < share) & (np.arange(len(stream)) >= LEAD)
        stream[is_changed] = shuffled(np.arange(count, len(pool.rows)), int(is_changed.sum()), rng)
        opened = [change for change in drift_messages(detector, pool, stream, BETWEEN) if change.state == "open"]
        ks_delay = first_ks_alarm(scorer.calibration_rows.embeddings, pool.embeddings[stream[LEAD:]])
        if opened and opened[0].extent:
            yield Run(opened[0].at + 1 - LEAD, opened[0].cause, opened[0].extent.share or 0, len(opened), ks_delay)
        else:
            yield Run(np.inf, None, np.nan, 0, ks_delay)


def row(label: str, found: list[Run], right: str) -> list[str]:
    def delay(values: list[float], quantile: float) -> str:
        value = np.quantile(values, quantile, method="higher")
        return f"{value:,.0f}" if np.isfinite(value) else "never"

    delays, opened = [run.delay for run in found], [run for run in found if run.incidents]
    return [
        label,
        f"{len(opened)} of {len(found)}",
        delay(delays, 0.5),
        delay(delays, 0.9),
        str(sum(run.cause == right for run in opened)),
        f"{np.median([run.share for run in opened]):.0%}" if opened else "",
        str(sum(run.incidents > 1 for run in found)),
        delay([run.ks_delay for run in found], 0.5),
    ]


def class_mix_row(name: str, trials: list[Trial], share: float) -> list[str]:
    found: list[Run] = []
    for trial in trials:
        classes = np.array([path.parent.name for path in sorted(trial.photos.glob("normal/*/*.jpg"))])
        for chosen in np.unique(classes):
            found += runs(trial, trial.measured("normal").take(np.flatnonzero(classes == chosen)), share)
    paged = (sum(run.incidents > 0 for run in found), sum(np.isfinite(run.ks_delay) for run in found))
    return [f"{name}: {share:.0%} is one known class", str(len(found)), *map(str, paged)]


def main() -> None:
    arguments = with_seeds(parser_for(__doc__)).parse_args()
    seeds, folder = [run.seed for run in runs_from(arguments)], arguments.cache / "photos"

    def trial(name: str, seed: int, withheld: str | None = None) -> Trial:
        return Trial(arguments.data / "photos" / name, folder, folder / "script.onnx", seed, withheld)

    def over(trials: list[Trial], what: str, share: float) -> list[Run]:
        return [run for each in trials for run in runs(each, each.measured(what), share)]

    sets = {name: [trial(name, seed) for seed in seeds] for name in SHIFTS}
    for title, share in (("All images get a fault", 1.0), ("A tenth gets a fault", SHARE)):
        rows = [row(f"{name}: `{fault}`", over(sets[name], fault, share), fault) for name in sets for fault in NINE]
        print_table(title, ["stream", *COLUMNS], rows)
    rows = [
        row(f"{name}: {what}", over(sets[name], what, SHARE), NEW_CONTENT) for name in sets for what in SHIFTS[name]
    ]
    classes = sorted(path.name for path in (arguments.data / "photos/office/train").iterdir())
    for index, name in enumerate(classes):
        found = over([trial("office", seeds[index % len(seeds)], name)], WITHHELD, SHARE)
        rows.append(row(f"office: {name} withheld", found, NEW_CONTENT))
    print_table("A tenth is new", ["stream", *COLUMNS], rows)
    rows = [class_mix_row(name, trials, share) for name, trials in sets.items() for share in (0, 0.5, 1)]
    print_table("No change but the mix of classes", ["stream", "streams", "with an incident", "KS"], rows)


if __name__ == "__main__":
    main()

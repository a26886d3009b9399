"""The share of gross faults that `default` flags at a rate of 1%. Each is saved in its set's own format."""

from functools import partial

import numpy as np
from PIL import Image

from benchmarks.cache import cached
from benchmarks.detection import Run, monitor_of, runs_from, with_seeds
from benchmarks.figures import print_table
from benchmarks.gross_faults.faults import KNOWN, LATER, OTHERS, Fault
from benchmarks.sets import REAL_SETS, parser_for, title
from lpath_stream.inputs.decode import decode
from lpath_stream.inputs.resaving import saver_like

SETS, MOST_IMAGES = ("cifar10", "eurosat", "bricks"), 500
FAULTS: dict[str, Fault] = KNOWN | LATER | OTHERS | {"none": lambda values, rng: values}


def flagged(run: Run, name: str) -> dict[str, float]:
    monitor, shares = monitor_of(run, name), {}
    originals = run.sets.originals(name, "normal" if name in REAL_SETS else "test", MOST_IMAGES)
    pictures = [(np.asarray(decode(image).convert("RGB")), saver_like(image)) for image in originals]
    for label, fault in FAULTS.items():
        rng = np.random.default_rng(0)
        faulty = [save(Image.fromarray(fault(v, rng).clip(0, 255).astype(np.uint8))) for v, save in pictures]
        shares[label] = float(np.mean([verdict.is_ood for verdict in monitor.score(faulty)]))
    return shares


def main() -> None:
    runs, by_set = runs_from(with_seeds(parser_for(__doc__)).parse_args()), []
    for name in SETS:
        paths = (run.folder / f"{monitor_of(run, name).model_id}-gross.npz" for run in runs)
        found = [cached(path, partial(flagged, run, name)) for run, path in zip(runs, paths, strict=True)]
        by_set.append({label: np.mean([shares[label] for shares in found]) for label in FAULTS})
    sums = {"all": [*KNOWN, *LATER], "the known 16": list(KNOWN), "the later 12": list(LATER)}
    rows = {label: [label] for label in FAULTS} | sums
    cells = [
        [row, *(f"{np.mean([shares[f] for f in faults]):.0%}" for shares in by_set)] for row, faults in rows.items()
    ]
    print_table(f"Flagged; seeds: {len(runs)}", ["fault", *map(title, SETS)], cells)


if __name__ == "__main__":
    main()

"""The paper's Tables 1 to 3, ours beside its own. Finished work is kept, so a stopped run goes on."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from benchmarks.detection import monitor_of, runs_from, with_seeds
from benchmarks.figures import print_table
from benchmarks.paper import published
from benchmarks.paper.scores import METHODS, ONE_MODEL
from benchmarks.sets import PAPER_SETS, parser_for, title

TOLERANCE = 0.02
DEFAULT = "`default`"


def cell(ours: Sequence[float], theirs: float, tolerance: float = TOLERANCE) -> str:
    """The mean over seeds, in bold if it is short at the paper's two digits."""
    mean = float(np.mean(ours))
    return (
        f"**{mean:.3f}** ({theirs:.2f})" if round(mean, 2) < theirs - tolerance - 1e-9 else f"{mean:.3f} ({theirs:.2f})"
    )


def main() -> None:
    arguments = with_seeds(parser_for(__doc__)).parse_args()
    runs, default_runs = runs_from(arguments, "paper-1m"), runs_from(arguments)
    rows, widest = [], 0.0
    for column, (normal, ood) in enumerate(published.COLUMNS):
        theirs = [published.TABLE_1[name][column] for name in METHODS]
        ours = [[score.auroc(run, normal, ood) for run in runs] for score in METHODS.values()]
        default = [run.figure(normal, ood).auroc.value for run in default_runs]
        rows.append([f"{title(normal)}: {title(ood)}", *map(cell, ours, theirs), cell(default, max(theirs[1:]), 0)])
        widest = max(widest, *(max(seeds) - min(seeds) for seeds in (*ours, default)))
    reached = [
        f"{sum('*' not in cell for cell in cells)} of {len(cells)}" for cells in list(zip(*rows, strict=True))[1:]
    ]
    print_table("Table 1", ["normal: OOD", *METHODS, DEFAULT], [*rows, ["cells reached", *reached]])
    print(f"\nSeeds: {len(runs)}. Within a cell they differ by {widest:.3f} at most.")
    print(
        "Latent sizes:",
        {name: monitor_of(runs[0], name).bundle.networks.features.network.latent for name in PAPER_SETS},
    )

    variants = {f"norms {norms}": (replace(ONE_MODEL, norms=norms), row) for norms, row in published.TABLE_2.items()}
    variants |= {", ".join(some): (replace(ONE_MODEL, vectors=some), row) for some, row in published.TABLE_3.items()}
    oods = [ood for _, ood in published.CIFAR_COLUMNS]
    rows = [
        [name, *map(cell, ([score.auroc(run, "cifar10", ood) for run in runs] for ood in oods), theirs)]
        for name, (score, theirs) in variants.items()
    ]
    print_table("Tables 2 and 3", ["CIFAR-10 against", *map(title, oods)], rows)


if __name__ == "__main__":
    main()

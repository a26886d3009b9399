"""The profile `vectors` beside the two scores that a user would write, on ResNet-18's embeddings."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from benchmarks.figures import print_table
from benchmarks.photos.trials import SHIFTS
from benchmarks.vectors.embeddings import Embedded, Embeddings
from lpath_stream import fit
from lpath_stream.features.vector_model import Vectors, normalised
from lpath_stream.model.evaluation import separation

NEIGHBOURS = 5
METHODS = ("`vectors`, with labels", "`vectors`, without", "cosine kNN", "Mahalanobis")


class Task(NamedTuple):
    name: str
    fitted: Embedded
    normal: Embedded
    novel: Embedded


def tasks(embeddings: Embeddings) -> Iterator[Task]:
    for name, shifts in SHIFTS.items():
        train, normal = embeddings.of(name, "train"), embeddings.of(name, "normal")
        yield from (Task(f"{name}: {shift}", train, normal, embeddings.of(name, shift)) for shift in shifts)
    for name in SHIFTS:
        yield from withheld_tasks(embeddings, name)


def withheld_tasks(embeddings: Embeddings, name: str) -> Iterator[Task]:
    train, normal = embeddings.of(name, "train"), embeddings.of(name, "normal")
    for one in np.unique(train.classes):
        is_new = normal.classes == one
        yield Task(
            f"{name}: {one} withheld", train.where(train.classes != one), normal.where(~is_new), normal.where(is_new)
        )


def nearest_neighbours(fitted: Vectors, vectors: Vectors) -> NDArray[np.float32]:
    return np.asarray(-np.sort(normalised(vectors) @ normalised(fitted).T)[:, -NEIGHBOURS:].mean(axis=1))


def mahalanobis(fitted: Vectors, vectors: Vectors) -> NDArray[np.float32]:
    """Of unit vectors, with the mean variance added to the covariance's diagonal."""
    covariance, deviations = np.cov(normalised(fitted).T), normalised(vectors) - normalised(fitted).mean(axis=0)
    precision = np.linalg.inv(covariance + covariance.diagonal().mean() * np.eye(len(covariance)))
    return np.asarray((deviations @ precision * deviations).sum(axis=1))


def results(task: Task) -> tuple[NDArray[np.float64], list[float]]:
    """Returns each method's AUROC and share caught at 1%, and the share of normal vectors that our bundles flag."""
    vectors, count = np.vstack([task.normal.vectors, task.novel.vectors]), len(task.normal.vectors)
    ours = [fit(task.fitted.vectors, "vectors", labels=labels).score(vectors) for labels in (task.fitted.classes, None)]
    scores = [[verdict.score for verdict in verdicts] for verdicts in ours]
    scores += [peer(task.fitted.vectors, vectors).tolist() for peer in (nearest_neighbours, mahalanobis)]
    figures = np.array([[*separation(own[:count], own[count:]).values()] for own in scores])
    return figures, [sum(verdict.is_ood for verdict in verdicts[:count]) / count for verdicts in ours]


def report(embeddings: Embeddings) -> None:
    found = {task.name: results(task) for task in tasks(embeddings)}
    figures = {name: figure for name, (figure, _) in found.items()}
    for name in SHIFTS:
        withheld = [figure for task, figure in figures.items() if task.startswith(name) and task.endswith("withheld")]
        figures[f"**{name}: mean of the withheld classes**"] = np.mean(withheld, axis=0)
    rows = [[name, *(f"{auroc:.3f} / {caught:.2f}" for auroc, caught in figure)] for name, figure in figures.items()]
    print_table("AUROC / share caught at 1%", ["normal: what comes", *METHODS], rows)
    aurocs = np.array([figure[:, 0].round(3) for figure, _ in found.values()])
    for column, flagged in enumerate(np.mean([flagged for _, flagged in found.values()], axis=0)):
        margins = aurocs[:, [column]] - aurocs[:, 2:]
        print(
            f"\n{METHODS[column]}: at or above kNN and Mahalanobis in {(margins >= 0).sum(axis=0)} of {len(margins)}, "
            f"and both in {(margins >= 0).all(axis=1).sum()}; by {margins.mean(axis=0).round(4)} on average, and "
            f"{margins.min():.3f} at worst. It flags {flagged:.2%} of the normal vectors."
        )

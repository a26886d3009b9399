"""What pages in streams of embeddings, with the confidence and the predictions of a linear classifier on them."""

from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from sklearn.linear_model import LogisticRegression

from benchmarks.figures import print_table
from benchmarks.incidents.streams import batch_of
from benchmarks.vectors.detection import Task, tasks
from benchmarks.vectors.embeddings import Embeddings
from lpath_stream import Monitor, fit
from lpath_stream.common.field_names import CONFIDENCE, PREDICTION
from lpath_stream.stream.rules import IncidentRules
from lpath_stream.stream.step import Stream

LEAD, LENGTH, STREAMS = 1000, 3000, 5
KINDS = ("drift", "confidence")


class Served(NamedTuple):
    """A task's normal vectors and then its novel ones, as the worker and the user's classifier see them."""

    task: Task
    monitor: Monitor
    rows: NDArray[np.float32]
    embeddings: NDArray[np.int8]
    odds: NDArray[np.float64]
    classes: NDArray[np.str_]  # of the columns of `odds`

    @classmethod
    def of(cls, task: Task) -> "Served":
        vectors, monitor = np.vstack([task.normal.vectors, task.novel.vectors]), fit(tuple(task.fitted), "vectors")
        model = LogisticRegression(max_iter=1000).fit(*task.fitted)
        return cls(
            task, monitor, *monitor.measure(vectors.view(np.uint8)), model.predict_proba(vectors), model.classes_
        )

    def delays(self, stream: NDArray[np.intp], temperature: float = 1) -> list[float]:
        """Returns how many images after the lead each kind of incident first opened. `temperature` holds from there."""
        odds = self.odds[stream] ** np.where(np.arange(len(stream)) < LEAD, 1, 1 / temperature)[:, None]
        pairs = zip(
            (odds.max(axis=1) / odds.sum(axis=1)).tolist(), self.classes[odds.argmax(axis=1)].tolist(), strict=True
        )
        batch = batch_of(self.rows[stream], 0, self.embeddings[stream])
        batch = replace(batch, fields=[{CONFIDENCE: value, PREDICTION: name} for value, name in pairs])
        detector = self.monitor.bundle.detector
        changes = Stream("benchmark", detector.name, since=0).step(batch, detector, IncidentRules()).incidents
        return [min((c.at + 1 - LEAD for c in changes if c.kind == kind), default=np.inf) for kind in KINDS]

    def stream(self, later: NDArray[np.intp], share: float, rng: np.random.Generator) -> NDArray[np.intp]:
        stream = rng.integers(len(self.task.normal.vectors), size=LEAD + LENGTH)
        is_changed = (rng.random(len(stream)) < share) & (np.arange(len(stream)) >= LEAD)
        return np.where(is_changed, rng.choice(later, len(stream)), stream)


def cell(delays: NDArray[np.float64]) -> str:
    opened, early = int(np.isfinite(delays).sum()), int((delays <= 0).sum())
    after = f", after {np.median(delays[np.isfinite(delays)]):,.0f}" if opened else ""
    return f"{opened} of {len(delays)}{after}" + (f"; {early} too early" if early else "")


def rows_of(served: Served, rng: np.random.Generator, is_first: bool) -> Iterator[tuple[str, list[list[float]]]]:
    normal, (data_set, _, what) = served.task.normal, served.task.name.partition(": ")
    known, novel = np.split(np.arange(len(served.rows)), [len(normal.vectors)])
    if is_first:
        yield f"{data_set}: no change", [served.delays(served.stream(known, 1, rng)) for _ in range(2 * STREAMS)]
        by_class = [known[normal.classes == one] for one in served.classes]
        yield f"{data_set}: only one known class", [served.delays(served.stream(own, 1, rng)) for own in by_class]
        warmer = [served.delays(served.stream(known, 1, rng), temperature=2) for _ in range(STREAMS)]
        yield f"{data_set}: the same photos, and half the logits", warmer
    name = f"{data_set}: a withheld class" if what.endswith("withheld") else served.task.name
    for share in (1, 0.1):
        yield f"{name}, at {share:.0%}", [served.delays(served.stream(novel, share, rng)) for _ in range(STREAMS)]


def report(embeddings: Embeddings) -> None:
    rng, found, seen = np.random.default_rng(0), dict[str, list[list[float]]](), set[str]()
    for task in tasks(embeddings):
        data_set = task.name.partition(":")[0]
        for name, delays in rows_of(Served.of(task), rng, data_set not in seen):
            found.setdefault(name, []).extend(delays)
        seen.add(data_set)
    rows = [[name, *map(cell, np.array(delays).T)] for name, delays in found.items()]
    print_table(
        "Streams in which it opened, and after how many photos", ["stream", *(f"`{kind}`" for kind in KINDS)], rows
    )

"""What is new, what to label, the model's accuracy, and a refit on a new class. See docs/method/labelling.md."""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray
from sklearn.cluster import KMeans
from sklearn.linear_model import LogisticRegression

from benchmarks.figures import print_table
from benchmarks.incidents.streams import Pool as Measured
from benchmarks.photos.trials import SHIFTS, WITHHELD, Trial, monitor_of
from benchmarks.sets import parser_for
from benchmarks.vectors.embeddings import Embeddings
from lpath_stream.audit.accuracy import estimate, stratified, wilson
from lpath_stream.audit.new_groups import what_is_new
from lpath_stream.audit.pool import Pool, PoolBuilder
from lpath_stream.cli.logging_setup import set_up_logging
from lpath_stream.model.bundle import Bundle
from lpath_stream.review.choosing import choose, pool_sizes
from lpath_stream.scoring.refitting import refitted

DRAWS, CLUSTERS, MARKED_REAL = 5, 10, 20
NEW_SHARE, CHOSEN_SHARE = 0.07, 100 / 550
LABELS, UNIFORM_LABELS, SAMPLES, COPIES = 50, 80, 1000, 40


@dataclass(frozen=True)
class Stream:
    """Office's normal photos, and then those of a class that neither the bundle nor the user's model has seen."""

    bundle: Bundle
    measured: Measured
    confidences: NDArray[np.float64]
    is_new: NDArray[np.bool_]

    @classmethod
    def of(cls, trial: Trial, embeddings: Embeddings) -> "Stream":
        train, normal = embeddings.of("office", "train"), embeddings.of("office", "normal")
        model = LogisticRegression(max_iter=1000).fit(*train.where(train.classes != trial.withheld))
        order = np.argsort(normal.classes == trial.withheld, kind="stable")
        # The class's training photos come after these, and served to choose the methods.
        measured = Measured.joined(trial.measured("normal"), trial.measured(WITHHELD)).take(slice(len(order)))
        confidences = model.predict_proba(normal.vectors[order]).max(axis=1)
        return cls(monitor_of(trial).bundle, measured, confidences, normal.classes[order] == trial.withheld)

    def pool(self, indices: NDArray[Any]) -> Pool:
        """Its rows are in the order of `indices`."""
        count, builder = len(indices), PoolBuilder(pool_sizes(len(indices)))
        columns = {"offset": np.arange(count), "timestamp": np.arange(count), "partition": np.zeros(count, int)}
        texts = {"model_id": [self.bundle.model_id] * count, "incident_tests": [""] * count}
        own = self.measured.take(indices)
        verdicts = {"p_value": own.p_values, "is_ood": own.p_values <= self.bundle.false_alarm_rate}
        images = {"image_sha256": indices.astype(str), "embedding": [one.tobytes() for one in own.embeddings]}
        builder.add(pa.table(columns | texts | verdicts | images | {"confidence": self.confidences[indices]}))
        return builder.finish()


def groups(stream: Stream, rng: np.random.Generator) -> list[float]:
    """Returns the recall and purity of the best group and of the best k-means cluster, and the wrong groups."""
    order = rng.permutation(len(stream.is_new))
    is_new, found = stream.is_new[order], what_is_new(stream.pool(order), [stream.bundle]).groups

    def best(members: list[NDArray[np.intp]]) -> tuple[float, float]:
        return max(((is_new[own].sum() / is_new.sum(), is_new[own].mean()) for own in members), default=(0, 0))

    clusters = KMeans(CLUSTERS, n_init=10, random_state=0).fit_predict(stream.measured.embeddings[order] / 127)
    healthy = what_is_new(stream.pool(order[~is_new]), [stream.bundle]).groups
    ours, theirs = [group.members for group in found], [np.flatnonzero(clusters == one) for one in set(clusters)]
    return [*best(ours), *best(theirs), sum(is_new[own].mean() < 0.5 for own in ours) + len(healthy)]


def chosen(stream: Stream, rng: np.random.Generator) -> list[float]:
    """Returns the share of the new class that is chosen by `export`, by the highest scores, and by least confidence."""
    normal, new = np.flatnonzero(~stream.is_new), np.flatnonzero(stream.is_new)
    order = rng.permutation([*normal, *rng.permutation(new)[: round(len(normal) * NEW_SHARE / (1 - NEW_SHARE))]])
    count, is_new = round(CHOSEN_SHARE * len(order)), stream.is_new[order]
    ways = [np.argsort(values[order])[:count] for values in (-stream.measured.scores, stream.confidences)]
    return [is_new[own].sum() / is_new.sum() for own in (choose(stream.pool(order), [stream.bundle], count)[0], *ways)]


def refit(stream: Stream, trial: Trial, rng: np.random.Generator) -> list[float]:
    """Returns the shares flagged of the new class and of the normal photos, before and after."""
    marked = trial.measured(WITHHELD).take(slice(int(stream.is_new.sum()), None))
    marked = marked.take(rng.permutation(len(marked.rows))[:MARKED_REAL])
    after = refitted(stream.bundle.scorer, marked.rows, np.ones(MARKED_REAL, bool), marked.embeddings)
    rate, (rows, embeddings, *_) = stream.bundle.false_alarm_rate, stream.measured
    flags = [scorer.judge(rows, rate, None, embeddings).is_ood for scorer in (stream.bundle.scorer, after)]
    return [flagged[own].mean() for own in (stream.is_new, ~stream.is_new) for flagged in flags]


def accuracy_rows(trial: Trial, embeddings: Embeddings, rng: np.random.Generator) -> Iterator[list[str]]:
    model, populations = LogisticRegression(max_iter=1000).fit(*embeddings.of("office", "train")), {}
    for part in ("normal", *SHIFTS["office"]):
        vectors, classes = embeddings.of("office", part)
        confidences, is_right = model.predict_proba(vectors).max(axis=1), model.predict(vectors) == classes
        populations[part] = np.array([confidences, trial.measured(part).p_values, is_right])
    populations["all four"] = np.hstack(list(populations.values()))
    for name, population in populations.items():
        confidences, p_values, is_right = np.tile(population, COPIES)  # so that a sample is a small part of it
        samples = (stratified(confidences, p_values, LABELS, rng) for _ in range(SAMPLES))
        _, low, high = np.array(
            [estimate(is_right[at] > 0, strata, shares * len(is_right)) for at, strata, shares in samples]
        ).T
        truth = is_right.mean()
        uniform = [
            np.mean([np.ptp(wilson(right / count, count)) for right in rng.binomial(count, truth, SAMPLES)])
            for count in (LABELS, UNIFORM_LABELS)
        ]
        covered = np.mean((low <= truth) & (truth <= high))
        yield [
            name,
            f"{truth:.0%}",
            f"{covered:.0%}",
            *(f"{100 * width:.1f}" for width in ((high - low).mean(), *uniform)),
        ]


def main() -> None:
    parser = parser_for(__doc__)
    parser.add_argument("--timm", type=Path, metavar="PYTHON", help="one that has timm")
    arguments, rng = parser.parse_args(), np.random.default_rng(0)
    set_up_logging("error", as_json=False)
    photos, folder = arguments.data / "photos", arguments.cache / "photos"
    embeddings, rows = Embeddings(photos, arguments.cache, arguments.timm), {}
    for index, name in enumerate(sorted(path.name for path in (photos / "office/train").iterdir())):
        trial = Trial(photos / "office", folder, folder, index % 3, name)
        stream = Stream.of(trial, embeddings)
        drawn = np.mean([chosen(stream, rng) + refit(stream, trial, rng) for _ in range(DRAWS)], axis=0)
        rows[name] = [*groups(stream, rng), *drawn]
    rows["mean"] = np.mean(list(rows.values()), axis=0).tolist()
    forms = [
        "{:.0%} / {:.0%}",
        "{:.0%} / {:.0%}",
        "{:.1f}",
        "{:.0%}",
        "{:.0%}",
        "{:.0%}",
        "{:.0%} to {:.0%}",
        "{:.1%} to {:.1%}",
    ]
    columns = [
        "class",
        "its group",
        "k-means",
        "wrong groups",
        "export",
        "by score",
        "by confidence",
        "refit",
        "normal",
    ]
    print_table(
        "A withheld class", columns, [[name, *"|".join(forms).format(*row).split("|")] for name, row in rows.items()]
    )
    columns = [
        "photos",
        "accuracy",
        "covered",
        f"width, {LABELS} stratified",
        f"{LABELS} uniform",
        f"{UNIFORM_LABELS} uniform",
    ]
    print_table("Accuracy", columns, accuracy_rows(Trial(photos / "office", folder, folder, 0), embeddings, rng))


if __name__ == "__main__":
    main()

"""Calibrates a bundle again on logged rows. The network and the detectors stay as they are."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from lpath_stream.common.loggers import get_logger
from lpath_stream.errors import UsageError
from lpath_stream.log.columns import embeddings_of, grouped, integers, statistics_of
from lpath_stream.log.messages import time_text
from lpath_stream.log.reader.protocol import Log, selected_rows
from lpath_stream.log.reader.selection import Selection
from lpath_stream.log.schema import FEATURES
from lpath_stream.model.bundle import Bundle, Recalibration
from lpath_stream.scoring.baseline import Baseline
from lpath_stream.scoring.calibration import Calibration, images_needed
from lpath_stream.scoring.embeddings import Embeddings
from lpath_stream.scoring.refitting import calibrated
from lpath_stream.scoring.scorer import MAX_SCORE, CalibrationRows, Scorer, SourceNorm

log = get_logger(__name__)

MOST_ROWS, MOST_ROWS_PER_SOURCE, MOST_SOURCES = 20_000, 5_000, 1_000
LEAST_ROWS = 20
SUSPICIOUS_SHARE = 0.2


class _Reservoir:
    """Keeps a uniform random sample of the rows that it is given: those with the lowest random keys."""

    def __init__(self, size: int, width: int) -> None:
        self._size, self._random_keys, self.rows = size, np.empty(0), np.empty((0, width), np.float32)

    def add(self, rows: NDArray[np.float32], rng: np.random.Generator) -> None:
        keys = np.append(self._random_keys, rng.random(len(rows)))
        kept = np.argsort(keys, kind="stable")[: self._size]
        self._random_keys, self.rows = keys[kept], np.vstack([self.rows, rows])[kept]


def recalibrated(
    parent: Bundle, entries: Log, selection: Selection, real: set[str], rate: float | None, per_source: bool
) -> Bundle:
    """Returns a bundle for which the selected rows are normal.

    Images whose hash is in `real` are left out. Those labelled fine stay, since they are part of the normal stream.
    """
    parent.check_recalibration()
    rate = parent.false_alarm_rate if rate is None else rate
    scorer, needed = parent.scorer, max(LEAST_ROWS, images_needed(rate))
    width, rng = len(scorer.statistics) + scorer.embedding_length, np.random.default_rng(0)
    pooled, samples = _Reservoir(max(MOST_ROWS, 10 * needed), width), dict[str, _Reservoir]()
    counts, times = Counter[str](), list[int]()
    for rows in _normal_rows(entries, selection, parent.lineage, real, counts):
        pooled.add(_values_of(rows, scorer), rng)
        timestamps = integers(rows, "timestamp")
        known = timestamps[timestamps >= 0]
        if len(known):
            times += [int(known.min()), int(known.max())]
        if not per_source:
            continue
        if len(samples.keys() | set(rows["source"].drop_null().unique().to_pylist())) > MOST_SOURCES:
            raise UsageError(f"The log has over {MOST_SOURCES:,} sources. Leave out --per-source.")
        for (source,), part in grouped(rows, ["source"]):
            if source is not None:
                sample = samples.setdefault(source, _Reservoir(max(MOST_ROWS_PER_SOURCE, 2 * needed), width))
                sample.add(_values_of(part, scorer), rng)
    usable, embeddings = _usable(scorer, pooled.rows)
    if len(usable) < needed:
        others = f" {counts['other']:,} rows of other models can't be used with this bundle." if counts["other"] else ""
        raise UsageError(
            f"A false-alarm rate of {rate:g} needs {needed:,} distinct rows that are not blank, and this stretch has "
            f"{len(usable):,}. Choose a longer stretch or a higher rate.{others}"
        )
    if counts["other"]:
        log.warning("Left out the rows of other models", rows=counts["other"])
    if counts["real"]:
        log.info("Left out the images that are labelled real", rows=counts["real"])
    if (share := counts["flagged"] / counts["own"]) > SUSPICIOUS_SHARE:
        log.warning(f"{share:.0%} of these rows were flagged. Images like them will now count as normal.")
    kept = CalibrationRows(
        usable, np.array(scorer.view_scores(usable, embeddings)), embeddings if embeddings.size else None
    )
    baseline = Baseline.fit(usable, scorer.statistics)
    scorer = calibrated(replace(scorer, calibration=Calibration(np.empty(0)), calibration_rows=kept, baseline=baseline))
    by_source = _by_source(scorer, samples, needed) if per_source else {}
    first, last = (time_text(pick(times, default=None)) for pick in (min, max))
    return replace(
        parent,
        false_alarm_rate=rate,
        scorer=replace(scorer, by_source=by_source),
        recalibration=Recalibration(parent.model_id, parent.lineage, len(usable), first, last),
    )


def _normal_rows(
    entries: Log, selection: Selection, lineage: list[str], real: set[str], counts: Counter[str]
) -> Iterator[pa.Table]:
    real_hashes = pa.array(real, pa.string())
    for selected in selected_rows(entries, FEATURES, selection):
        is_real = pc.is_in(selected["image_sha256"], real_hashes)
        counts["real"] += pc.sum(is_real, min_count=0).as_py()
        for (model_id,), rows in grouped(selected.filter(pc.invert(is_real)), ["model_id"]):
            if model_id not in lineage:
                counts["other"] += len(rows)
                continue
            counts["own"] += len(rows)
            counts["flagged"] += int((integers(rows, "is_ood") > 0).sum())
            yield rows


def _by_source(scorer: Scorer, samples: dict[str, _Reservoir], needed: int) -> dict[str, SourceNorm]:
    norms = {source: _norm(scorer, samples[source].rows, needed) for source in sorted(samples)}
    if not any(norms.values()):
        raise UsageError(
            f"--per-source needs a source with {needed:,} distinct rows, and there is none. "
            "Run the worker with --source-from, or choose a longer stretch."
        )
    if short := [source for source, norm in norms.items() if norm is None]:
        log.warning(
            f"These sources have under {needed:,} distinct rows, and share the common calibration", sources=short
        )
    return {source: norm for source, norm in norms.items() if norm}


def _norm(scorer: Scorer, rows: NDArray[np.float32], needed: int) -> SourceNorm | None:
    rows, embeddings = _usable(scorer, rows)
    if len(rows) < needed:
        return None
    scores = scorer.excused(rows, scorer.fuse(scorer.view_scores(rows, embeddings)), as_if_unlabelled=True)
    return SourceNorm(Calibration(np.sort(scores)), Baseline.fit(rows, scorer.statistics))


def _values_of(rows: pa.Table, scorer: Scorer) -> NDArray[np.float32]:
    """Returns each row's statistics, and then its embedding if it has one."""
    statistics = statistics_of(rows, scorer.statistics)
    return np.hstack([statistics, embeddings_of(rows, scorer.embedding_length)])


def _usable(scorer: Scorer, values: NDArray[np.float32]) -> tuple[NDArray[np.float32], Embeddings]:
    """Drops repeated images, such as a frozen feed's, and blank frames. Returns the others' rows and embeddings."""
    distinct = values[np.unique(values[:, scorer.level_columns], axis=0, return_index=True)[1]]
    rows, embeddings = np.split(distinct, [len(scorer.statistics)], axis=1)
    is_usable = scorer.scores(rows, embeddings.astype(np.int8)) < MAX_SCORE
    return rows[is_usable], embeddings[is_usable].astype(np.int8)

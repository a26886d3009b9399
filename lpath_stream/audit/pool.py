"""Keeps a bounded part of a log's feature rows, from which groups are found and images are chosen."""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from lpath_stream.common.field_names import CONFIDENCE
from lpath_stream.log.columns import arrivals_of, embeddings_of, floats, integers
from lpath_stream.log.fields import fields_in, joined
from lpath_stream.log.labels import RandomSample
from lpath_stream.log.reader.protocol import LogReader, readable_rows
from lpath_stream.log.reader.selection import Selection
from lpath_stream.log.schema import FEATURES, PREVIEWS, SNAPSHOT
from lpath_stream.model.bundle import Bundle
from lpath_stream.scoring.embeddings import Embeddings

KEPT = (
    *("id", "topic", "topic_id", "partition", "offset", "timestamp", "key", "headers", "source", "model_id"),
    *("score", "p_value", "is_ood", "cause", "reasons", "image_sha256", "address", "embedding", "incident_tests"),
    "image_index",
)
UNNEEDED = ("look", SNAPSHOT, "salt", "seal", "region", *PREVIEWS)
RANDOM, NEWEST, ODDEST, UNSURE = "_random", "_newest", "_oddest", "_unsure"  # the lowest values of each are kept


@dataclass(frozen=True)
class Pool:
    rows: pa.Table  # in order of arrival
    total: int  # of the rows that it was taken from

    def __len__(self) -> int:
        return len(self.rows)

    def first(self, order: str, count: int) -> NDArray[np.intp]:
        """Returns the indices of the rows that come first in one of the four orders."""
        return np.sort(np.argsort(floats(self.rows, order), kind="stable")[:count])

    def take(self, chosen: NDArray[Any]) -> "Pool":
        return Pool(self.rows.take(np.flatnonzero(chosen) if chosen.dtype == bool else chosen), self.total)

    def values(self, name: str) -> list[Any]:
        return self.rows[name].to_pylist() if name in self.rows.column_names else [None] * len(self)

    @cached_property
    def confidences(self) -> NDArray[np.float64]:
        return _confidences_of(self.rows)

    def embeddings(self, bundles: Iterable[Bundle]) -> tuple[Bundle | None, NDArray[np.bool_], Embeddings]:
        """Returns the bundle of the newest rows, which rows are of its network, and their embeddings."""
        models = np.array(self.values("model_id"), object)
        usable = [
            bundle for bundle in bundles if bundle.scorer.embedding_length and "embedding" in self.rows.column_names
        ]
        for model_id in dict.fromkeys(models[::-1].tolist()):
            if bundle := max(
                (one for one in usable if model_id in one.lineage), key=lambda one: len(one.lineage), default=None
            ):
                family = {name for one in usable if one.lineage[-1] == bundle.lineage[-1] for name in one.lineage}
                is_known = np.isin(models, list(family))
                return bundle, is_known, embeddings_of(self.rows, bundle.scorer.embedding_length)
        return None, np.zeros(len(self), bool), np.empty((len(self), 0), np.int8)


class PoolBuilder:
    """Keeps so many rows at random, of the newest, of the oddest, and of those that the model was least sure of."""

    def __init__(self, sizes: dict[str, int]) -> None:
        self._sizes, self._total = sizes, 0
        self._parts: list[pa.Table] = []
        self._limits = dict.fromkeys(sizes, np.inf)

    def add(self, rows: pa.Table) -> None:
        if not len(rows):
            return
        self._total += len(rows)
        orders = _orders_of(rows)
        is_wanted = np.any([orders[name] <= limit for name, limit in self._limits.items()], axis=0)
        kept = rows.select([name for name in (*KEPT, *fields_in(rows.schema)) if name in rows.column_names])
        for name, values in orders.items():
            kept = kept.append_column(name, pa.array(values))
        self._parts.append(kept.filter(is_wanted))
        if sum(map(len, self._parts)) > 3 * sum(self._sizes.values()) or len(self._parts) > 200:
            self._shrink()

    def finish(self) -> Pool:
        if not self._parts:
            return Pool(pa.table({}), 0)
        self._shrink()
        rows = self._parts[0]
        return Pool(rows.take(np.lexsort((integers(rows, "offset"), -floats(rows, NEWEST)))), self._total)

    def _shrink(self) -> None:
        rows, chosen = joined(self._parts), []
        for name, size in self._sizes.items():
            values = floats(rows, name)
            chosen.append(np.argsort(values, kind="stable")[:size])
            self._limits[name] = values[chosen[-1][-1]] if len(values) >= size else np.inf
        self._parts = [rows.take(np.unique(np.concatenate(chosen))).combine_chunks()]


def pool_of(reader: LogReader, selection: Selection, sizes: dict[str, int], having: str | None = None) -> Pool:
    """Reads the selected rows, or those of them in which the field `having` is not null."""
    builder = PoolBuilder(sizes)
    for rows in readable_rows(reader.read(UNNEEDED), FEATURES):
        if having is None or having in rows.column_names:
            builder.add(selection.of(rows.filter(pc.is_valid(rows[having])) if having else rows))
    return builder.finish()


def rows_of_sample(reader: LogReader, sample: RandomSample) -> Pool:
    """Has room for more rows than the sample has images, since a recreated topic reuses ids."""
    return pool_of(reader, Selection(id=[image.id for image in sample.images]), {RANDOM: 10 * len(sample.images)})


def _confidences_of(rows: pa.Table) -> NDArray[np.float64]:
    return floats(rows, CONFIDENCE) if CONFIDENCE in rows.column_names else np.full(len(rows), np.nan)


def _orders_of(rows: pa.Table) -> dict[str, NDArray[np.float64]]:
    """A row's random place follows from its record, so the same log always gives the same pool."""
    offsets = integers(rows, "offset")
    mixed = offsets.astype(np.uint64) + (integers(rows, "partition").astype(np.uint64) << np.uint64(44)) + np.uint64(1)
    for factor in (0x9E3779B97F4A7C15, 0xBF58476D1CE4E5B9, 0x94D049BB133111EB):  # those of SplitMix64
        mixed *= np.uint64(factor)
        mixed ^= mixed >> np.uint64(31)
    random = (mixed >> np.uint64(11)) / 2.0**53
    confidences = _confidences_of(rows)
    return {
        RANDOM: random,
        NEWEST: -arrivals_of(rows).astype(np.float64),
        ODDEST: np.nan_to_num(floats(rows, "p_value"), nan=1) * (1 + 1e-6 * random),
        UNSURE: np.where(np.isnan(confidences), 1e300 * (1 + random), confidences + 1e-9 * random),
    }

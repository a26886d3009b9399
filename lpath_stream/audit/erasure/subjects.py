"""Finds out what an erasure must remove beside the rows that its filters select."""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from lpath_stream.errors import LPathError
from lpath_stream.log.labels import ImageKey
from lpath_stream.log.reader.protocol import Damage, Log, Part
from lpath_stream.log.reader.selection import Selection
from lpath_stream.log.schema import DEAD_LETTERS, FEATURES, INCIDENTS, DataSet


@dataclass
class Subjects:
    selection: Selection
    records: pa.Array  # as `_names_of` gives them
    images: set[ImageKey]
    sources: set[str]  # of which no record will be left
    in_part: set[str]  # of which some will, with "" for the records that name none

    @classmethod
    def among(cls, log: Log, selection: Selection) -> "Subjects":
        records, images = [pa.array([], pa.string())], set[ImageKey]()
        sources, others = set(selection.source or ()), set[str]()
        for entry in log:
            if isinstance(entry, Damage) and entry.reach is None:  # a file, and not a day that was deleted
                raise LPathError(
                    f"Nothing was erased: {entry.where} can't be read ({entry.cause}). Restore or delete it."
                )
            if isinstance(entry, Part) and entry.data_set in (FEATURES, DEAD_LETTERS):
                chosen = selection.mask(entry.rows)
                own = entry.rows.filter(chosen)
                records += _names_of(own).chunks
                if entry.data_set == FEATURES:
                    images.update(map(ImageKey, *(own[name].to_pylist() for name in ImageKey._fields)))
                sources.update(own["source"].fill_null("").unique().to_pylist())
                others.update(entry.rows["source"].filter(~chosen).fill_null("").unique().to_pylist())
        return cls(selection, pa.concat_arrays(records), images, sources - others - {""}, sources & others)

    def mask(self, data_set: DataSet, rows: pa.Table) -> NDArray[np.bool_]:
        chosen = self.selection.mask(rows)
        if data_set in (FEATURES, DEAD_LETTERS):
            return chosen
        chosen |= np.asarray(pc.is_in(rows["source"].cast(pa.string()), pa.array(self.sources, pa.string())))
        is_about_one = np.asarray(pc.is_in(_names_of(rows), self.records))
        if data_set != INCIDENTS:
            return np.asarray(chosen | is_about_one)
        # One source's record may set off another's incident, which stays unless it has copied something of that record.
        copied = [name for name in ("key", "headers", "fields", "thumbnail") if name in rows.column_names]
        has_copied = np.array([any(row.values()) for row in rows.select(copied).to_pylist()], bool)
        texts = [" ".join(reason["text"] or "" for reason in reasons or ()) for reasons in rows["reasons"].to_pylist()]
        names_one = np.array([any(words in text for words in self._mentions) for text in texts], bool)
        return np.asarray(chosen | (is_about_one & has_copied) | names_one)

    @cached_property
    def _mentions(self) -> list[str]:
        """Returns the words in which an incident's reasons would name the field's value or the source."""
        values: Iterable[str] = (f"{one.name} {one.value!r}" for one in self.selection.where if one.sign == "=")
        return [*values, *(f" {source!r}, against" for source in self.sources)]


def _names_of(rows: pa.Table) -> pa.ChunkedArray:
    """A topic that was created again reuses its ids."""
    parts = (rows[name].cast(pa.string()).fill_null("") for name in ("topic_id", "id"))
    return pc.binary_join_element_wise(*parts, "/")

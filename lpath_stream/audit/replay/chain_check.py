"""Follows `previous_offset` through one partition, and finds the records that are missing or doubled."""

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from lpath_stream.audit.replay.absences import Absences
from lpath_stream.audit.replay.findings import MAX_EXAMPLES, Findings, keep_example
from lpath_stream.log.columns import integers
from lpath_stream.log.messages import StreamId
from lpath_stream.log.reader.selection import Selection


class ChainCheck:
    """Checks that a partition's records are complete within the span of its feature rows.

    Dead letters may reach past that span at either end, by retention or because a worker is running.
    """

    def __init__(
        self, stream: StreamId, feature_offsets: range, absences: Absences, selection: Selection, found: Findings
    ) -> None:
        self._stream, self._span, self._found = stream, feature_offsets, found
        self._absences = absences
        self._selection, self._last, self._last_time = selection, -1, -1

    def follow(self, records: pa.Table) -> tuple[pa.Table, NDArray[np.bool_]]:
        """Takes records in order. It returns each once, and whether it directly follows the record before it."""
        found, offsets = self._found, integers(records, "offset")
        is_double = np.append(False, offsets[1:] == offsets[:-1])
        doubles = offsets[is_double & records["is_selected"].to_numpy()]
        found.doubled += len(doubles)
        for offset in doubles[:MAX_EXAMPLES].tolist():
            keep_example(found.doubled_examples, self._name(offset))
        if is_double.any():
            records, offsets = records.filter(~is_double), offsets[~is_double]
        before, previous = np.append(self._last, offsets[:-1]), integers(records, "previous_offset")
        is_linked = previous == before
        times = np.append(self._last_time, integers(records, "timestamp"))
        matters = records["is_selected"].to_numpy() | self._selection.may_lie_between(times[:-1], times[1:])
        self._last, self._last_time = int(offsets[-1]), times[-1]
        if found.is_extract:  # which may lack any record
            return records, is_linked
        is_broken = ~is_linked & matters
        if (is_broken & (offsets == self._span.start)).any():
            keep_example(found.late_starts, self._name(self._span.start))
        is_broken &= previous > self._absences.pruned_up_to(self._stream)
        is_broken &= ~self._absences.may_be_lost(self._stream, before, previous)
        gaps = np.flatnonzero(is_broken & (offsets > self._span.start) & (offsets < self._span.stop))
        found.missing += int(np.maximum(previous[gaps] - before[gaps], 1).sum())
        for index in gaps[:MAX_EXAMPLES].tolist():
            after = int(before[index])
            gap = {"first": self._name(after + 1), "last": self._name(max(int(previous[index]), after + 1))}
            keep_example(found.missing_examples, gap)
        return records, is_linked

    def _name(self, offset: int) -> str:
        return f"{self._stream.topic}/{self._stream.partition}/{offset}"

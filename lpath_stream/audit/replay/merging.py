"""Puts the records of all partitions into the order in which the worker's merged stream took them."""

from collections.abc import Iterator

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from lpath_stream.audit.replay.ordering import OFFSETS_PER_BUCKET, Ordering
from lpath_stream.audit.replay.records import context_columns
from lpath_stream.log.columns import grouped, integers
from lpath_stream.log.messages import MERGED, StreamId
from lpath_stream.log.order import expanded

MESSAGES_AT_A_TIME = 256
OF_THE_STEP = ("model_id", "context", "observed_at")  # the merged stream's own, in place of the record's


class Merging:
    """Joins the order log with the records, partition by partition. Both sides spill to disk."""

    def __init__(self) -> None:
        self._positions, self._merged = Ordering(), Ordering()

    def close(self) -> None:
        self._positions.close()
        self._merged.close()

    @property
    def streams(self) -> list[StreamId]:
        return self._merged.streams

    def take_order(self, messages: pa.Table) -> None:
        for (topic, topic_id), of_topic in grouped(messages, ["topic", "topic_id"]):
            for start in range(0, len(of_topic), MESSAGES_AT_A_TIME):
                some = of_topic.slice(start, MESSAGES_AT_A_TIME)
                entries = expanded(some)
                steps = pa.table(context_columns(some)).take(entries.pop("message"))
                for (partition,), own in grouped(
                    pa.table(entries | {name: steps[name] for name in OF_THE_STEP}), ["partition"]
                ):
                    self._positions.add(StreamId(topic, topic_id, partition), own.drop_columns("partition"))

    def take_records(self, stream: StreamId, records: pa.Table) -> NDArray[np.bool_]:
        """Takes the distinct records of one bucket, in order. Returns which of them the order log lists."""
        offsets, is_listed = integers(records, "offset"), np.zeros(len(records), bool)
        entries = self._positions.bucket(stream, int(offsets[0]) // OFFSETS_PER_BUCKET)
        if entries is None:
            return is_listed
        found = np.searchsorted(offsets, integers(entries, "offset")).clip(max=len(offsets) - 1)
        is_found = offsets[found] == integers(entries, "offset")
        entries, merged = entries.filter(is_found), records.take(found[is_found])
        is_listed[found[is_found]] = True
        # The worker can't test a row of another model than its own.
        is_foreign = merged["model_id"].cast(pa.string()).to_numpy() != entries["model_id"].cast(pa.string()).to_numpy()
        columns = {name: merged[name] for name in merged.column_names} | {name: entries[name] for name in OF_THE_STEP}
        columns["offset"] = entries["position"]
        columns["is_foreign"] = is_foreign & np.asarray(merged["row"].is_valid())
        columns["row"] = merged["row"].take(pa.array(np.arange(len(merged)), mask=is_foreign))
        if len(merged):
            self._merged.add(stream._replace(partition=MERGED), pa.table(columns))
        return is_listed

    def read(self, stream: StreamId) -> Iterator[tuple[pa.Table, NDArray[np.bool_]]]:
        """Yields the records in order, each once, and whether each directly follows the one before it."""
        last = -1
        for records in self._merged.read(stream):
            positions, firsts = np.unique(integers(records, "offset"), return_index=True)
            yield records.take(firsts), np.diff(positions, prepend=last) == 1
            last = int(positions[-1])

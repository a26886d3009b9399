"""The order log: which records the merged stream took in each step. Replay follows them in that order."""

from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from lpath_stream.log.columns import integers

MOST_RECORDS_IN_A_MESSAGE = 2**20


def runs_of(places: NDArray[np.int64]) -> list[list[int]]:
    """Returns the partition, the first offset and the length of each run of consecutive records."""
    starts = np.append(0, 1 + np.flatnonzero((np.diff(places, axis=0) != (0, 1)).any(axis=1)))
    runs: list[list[int]] = np.column_stack([places[starts], np.diff(starts, append=len(places))]).tolist()
    return runs


def expanded(messages: pa.Table) -> dict[str, NDArray[Any]]:
    """Returns each record's partition, offset, position in the merged stream, and the index of its message."""
    counts = integers(messages, "offset") - integers(messages, "previous_offset")
    by_message = messages["runs"].combine_chunks().cast(pa.list_(pa.list_(pa.int64(), 3)))
    partitions, firsts, lengths = by_message.flatten().flatten().to_numpy().reshape(-1, 3).T
    totals = np.bincount(by_message.value_parent_indices(), lengths, len(messages))
    if (lengths < 0).any() or (totals != counts).any() or (counts > MOST_RECORDS_IN_A_MESSAGE).any():
        raise pa.ArrowInvalid("the runs of an order message don't add up")
    return {
        "partition": np.repeat(partitions, lengths),
        "offset": _counted_from(firsts, lengths),
        "position": _counted_from(integers(messages, "previous_offset") + 1, counts),
        "message": np.repeat(np.arange(len(messages)), counts),
    }


def _counted_from(firsts: NDArray[np.int64], lengths: NDArray[np.int64]) -> NDArray[np.int64]:
    return np.asarray(np.repeat(firsts - (lengths.cumsum() - lengths), lengths) + np.arange(lengths.sum()))

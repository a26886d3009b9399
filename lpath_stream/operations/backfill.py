"""Writes the verdicts of stored images to one Parquet file, with the columns of the feature log."""

import hashlib
import os
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from lpath_stream.common.stored import to_stored
from lpath_stream.errors import ImageError
from lpath_stream.inputs.limits import MAX_BYTES
from lpath_stream.inputs.sources.items import Item
from lpath_stream.inputs.vectors import VectorInput
from lpath_stream.log.feature_rows import FeatureRows
from lpath_stream.log.messages import Author, Origin
from lpath_stream.log.schema import PREVIEWS
from lpath_stream.log.segments import feature_table
from lpath_stream.model.monitor import Monitor, Unreadable, Verdict
from lpath_stream.operations.image_messages import message_of

PLACE = "backfill"  # in place of the group and the topic
ROWS_A_GROUP = 8192


def backfill(
    monitor: Monitor, items: Iterable[Item], out: Path, batch_size: int, on_unreadable: Callable[[Unreadable], None]
) -> int:
    """Returns the number of rows. The file appears only when it is whole, and not at all without a row."""
    results, draft, count = (
        _hashed_verdicts(monitor, items, batch_size, on_unreadable),
        out.with_name(f".{out.name}.part"),
        0,
    )
    with ExitStack() as cleanup:
        cleanup.callback(draft.unlink, missing_ok=True)
        with ExitStack() as stack:
            writer = None
            while group := list(islice(results, ROWS_A_GROUP)):
                rows = _rows(monitor, group, count)
                writer = writer or stack.enter_context(pq.ParquetWriter(draft, rows.schema, compression="zstd"))
                writer.write_table(rows)
                count += len(rows)
        if count:
            draft.replace(out)
    return count


def _hashed_verdicts(
    monitor: Monitor, items: Iterable[Item], batch_size: int, on_unreadable: Callable[[Unreadable], None]
) -> Iterator[tuple[Verdict, str | None]]:
    hashes: deque[str | None] = deque()

    def hashing() -> Iterator[Item]:
        for item in items:
            hashes.append(_hash_of(monitor, item))
            yield item

    for result in monitor.scan_items(hashing(), batch_size):
        sha256 = hashes.popleft()
        if isinstance(result, Unreadable):
            on_unreadable(result)
        else:
            yield result, sha256


def _hash_of(monitor: Monitor, item: Item) -> str | None:
    """Hashes the bytes that a worker would have been sent."""
    reader = monitor.bundle.preprocessing
    try:
        content = reader.packed(item.image()) if isinstance(reader, VectorInput) else message_of(item, MAX_BYTES)
    except ImageError:
        return None
    return hashlib.sha256(content).hexdigest()


def _rows(monitor: Monitor, results: list[tuple[Verdict, str | None]], first: int) -> pa.Table:
    verdicts, scorer = [verdict for verdict, _ in results], monitor.bundle.scorer
    names = ("score", "p_value", "is_ood", "cause", *(["embedding"] if scorer.embedding_length else []))
    columns: dict[str, list[Any]] = {name: [getattr(verdict, name) for verdict in verdicts] for name in names}
    columns |= {name: [None] * len(verdicts) for name in ("incident_tests", *PREVIEWS)}
    columns |= {
        "id": [os.fsencode(verdict.id).decode(errors="backslashreplace") for verdict in verdicts],
        "reasons": [[to_stored(reason) for reason in verdict.reasons] for verdict in verdicts],
        "region": [verdict.region and to_stored(verdict.region) for verdict in verdicts],
        "false_alarm_rate": [monitor.bundle.rate_for_single_images(monitor.false_alarm_rate)] * len(verdicts),
        "image_sha256": [sha256 for _, sha256 in results],
    }
    origins = [
        Origin(PLACE, None, 0, offset, offset - 1 if offset else None, None, os.fsencode(verdict.id), {}, None, False)
        for offset, verdict in enumerate(verdicts, first)
    ]
    rows = np.array([list(verdict.statistics.values()) for verdict in verdicts], np.float32)
    return feature_table(Author(PLACE, monitor.model_id), FeatureRows(origins, scorer.statistics, rows, columns))

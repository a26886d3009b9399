"""A feature log as a stream of tables, from an archive or from the topic's messages."""

from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import NamedTuple, TypeAlias

import pyarrow as pa
import pyarrow.parquet as pq

from lpath_stream.audit.archive import DEAD_LETTER_SET, FEATURES
from lpath_stream.audit.segments import SegmentError, check_feature_rows, decode_segment
from lpath_stream.errors import UsageError

ROWS_AT_A_TIME = 16_384


class Damage(NamedTuple):
    where: str
    cause: str


Log: TypeAlias = Iterator[pa.Table | Damage]


def log_from_folder(path: Path) -> Log:
    """`path` is an archive, any part of its features, or one file."""
    if not path.exists():
        raise UsageError(f"There is no log at {str(path)!r}. Give the folder that `archive --out` wrote.")
    root = path / FEATURES if (path / FEATURES).is_dir() else path
    found = [path] if path.is_file() else sorted(root.rglob("*.parquet"))
    for file in found:
        hidden = any(part.startswith((".", "_")) or part == DEAD_LETTER_SET for part in file.relative_to(root).parts)
        if not hidden:
            yield from _read_file(file)


def log_from_messages(messages: Iterable[tuple[str, bytes]]) -> Log:
    for where, content in messages:
        try:
            yield decode_segment(content)
        except SegmentError as error:
            yield Damage(where, str(error))


def _read_file(path: Path) -> Log:
    try:
        with pq.ParquetFile(path, page_checksum_verification=True, pre_buffer=False) as file:
            for batch in file.iter_batches(ROWS_AT_A_TIME):
                rows = pa.Table.from_batches([batch])
                check_feature_rows(rows)
                yield rows
    except (SegmentError, pa.ArrowException, OSError) as error:
        yield Damage(str(path), str(error))

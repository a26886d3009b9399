"""A segment: one message of the feature log, which is a whole Parquet file."""

from dataclasses import replace

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from lpath_stream.audit.messages import SCHEMA_VERSION, Author, ScoredImage, scored_fields
from lpath_stream.audit.schema import SCORED, feature_schema
from lpath_stream.errors import LPathError


class SegmentError(LPathError):
    """These bytes or rows are not a feature log."""


def encode_segments(author: Author, images: list[ScoredImage], max_bytes: int) -> list[bytes]:
    """One is over `max_bytes` only if its one row can't be made shorter."""
    rows = [scored_fields(author, image) | image.verdict.statistics for image in images]
    table, sink = pa.Table.from_pylist(rows, feature_schema(images[0].verdict.statistics)), pa.BufferOutputStream()
    # At a few rows a file, dictionaries, statistics and Arrow's own schema would outweigh the data.
    pq.write_table(table, sink, compression="zstd", use_dictionary=False, write_statistics=False, store_schema=False)
    content = sink.getvalue().to_pybytes()
    if len(content) <= max_bytes:
        return [content]
    if half := len(images) // 2:
        return encode_segments(author, images[:half], max_bytes) + encode_segments(author, images[half:], max_bytes)
    shorter = replace(images[0], origin=images[0].origin.shortened())
    return [content] if shorter.origin == images[0].origin else encode_segments(author, [shorter], max_bytes)


def decode_segment(content: bytes | None) -> pa.Table:
    try:
        rows = pq.ParquetFile(pa.BufferReader(content or b""), page_checksum_verification=True).read(use_threads=False)
    except (pa.ArrowException, OSError) as error:
        raise SegmentError(f"it is no whole Parquet file ({error})") from error
    check_feature_rows(rows)
    return rows


def check_feature_rows(rows: pa.Table) -> None:
    if "schema_version" in rows.column_names and pa.types.is_integer(rows["schema_version"].type):
        check_version(pc.max(rows["schema_version"]).as_py() or SCHEMA_VERSION)
    if missing := [name for name in SCORED.names if name not in rows.column_names]:
        raise SegmentError(f"it is no feature log: it has no column {missing[0]!r}")


def check_version(version: int) -> None:
    if version > SCHEMA_VERSION:
        raise LPathError(
            f"The log has schema version {version}, and this release reads up to {SCHEMA_VERSION}. "
            "Upgrade lpath-stream."
        )

"""A proof: a few rows, each with its link's seal and only the hashes of the link's other rows."""

import base64
import json
from pathlib import Path
from typing import NamedTuple

import pyarrow as pa
import pyarrow.parquet as pq

from lpath_stream.errors import LPathError, NewerReleaseError
from lpath_stream.log.archive.writer import as_parquet
from lpath_stream.log.schema import DEAD_LETTERS, FEATURES, DataSet
from lpath_stream.log.segments import SegmentError, check_columns, check_versions

FORMAT_VERSION = 1
NAME = "lpath_stream_proof"
PROVABLE: tuple[DataSet, ...] = (FEATURES, DEAD_LETTERS)  # an incident sums up other records too


class ProvenLink(NamedTuple):
    data_set: DataSet
    rows: pa.Table  # in order
    seal: bytes
    digests: list[bytes | None]  # of all the link's rows, with None in the place of each of `rows`


def encode_proof(links: list[ProvenLink]) -> bytes:
    stored = [
        {"data_set": data_set, "seal": _text(seal), "digests": [one and _text(one) for one in digests]}
        | {"rows": _text(as_parquet(rows))}
        for data_set, rows, seal, digests in links
    ]
    return json.dumps({NAME: FORMAT_VERSION, "links": stored}).encode()


def is_proof(path: Path) -> bool:
    if not path.is_file():
        return False
    with path.open("rb") as file:
        return f'"{NAME}"'.encode() in file.read(64)


def read_proof(path: Path) -> list[ProvenLink]:
    try:
        stored = json.loads(path.read_bytes())
        if stored[NAME] > FORMAT_VERSION:
            raise NewerReleaseError(f"the format {stored[NAME]}", "This proof")
        links = []
        for link in stored["links"]:
            data_set = PROVABLE[PROVABLE.index(link["data_set"])]
            rows = pq.ParquetFile(pa.BufferReader(base64.b64decode(link["rows"]))).read()
            check_columns(data_set, rows.schema)
            check_versions(rows)
            digests = [base64.b64decode(one) if one else None for one in link["digests"]]
            links.append(ProvenLink(data_set, rows, base64.b64decode(link["seal"]), digests))
        return links
    except (ValueError, KeyError, TypeError, OSError, pa.ArrowException, SegmentError) as error:
        raise LPathError(f"The proof {str(path)!r} is damaged ({error}). Ask for it again.") from error


def _text(content: bytes) -> str:
    return base64.b64encode(content).decode()

"""Writes the images that are most worth labelling as a Hugging Face image folder."""

import csv
import getpass
import shutil
import tempfile
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path
from types import SimpleNamespace
from typing import Any, Unpack

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from lpath_stream.audit.accuracy import draw_sample
from lpath_stream.audit.pool import Pool, pool_of, rows_of_sample
from lpath_stream.common.wording import count as counted
from lpath_stream.errors import UsageError
from lpath_stream.inputs.formats.signatures import format_of
from lpath_stream.inputs.previews import content_of
from lpath_stream.log.columns import integers
from lpath_stream.log.fields import fields_in
from lpath_stream.log.labels import ImageKey, RandomSample, encode_sample
from lpath_stream.log.messages import json_fields, time_text
from lpath_stream.log.reader import open_log
from lpath_stream.log.reader.protocol import LogReader, readable_rows
from lpath_stream.log.reader.selection import Selection
from lpath_stream.log.schema import EVIDENCE
from lpath_stream.model.bundle import Bundle
from lpath_stream.model.monitor import AnyBundle, load_bundles
from lpath_stream.review.choosing import choose, pool_sizes
from lpath_stream.review.originals import Originals, Wanted, file_named_by
from lpath_stream.review.spreadsheets import guarded
from lpath_stream.settings.commands import EXPORT
from lpath_stream.settings.keywords import ExportKeywords, Place
from lpath_stream.settings.options import with_defaults

METADATA = "metadata.csv"
SUFFIXES = {"JPEG": "jpg"}
FROM_ROWS = ("source", "address", "p_value", "is_ood", "cause")


@dataclass(frozen=True)
class Exported:
    """Counts the exported images by the picture that each has. `str` says it in a sentence."""

    originals: int
    evidence: int
    without_picture: int
    sample_id: str | None = None  # of a random sample

    def __str__(self) -> str:
        total = counted(self.originals + self.evidence + self.without_picture, "image")
        kinds = f"{self.originals:,} as originals, {self.evidence:,} as evidence"
        return f"{total}: {kinds}, and {self.without_picture:,} with no picture"


def export(
    bundle: AnyBundle, log_dir: Place | None = None, *, out: Place, **keywords: Unpack[ExportKeywords]
) -> Exported:
    """Writes `count` images of a log, or of a `topic`, to a new folder. The keywords are the flags of `export`."""
    settings, out = with_defaults("export", EXPORT, keywords), Path(out)
    if out.exists() and (not out.is_dir() or any(out.iterdir())):
        raise UsageError(f"{str(out)!r} exists, and may hold labels. Give --out a new or an empty folder.")
    bundles, reader, selection = load_bundles(bundle), open_log(log_dir, settings), Selection.of_settings(settings)
    originals = originals_for(settings, keywords, bundles)
    if not settings.random:
        return write_chosen(reader, bundles, selection, settings.count, originals, out)
    sample = draw_sample(reader, selection, settings.count)
    exported = write_sample(reader, sample, originals, out)
    reader.write_labels([encode_sample(sample, settings.reviewer or getpass.getuser(), datetime.now(UTC))])
    return exported


def originals_for(settings: SimpleNamespace, given: Any, bundles: list[Bundle]) -> Originals:
    """With an archive, Kafka is asked only if the user has said where it is."""
    reads_kafka = bool(settings.topic or given.get("bootstrap_servers"))
    return Originals(settings, reads_kafka, all(bundle.takes_vectors for bundle in bundles))


def write_chosen(
    reader: LogReader, bundles: Iterable[Bundle], selection: Selection, count: int, originals: Originals, out: Path
) -> Exported:
    if not len(pool := pool_of(reader, selection, pool_sizes(count))):
        raise UsageError("No image was found, so nothing was exported. Check the log's path or topic, and any filter.")
    chosen, groups = choose(pool, bundles, count)
    return _write(reader, pool.take(chosen), [group or None for group in groups.tolist()], originals, out)


def write_sample(reader: LogReader, sample: RandomSample, originals: Originals, out: Path) -> Exported:
    pool = rows_of_sample(reader, sample)
    places = {ImageKey(*key): at for at, key in enumerate(zip(*map(pool.values, ImageKey._fields), strict=True))}
    if not (order := [places[image.image] for image in sample.images if image.image in places]):
        raise UsageError("The log no longer has the rows of this sample. Draw a new one.")
    return _write(reader, pool.take(np.array(order)), [None] * len(order), originals, out, sample.id)


def _write(
    reader: LogReader,
    pool: Pool,
    groups: list[int | None],
    originals: Originals,
    out: Path,
    sample_id: str | None = None,
) -> Exported:
    """`metadata.csv` appears last. The folder itself stays, since it may be a mount or the working directory."""
    labels = {label.image: label for label in reader.read_labels().current()}
    evidence, fields = _evidence(reader, pool.rows["id"]), list(fields_in(pool.rows.schema))
    rows, times = pool.rows.drop_columns("timestamp").to_pylist(), integers(pool.rows, "timestamp").tolist()
    out.mkdir(parents=True, exist_ok=True)
    draft, lines = Path(tempfile.mkdtemp(prefix=".draft.", dir=out)), []
    try:
        with originals:
            for rank, (row, time, group) in enumerate(zip(rows, times, groups, strict=True), 1):
                key, file = ImageKey(row["id"], row["image_sha256"]), file_named_by(row)
                original = originals.get(Wanted(*key, row.get("address"), file, row.get("image_index") or 0))
                name = (
                    _saved(draft, f"{rank:05}", original)
                    if original
                    else _saved(draft, f"{rank:05}-evidence", evidence.get(key))
                )
                line = {
                    "id": row["id"],
                    "file_name": name,
                    "picture": name and ("original" if original else "evidence"),
                }
                line |= {
                    "label": getattr(labels.get(key), "label", None),
                    "true_class": getattr(labels.get(key), "true_class", None),
                }
                line |= {"new_group": group, "timestamp": time_text(time if time >= 0 else None), "key": file}
                line |= {column: row.get(column) for column in (*FROM_ROWS, "image_sha256")}
                # A user's field gives way to a column of ours, and Hugging Face has names of its own.
                own = {f"field_{n}" if n in (*line, "image") else n: row[n] for n in fields}
                lines.append(line | json_fields(own))
        with (draft / METADATA).open("w", newline="", encoding="utf-8", errors="backslashreplace") as table:
            writer = csv.DictWriter(table, lines[0])
            writer.writeheader()
            writer.writerows({column: guarded(value) for column, value in line.items()} for line in lines)
        for path in sorted(draft.iterdir(), key=lambda path: path.name == METADATA):
            path.replace(out / path.name)
    finally:
        shutil.rmtree(draft, ignore_errors=True)
    kinds = Counter(line["picture"] for line in lines)
    return Exported(kinds["original"], kinds["evidence"], kinds[None], sample_id)


def _saved(folder: Path, stem: str, content: bytes | None) -> str | None:
    """A file's name is ours alone, so that no key can lead out of the folder."""
    if not (content and (format := format_of(content))):
        return None
    (folder / (name := f"{stem}.{SUFFIXES.get(format, format.lower())}")).write_bytes(content)
    return name


def _evidence(reader: LogReader, ids: pa.ChunkedArray) -> dict[ImageKey, bytes]:
    found, wanted = {}, ids.combine_chunks()
    for rows in readable_rows(reader.read_evidence(unneeded=("heat_map",)), EVIDENCE):
        for row in rows.filter(pc.is_in(rows["id"], wanted)).select([*ImageKey._fields, "picture"]).to_pylist():
            if picture := content_of(row.pop("picture")):
                found[ImageKey(**row)] = picture[1]
    return found
